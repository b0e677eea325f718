"""What the log records. These shapes are part of the stored format."""

from typing import Any

from msgspec import Struct

from storage.ledger.tables import Key
from storage.types import ColumnType

Levels = tuple[str, ...]  # A topic's levels, as spelled there.


class _Entry(Struct, frozen=True, array_like=True, tag_field="entry"):
    pass


class PolicyInserted(_Entry, frozen=True, tag="insert"):
    type: str
    body: dict[str, Any]


class PolicyDeleted(_Entry, frozen=True, tag="delete"):
    id: str


class LevelAdded(_Entry, frozen=True, tag="level"):
    """Stands for the `uns` and `object` policies of a topic's level."""

    path: Levels
    name: str
    source_node: str


class TableAdded(_Entry, frozen=True, tag="table"):
    dbms: str
    name: str
    path: Levels | None  # The topic that it was named after.


class LevelBound(_Entry, frozen=True, tag="bind"):
    """A level's rows go to this table, which is its own or is shared through a `namespace` column."""

    path: Levels
    table: int
    shared: bool


class HolderAdded(_Entry, frozen=True, tag="holder"):
    table: int
    operator: str


class ColumnAdded(_Entry, frozen=True, tag="column"):
    table: int
    name: str
    key: Key
    type: ColumnType | None
    sibling_of: str | None


class ColumnTyped(_Entry, frozen=True, tag="type"):
    table: int
    name: str
    type: ColumnType


class RowTimeAdded(_Entry, frozen=True, tag="time"):
    table: int
    source_key: Key | None


class FractionSeen(_Entry, frozen=True, tag="fraction"):
    table: int
    name: str


Entry = (
    PolicyInserted
    | PolicyDeleted
    | LevelAdded
    | TableAdded
    | LevelBound
    | HolderAdded
    | ColumnAdded
    | ColumnTyped
    | RowTimeAdded
    | FractionSeen
)


class Block(Struct, frozen=True, array_like=True):
    """The entries of one transaction."""

    date: str
    entries: list[Entry]
