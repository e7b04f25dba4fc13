"""`bench compare`: is the candidate really slower? (docs/compare.md)"""
