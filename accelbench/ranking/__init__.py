"""From reports to leaderboards (docs/dashboard.md). Pure, and shared by all that show one."""
