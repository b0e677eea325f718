"""Result columns as each kind of format shows them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from query.errors import SqlError
from query.functions.casts import interval_text
from query.terms import SPANS, Term, Type
from storage.types import LARGEST_EXACT

CHUNK_ROWS = 25_000
CHUNK_VALUES = 250_000


@dataclass
class Result:
    """`batches` have the columns' ids, in order, and there is at least one."""

    names: list[str]
    columns: list[Term]
    batches: Iterator[pl.DataFrame]
    zone: str
    nodes: int = 1
    missing: list[str] = field(default_factory=list)
    warning: str = ""

    def chunks(self, most_rows: int = CHUNK_ROWS) -> Iterator[pl.DataFrame]:
        """At least one."""
        size = max(min(most_rows, CHUNK_VALUES // len(self.columns)), 1)
        empty = None
        has_rows = False
        for rows in self.batches:
            empty, has_rows = rows.clear(), has_rows or rows.height > 0
            for chunk in rows.iter_slices(size):
                yield _finite(chunk, self)
        if not has_rows and empty is not None:
            yield empty

    def named(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.rename(dict(zip(rows.columns, self.names, strict=True)))


def _finite(rows: pl.DataFrame, result: Result) -> pl.DataFrame:
    """JSON would show an overflow as null."""
    for name, column in zip(result.names, rows.iter_columns(), strict=True):
        if column.dtype == pl.Float64 and not column.is_finite().all():
            raise SqlError(f'a value of "{name}" is out of range')
    return rows


def integers(rows: pl.DataFrame, columns: list[Term]) -> set[str]:
    """The columns that can be shown as Int64 with no change to any value."""
    found = set()
    for term in columns:
        if term.whole or term.type == Type.HUGE:
            values = rows[term.value]
            exact = values.cast(pl.Int64, strict=False)
            if term.type == Type.HUGE:
                fits = exact.null_count() == values.null_count()
            else:
                fits = exact.clip(-LARGEST_EXACT, LARGEST_EXACT).cast(pl.Float64).equals(values)
            if fits:
                found.add(term.value)
    return found


def for_text(rows: pl.DataFrame, result: Result, time_layout: str) -> pl.DataFrame:
    """Only numbers, booleans and text are left."""
    whole = integers(rows, result.columns)
    changes = []
    for term in result.columns:
        column = pl.col(term.value)
        if term.value in whole:
            changes.append(column.cast(pl.Int64))
        elif term.type == Type.DATE:
            changes.append(column.dt.to_string("%Y-%m-%d"))
        elif term.type in (Type.TIME, Type.INSTANT):
            zoned = column if result.zone == "UTC" else column.dt.convert_time_zone(result.zone)
            changes.append(zoned.dt.to_string(time_layout))
        elif term.type in SPANS:
            changes.append(interval_text(column).alias(term.value))
    return rows.with_columns(changes) if changes else rows
