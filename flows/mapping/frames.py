"""Builds the frames that a database takes: few, and each spanning all the tables that have the same columns."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from flows.mapping.lanes import LaneColumns
from flows.mapping.messages import Messages
from flows.mapping.shapes import ALWAYS_DENSE, SPARSEST
from flows.mapping.work import PIECE, Block, Output, Piece
from storage.ledger.catalog import Catalog
from storage.ledger.tables import NAMESPACE_KEY, Table
from storage.rows import ORDER, TABLE, WRITE_DTYPES, TableLayout
from storage.types import ROW_TIME, ColumnType

Row = tuple[int, dict[str, Any]]  # Its order, and its values by column.
_NumberedRow = tuple[int, int, dict[str, Any]]  # With its table's number in front.


class Layouts:
    def __init__(self) -> None:
        self._known: dict[Table, tuple[int, TableLayout]] = {}

    def of(self, table: Table) -> TableLayout:
        changes, layout = self._known.get(table, (-1, None))
        if layout is None or changes != len(table.changes):
            layout = TableLayout(table.name, tuple((c.name, c.type) for c in table.columns.values() if c.type))
            self._known[table] = len(table.changes), layout
        return layout


def _output(outputs: dict[str, Output], dbms: str) -> Output:
    return outputs.get(dbms) or outputs.setdefault(dbms, Output())


def block_frames(
    block: Block,
    pieces: list[tuple[Piece, Table, LaneColumns]],
    catalog: Catalog,
    layouts: Layouts,
    outputs: dict[str, Output],
) -> None:
    alike: dict[tuple[Any, ...], list[tuple[Piece, Table]]] = {}
    for piece, table, columns in pieces:
        namespace = table.by_key[NAMESPACE_KEY].name if piece.target.shared else None
        names = tuple([column and (column.name, column.type) for column in columns])
        alike.setdefault((table.dbms, namespace, names), []).append((piece, table))
    frame = block.frame
    for (dbms, namespace, names), members in alike.items():
        output = _output(outputs, dbms)
        numbers: list[int | None] = [None] * block.piece_count
        paths: list[str | None] = [None] * block.piece_count
        for piece, table in members:
            numbers[piece.number] = table.number
            output.tables[table.number] = layouts.of(table)
            if namespace:
                paths[piece.number] = catalog.levels[piece.target.path or ()].namespace
        series = [pl.Series(TABLE, numbers, dtype=pl.Int64).gather(frame[PIECE])]
        series += [frame[name] for name in (ORDER, "insert_timestamp", "tsd_id", ROW_TIME)]
        if namespace:
            series.append(pl.Series(namespace, paths, dtype=pl.String).gather(frame[PIECE]))
        for number, named in enumerate(names):
            if named:
                column, dtype = frame[str(number)].alias(named[0]), WRITE_DTYPES[named[1]]
                series.append(column if column.dtype == dtype else column.cast(dtype))
        whole = pl.DataFrame(series)
        output.frames.append(whole.drop_nulls(TABLE) if series[0].has_nulls() else whole)


def record_frames(
    rows: dict[Table, list[Row]], messages: Messages, layouts: Layouts, outputs: dict[str, Output]
) -> None:
    alike: dict[tuple[str, frozenset[tuple[str, ColumnType]]], list[Table]] = {}
    for table in rows:
        layout = _output(outputs, table.dbms).tables[table.number] = layouts.of(table)
        alike.setdefault((table.dbms, frozenset(layout.columns)), []).append(table)
    for (dbms, columns), tables in alike.items():
        numbered = [(table.number, order, values) for table in tables for order, values in rows[table]]
        outputs[dbms].frames += (_frame(run, dict(columns), messages) for run in _dense_runs(numbered))


def _dense_runs(rows: list[_NumberedRow]) -> Iterator[list[_NumberedRow]]:
    """Rows with a few of a table's many columns each would make one frame that is nearly all nulls."""
    most = max(ALWAYS_DENSE, SPARSEST * sum(len(values) for _, _, values in rows) // len(rows))
    if len(set().union(*(values for _, _, values in rows))) <= most:
        yield rows
        return
    run: list[_NumberedRow] = []
    used: set[str] = set()
    for row in sorted(rows, key=lambda row: sorted(row[2])):
        used.update(row[2])
        if run and len(used) > most:
            yield run
            run, used = [], set(row[2])
        run.append(row)
    yield run


def _frame(rows: list[_NumberedRow], types: dict[str, ColumnType], messages: Messages) -> pl.DataFrame:
    tables, orders, values = zip(*rows, strict=True)
    indexes = list(map(messages.index, orders))
    series = [
        pl.Series(TABLE, tables, dtype=pl.Int64),
        pl.Series(ORDER, orders, dtype=pl.Int64),
        pl.Series("insert_timestamp", [messages.times[index] for index in indexes], dtype=pl.Int64),
        pl.Series("tsd_id", [messages.batch_numbers[index] for index in indexes], dtype=pl.Int64),
    ]
    for name in sorted(set().union(*values) & types.keys()):
        series.append(pl.Series(name, [row.get(name) for row in values], dtype=WRITE_DTYPES[types[name]]))
    return pl.DataFrame(series)
