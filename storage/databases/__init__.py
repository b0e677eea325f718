"""The users' tables, in SQLite or PostgreSQL: writing, partitions, retention, segments and scans."""
