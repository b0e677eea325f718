"""Arranges a write's frames so that each table's rows are adjacent, at a cost by the row and not by the table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import polars as pl

from storage.databases.periods import HOUR, UNDATED, Scheme
from storage.rows import ORDER, TABLE

START = "__start"  # Of the row's partition.
_SPARE_CELLS = 20_000  # NULLs that cost less than handling one more frame.
_GROUPS_TRIED = 8

Stretch = tuple[int, int, int, int]  # A table's number, a partition's start, an offset and a length.


@dataclass(slots=True)
class _Group:
    schema: dict[str, pl.DataType] = field(default_factory=dict)
    frames: list[pl.DataFrame] = field(default_factory=list)
    rows: int = 0
    cells: int = 0

    def suits(self, schema: Mapping[str, pl.DataType], rows: int) -> bool:
        width = len(self.schema.keys() | schema.keys())
        dense = width * (self.rows + rows) <= 2 * (self.cells + len(schema) * rows) + _SPARE_CELLS
        return dense and all(self.schema.get(name, dtype) == dtype for name, dtype in schema.items())


def merge(frames: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """Fewer frames: those of one schema together, and similar schemas too, filled out with NULL."""
    if len(frames) == 1:
        return [frame for frame in frames if frame.height]
    by_schema: dict[tuple[tuple[str, pl.DataType], ...], list[pl.DataFrame]] = {}
    for frame in frames:
        if frame.height:
            by_schema.setdefault(tuple(zip(frame.columns, frame.dtypes, strict=True)), []).append(frame)
    groups: list[_Group] = []
    for items, alike in by_schema.items():
        schema, rows = dict(items), sum(frame.height for frame in alike)
        group = next((group for group in groups[-_GROUPS_TRIED:] if group.suits(schema, rows)), None)
        if group is None:
            groups.append(group := _Group())
        group.schema |= schema
        group.frames.append(pl.concat(alike))
        group.rows += rows
        group.cells += rows * len(schema)
    return [pl.concat(group.frames, how="diagonal", rechunk=True) for group in groups]


class Window:
    def __init__(self, frames: Sequence[pl.DataFrame]) -> None:
        self.frames = merge(frames)
        self.counts: dict[int, int] = {}  # Rows by table, in the order of their numbers.
        if self.frames:
            keys = pl.concat([frame[[TABLE, ORDER]] for frame in self.frames])
            self._order = keys.select(pl.arg_sort_by(TABLE, ORDER)).to_series()
            tables = keys[TABLE].gather(self._order)
            self._table_places = tables.rle_id()
            self.counts = {number: length for length, number in tables.rle().struct.unnest().iter_rows()}

    def place(self, schemes: Mapping[int, Scheme]) -> dict[int, set[int]]:
        """Give each row its partition, and return the starts of each partitioned table's."""
        self.frames = [frame.drop(START, strict=False) for frame in self.frames]
        if not schemes:
            return {}
        tables: dict[Scheme, list[int]] = {}
        for number, scheme in schemes.items():
            tables.setdefault(scheme, []).append(number)
        self.frames = [frame.with_columns(_starts(frame, tables)) for frame in self.frames]
        starts: dict[int, set[int]] = {number: set() for number in schemes}
        for number, start in pl.concat([frame[[TABLE, START]] for frame in self.frames]).unique().iter_rows():
            if number in starts:
                starts[number].add(start)
        return starts

    def numbered(self, last_row_ids: Mapping[int, int]) -> Iterator[tuple[pl.DataFrame, list[Stretch]]]:
        """Frames with `row_id`, which continues each table's in the order of arrival, and their stretches."""
        offsets = accumulate(self.counts.values(), initial=0)
        whole = [(number, UNDATED, next(offsets), length) for number, length in self.counts.items()]
        shifts = [last_row_ids.get(number, 0) + 1 - offset for number, _, offset, _ in whole]
        places = pl.int_range(len(self._order), dtype=pl.Int64, eager=True)
        row_ids = (places + pl.Series(shifts, dtype=pl.Int64).gather(self._table_places)).alias("row_id")
        if len(self.frames) == 1 and START not in self.frames[0].columns:
            yield self.frames[0][self._order].hstack([row_ids]), whole
            return
        row_ids, done = row_ids.clone().scatter(self._order, row_ids), 0
        for frame in self.frames:
            frame = frame.hstack([row_ids.slice(done, frame.height)])
            done += frame.height
            if START not in frame.columns:
                frame = frame.with_columns(pl.lit(UNDATED, pl.Int64).alias(START))
            frame = frame.sort(TABLE, START, "row_id").rechunk()
            begins = (pl.col(TABLE, START) != pl.col(TABLE, START).shift()).fill_null(True)
            firsts = frame[[TABLE, START]].with_row_index().filter(pl.any_horizontal(begins)).rows()
            ends = [*(offset for offset, _, _ in firsts[1:]), frame.height]
            yield frame, [(number, start, at, end - at) for (at, number, start), end in zip(firsts, ends, strict=True)]


def _starts(frame: pl.DataFrame, tables: Mapping[Scheme, Sequence[int]]) -> pl.Expr:
    start = pl.lit(UNDATED, pl.Int64)
    for scheme, numbers in tables.items():
        if frame.schema.get(scheme.column) == pl.Int64:
            its_rows, hour = pl.col(TABLE).is_in(numbers), pl.col(scheme.column) // HOUR
            hours = frame.select(hour.filter(its_rows).drop_nulls().unique().sort()).to_series().to_list()
            if hours:
                starts = [partition.start for partition in scheme.partitions("", hours)]
                start = pl.when(its_rows).then(hour.replace_strict(hours, starts, default=UNDATED)).otherwise(start)
    return start.cast(pl.Int64).alias(START)
