"""Rows that are committed, and wait for their turn to be copied into their tables.

PostgreSQL holds a lock on each table that a transaction touches, and has room for only a few thousand. So a window
that is too wide is committed with its position as pieces in a table of ours. Each piece then moves in one transaction.
"""

import io
from collections.abc import Mapping

import msgspec
import polars as pl
from msgspec import Struct

from storage.clock import to_iso
from storage.config.sources import PUT
from storage.databases.appender import TooWideError
from storage.databases.catalog import Catalog
from storage.databases.connection import LOCKS_TO_CREATE
from storage.databases.window import START, Window
from storage.rejects import Reject
from storage.rows import ORDER, TABLE, TableLayout
from storage.types import ColumnType

_PIECE = "__piece"


class Piece(Struct):
    member: str
    tables: dict[int, TableLayout]
    frames: list[bytes]  # Arrow IPC

    def window(self) -> Window:
        return Window([pl.read_ipc_stream(io.BytesIO(frame)) for frame in self.frames])

    def reject_row(self, dbms: str, window: Window, order: int, reason: str) -> Reject:
        """After a restart the message is gone, so the reject holds the row, as a PUT would send it."""
        row = next(row for frame in window.frames for row in frame.filter(pl.col(ORDER) == order).to_dicts())
        layout = self.tables[row[TABLE]]
        values = {
            name: to_iso(value) if type is ColumnType.TIME else value
            for name, type, slot in layout.columns
            if (value := row.get(slot or name)) is not None
        }
        return Reject(row["insert_timestamp"], PUT, f"{dbms}/{layout.name}", msgspec.json.encode(values), reason)


class Overflow:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._connection = catalog, catalog.connection

    def put(self, window: Window, layouts: Mapping[int, TableLayout], member: str, width: TooWideError) -> None:
        """There are no earlier pieces: the writer moves them all before it takes another window."""
        bodies = [msgspec.msgpack.encode(piece) for piece in _pieces(window, layouts, member, width)]
        rows = pl.DataFrame({"id": range(len(bodies)), "body": bodies}).with_columns(owner=pl.lit(self._catalog.owner))
        self._connection.insert("_headrace_overflow", rows)

    def first(self) -> tuple[int, Piece] | None:
        sql = f"select id, body from _headrace_overflow where {self._catalog.owned} order by id limit 1"
        rows = self._connection.select(sql, {"id": ColumnType.BIGINT, "body": None})
        return next(((id, msgspec.msgpack.decode(body, type=Piece)) for id, body in rows.iter_rows()), None)

    def remove(self, id: int) -> bool:
        return self._connection.execute(f"delete from _headrace_overflow where {self._catalog.owned} and id = {id}") > 0


def _pieces(window: Window, layouts: Mapping[int, TableLayout], member: str, width: TooWideError) -> list[Piece]:
    """A table that spans pieces keeps the order of its rows."""
    relation = [TABLE, START] if START in window.frames[0].columns else [TABLE]
    keys = pl.concat([frame[[*relation, ORDER]] for frame in window.frames]).sort(TABLE, ORDER)
    stretch = pl.struct(relation).rle_id()
    # At worst, a stretch of rows makes its partition, the parent and the undated one.
    to_create = LOCKS_TO_CREATE * (3 if START in relation else 1)
    locks = stretch.is_first_distinct() * (
        len(relation) + to_create * pl.col(TABLE).is_in(width.growing).cast(pl.Int64)
    )
    numbers = keys.select(ORDER, (locks.cum_sum() // width.budget).rle_id().alias(_PIECE))
    pieces = [Piece(member, {}, []) for _ in range(numbers[_PIECE][-1] + 1)]
    for frame in window.frames:
        placed = frame.drop(START, strict=False).join(numbers, on=ORDER)
        for (number,), rows in placed.partition_by(_PIECE, as_dict=True, include_key=False).items():
            pieces[number].frames.append(rows.write_ipc_stream(None).getvalue())
            pieces[number].tables |= {table: layouts[table] for table in rows[TABLE].unique()}
    return pieces
