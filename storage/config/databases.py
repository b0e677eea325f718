"""Logical databases, and how their tables are partitioned and aged out."""

from msgspec import Struct

DEFAULT_DBMS = "mydb"
LOCAL_STORE = "_local"  # Holds the rejects that belong to no database.


class DatabaseSpec(Struct, frozen=True):
    name: str
    url: str | None = None  # `postgresql://...`; without one it is a SQLite file in the data folder.


class PartitionRule(Struct, frozen=True):
    dbms: str
    table: str  # A name or `*`. A name wins.
    column: str
    count: int
    unit: str  # hour, day, week, month or year


class RetentionRule(Struct, frozen=True):
    dbms: str
    table: str  # A name or `*`. A name wins.
    keep_seconds: int
