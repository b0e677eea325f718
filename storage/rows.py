"""What the dataflow hands to a database."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from storage.rejects import Reject
from storage.types import ColumnType

# Two working columns that are not stored. No real column has such a name.
TABLE = "__table"  # Int64: the table's number in the ledger.
ORDER = "__order"  # Int64: rises with arrival, and `row_id` follows it.

WRITE_DTYPES: dict[ColumnType, pl.DataType] = {
    ColumnType.NUMBER: pl.Float64(),
    ColumnType.BIGINT: pl.Int64(),
    ColumnType.TEXT: pl.String(),
    ColumnType.BOOL: pl.Boolean(),
    ColumnType.TIME: pl.Int64(),  # UTC microseconds
}


class StoredColumn(NamedTuple):
    name: str
    type: ColumnType
    # What frames call it, if not by its name. Slots let one frame span tables whose columns are named differently.
    slot: str = ""


@dataclass(frozen=True, slots=True)
class TableLayout:
    """A table's typed columns after the system ones, in the ledger's order. A time has no slot."""

    name: str
    columns: tuple[StoredColumn, ...]


@dataclass(slots=True)
class Write:
    """One transaction.

    Each frame has TABLE, ORDER, `insert_timestamp`, `tsd_id`, `timestamp` and some of its tables' other columns, in
    no set order of rows. A frame can span many tables, and a table many frames.
    """

    position: int  # The last journal batch that this completes.
    member: str  # The `tsd_name` of every row.
    reject_row: Callable[[int, str], Reject]  # The reject for a row that the database refuses, by ORDER and reason.
    frames: list[pl.DataFrame] = field(default_factory=list)
    tables: dict[int, TableLayout] = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)
    replayed: list[int] = field(default_factory=list)  # Ids of the rejects and parked items to delete.
