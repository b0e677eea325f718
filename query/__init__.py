"""SQL: the dialect, the planner, scans, the coordinator and output formats."""
