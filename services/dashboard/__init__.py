"""The pages of `bench visualize` (docs/dashboard.md), served or written to a folder."""
