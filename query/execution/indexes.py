"""First and last rows, found from the end of an index instead of by a scan."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import polars as pl

from query.execution.expressions import expression
from query.execution.reading import Reader
from query.planner.bounds import Bounds, both
from query.plans import Fragment
from query.terms import TRUE, Term
from storage.clock import DAY, SECOND
from storage.types import ROW_TIME, ColumnType

MOST_BY_INDEX = 100_000  # Past this many rows, a scan is faster than a walk along an index.
_FEW_ROWS = 1000
_FEW_TABLES = 8
_SAMPLE_ROWS = 256
_EXTRA_FOR_TIES = 16

Indexed = Literal["timestamp", "row_id"]


class Walk(NamedTuple):
    """An index has NULL as its greatest value, and equal times in the order of their row ids."""

    column: Indexed
    descending: bool
    nulls_last: bool


def index_walks(fragment: Fragment, reader: Reader) -> list[Walk]:
    """The ends of indexes at which the fragment's rows lie. Often there are none."""
    if fragment.aggregates is not None:
        walks = [
            Walk(column, term.op == "max", nulls_last=True)
            for term in fragment.aggregates.values()
            if term.op in ("min", "max") and (column := _indexed(term.args[0], reader))
        ]
        return walks if len(walks) == len(fragment.aggregates) and not fragment.outputs else []
    if fragment.limit is None or fragment.limit > MOST_BY_INDEX:
        return []
    if not fragment.order:
        any_rows = Walk("timestamp" if reader.equals or ROW_TIME in reader.bounds else "row_id", False, True)
        return [any_rows] if fragment.limit <= _FEW_ROWS else []
    key = fragment.order[0]
    column = _indexed(key.term.substitute(fragment.outputs), reader)
    return [Walk(column, key.descending, key.nulls_last)] if column and (key.descending or key.nulls_last) else []


def _indexed(term: Term, reader: Reader) -> Indexed | None:
    name = reader.names.get(term.value) if term.is_column else None
    return "timestamp" if name == ROW_TIME else "row_id" if name == "row_id" else None


def needed_parts(fragment: Fragment, reader: Reader) -> Iterator[pl.LazyFrame]:
    """Frames that hold all the rows that can matter."""
    walks = index_walks(fragment, reader)
    if fragment.order or fragment.aggregates is not None or not walks or len(reader.sources) == 1:
        yield from _ends(fragment, reader, walks)
        return
    # Any rows will do, and the first tables usually have enough.
    for source in reader.sources[:_FEW_TABLES]:
        yield from _ends(fragment, replace(reader, sources=[source]), walks)
    if others := reader.sources[_FEW_TABLES:]:
        yield from replace(reader, sources=others).parts()


def _ends(fragment: Fragment, reader: Reader, walks: list[Walk]) -> Iterator[pl.LazyFrame]:
    ends = [end for walk in walks if (end := _walk(fragment, reader, walk)) is not None]
    return iter(ends) if walks and len(ends) == len(walks) else reader.parts()


def _walk(fragment: Fragment, reader: Reader, walk: Walk) -> pl.LazyFrame | None:
    """Read ever more from one end, until enough rows pass the filter. None if the index cannot settle it."""
    column = walk.column
    needed = 1 if fragment.limit is None else fragment.limit
    # In one table, no key after `row_id` has a tie to settle.
    keys = fragment.order[1:2] if len(reader.sources) == 1 else fragment.order[1:]
    later = [(_indexed(key.term.substitute(fragment.outputs), reader), key.descending) for key in keys]
    ties_matter = later not in ([], [("row_id", walk.descending)])
    all_pass = fragment.where == TRUE and not reader.path_column
    bounds, equals = _within_reach(reader, walk)
    count = max(needed, 1) + _EXTRA_FOR_TIES * ties_matter
    while count <= MOST_BY_INDEX + _EXTRA_FOR_TIES:
        rows = reader.database.edge(reader.tables, reader.columns, column, walk.descending, count, bounds, equals)
        is_everything = rows.height < count
        if is_everything and bounds == reader.bounds:
            return reader.labelled(rows.lazy())
        if walk.descending and walk.nulls_last and rows[column].has_nulls():
            return None
        if ties_matter and not is_everything:  # More rows with the last one's key may follow, and sort before it.
            rows = rows.filter(rows[column].ne_missing(rows[column].tail(1)))
        if all_pass and rows.height >= needed:
            return reader.labelled(rows.lazy())
        passed = reader.labelled(rows.lazy()).filter(expression(fragment.where)).collect(engine="in-memory")
        if passed.height >= needed or is_everything:
            return passed.lazy() if passed.height >= needed else None
        count *= 16
    return None


def _within_reach(reader: Reader, walk: Walk) -> tuple[Bounds, dict[str, str]]:
    """What the database may filter by. To find rare text it would walk the whole index, so its time is bounded too."""
    if not reader.equals or walk.column != ROW_TIME:
        return reader.bounds, {}
    columns = {"timestamp": ColumnType.TIME}
    sample = reader.database.edge(reader.tables, columns, walk.column, walk.descending, _SAMPLE_ROWS, reader.bounds)
    times = sample[ROW_TIME].to_physical()
    if times.len() < _SAMPLE_ROWS or times.has_nulls():
        return reader.bounds, reader.equals
    reach = min(max(abs(times[-1] - times[0]) * MOST_BY_INDEX // _SAMPLE_ROWS, 60 * SECOND), 3650 * DAY)
    near = (times[0] - reach, None) if walk.descending else (None, times[0] + reach)
    return both(reader.bounds, {ROW_TIME: near}), reader.equals
