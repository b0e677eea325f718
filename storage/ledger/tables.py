"""A table as the ledger knows it."""

from dataclasses import dataclass, field
from functools import lru_cache

from storage.types import ROW_TIME, SQL_TYPES, SYSTEM_COLUMNS, ColumnType

Key = tuple[str, ...]  # A path of keys in a payload, as spelled there.

ROW_TIME_KEY: Key = (ROW_TIME,)
# Keys of columns that are ours. A payload's keys never hold NUL.
NAMESPACE_KEY: Key = ("\0", "namespace")
EXTRA_KEY: Key = ("\0", "extra")
PARENT = "\0parent"  # Leads the key of an outer field whose name a `readings` element also uses.


@lru_cache(maxsize=4096)
def fold(key: Key) -> Key:
    """Keys that fold alike share a column, unless one row has both."""
    return tuple(part.strip().lower() for part in key)


def spelling(key: Key) -> str:
    """A key as users see it."""
    return ".".join(part.lstrip("\0") for part in key if part != "\0")


@dataclass(slots=True)
class Column:
    name: str
    key: Key
    type: ColumnType | None  # None while there have only been nulls. The databases have no such column yet.
    date: str
    sibling_of: str | None = None
    whole: bool = True  # For NUMBER: no fraction has been reported. That can lag, so never round on its word.
    siblings: dict[ColumnType, "Column"] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Change:
    date: str
    column: str
    key: Key
    what: str  # `added`, `typed` or `sibling`
    type: ColumnType | None


@dataclass(slots=True, eq=False)
class Table:
    number: int
    dbms: str
    name: str
    date: str
    columns: dict[str, Column] = field(default_factory=dict)  # After the system columns, in the order first seen.
    holders: set[str] = field(default_factory=set)  # Ids of operator policies.
    changes: list[Change] = field(default_factory=list)
    row_time_key: Key | None = None  # The payload key that gave the first row its time.
    by_key: dict[Key, Column] = field(default_factory=dict)
    by_folded_key: dict[Key, Column] = field(default_factory=dict)

    def types(self) -> dict[str, ColumnType | None]:
        """What `select *` gives, in order."""
        return {**SYSTEM_COLUMNS, **{column.name: column.type for column in self.columns.values()}}

    def sql_types(self) -> dict[str, str]:
        return {name: SQL_TYPES[type or ColumnType.TEXT] for name, type in self.types().items()}
