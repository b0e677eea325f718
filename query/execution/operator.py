"""An operator's part: runs a fragment on this node's rows."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal

import polars as pl

from query.execution import aggregates
from query.execution.executor import sliced
from query.execution.expressions import expression, project, sort
from query.execution.reading import Reader
from query.plans import Fragment
from query.terms import DTYPES, TRUE, Term
from storage.types import ROW_TIME

PARTS_AT_ONCE = 8  # Enough for Polars to use every core, and few enough to bound the memory.
MOST_BY_INDEX = 100_000  # Past this many rows, a scan is faster than a walk along an index.

Indexed = Literal["timestamp", "row_id"]


def run_fragment(fragment: Fragment, readers: list[Reader]) -> Iterator[pl.DataFrame]:
    """At least one frame."""
    parts: Iterator[pl.LazyFrame] = itertools.chain.from_iterable(_parts(fragment, reader) for reader in readers)
    if not readers:
        parts = iter([pl.LazyFrame(schema={column: DTYPES[kind] for column, kind in fragment.scan.types().items()})])
    if fragment.where != TRUE:
        condition = expression(fragment.where)
        parts = (part.filter(condition) for part in parts)
    if (terms := fragment.aggregates) is not None:
        keys = fragment.outputs
        yield _reduced(
            parts,
            lambda rows: aggregates.aggregate(rows, keys, terms),
            lambda rows: aggregates.merge(rows, [*keys], terms),
        )
    elif fragment.order:

        def first(rows: pl.LazyFrame) -> pl.LazyFrame:
            return sort(rows, fragment.order).head(fragment.limit or 0)

        yield _reduced(parts, lambda rows: first(project(rows, fragment.outputs)), first)
    else:
        batches = (project(part, fragment.outputs).collect(engine="in-memory") for part in parts)
        yield from sliced(batches, 0, fragment.limit)


def _reduced(
    parts: Iterator[pl.LazyFrame],
    reduce: Callable[[pl.LazyFrame], pl.LazyFrame],
    merge: Callable[[pl.LazyFrame], pl.LazyFrame],
) -> pl.DataFrame:
    results: list[pl.DataFrame] = []
    while some := list(itertools.islice(parts, PARTS_AT_ONCE)):
        rows = pl.concat(some) if len(some) > 1 else some[0]
        results.append(reduce(rows).collect(engine="streaming" if len(some) > 1 else "in-memory"))
        # Merging only once the new results outgrow the merged one keeps the work linear.
        if sum(result.height for result in results[1:]) > max(results[0].height, MOST_BY_INDEX):
            results = [merge(pl.concat(results).lazy()).collect()]
    return merge(pl.concat(results).lazy()).collect(engine="in-memory") if len(results) > 1 else results[0]


def index_walks(fragment: Fragment, reader: Reader) -> list[tuple[Indexed, bool]]:
    """The ends of indexes at which the answer lies, each a column and whether it is the high end. Often none."""

    def indexed(term: Term) -> Indexed | None:
        name = reader.names.get(term.value) if term.is_column else None
        return "timestamp" if name == ROW_TIME else "row_id" if name == "row_id" else None

    if fragment.aggregates is not None:
        terms = list(fragment.aggregates.values())
        ends = [
            (name, term.op == "max") for term in terms if term.op in ("min", "max") and (name := indexed(term.args[0]))
        ]
        return ends if len(ends) == len(terms) and not fragment.outputs else []
    if fragment.limit is None or fragment.limit > MOST_BY_INDEX:
        return []
    if not fragment.order:
        return [("timestamp" if ROW_TIME in reader.bounds else "row_id", False)]
    name = indexed(fragment.order[0].term.substitute(fragment.outputs))
    return [(name, fragment.order[0].descending)] if name else []


def _parts(fragment: Fragment, reader: Reader) -> Iterator[pl.LazyFrame]:
    """Frames that hold all the rows that can matter."""
    if not (walks := index_walks(fragment, reader)):
        yield from reader.parts()
        return
    for source in reader.sources:
        one = replace(reader, sources=[source]) if len(reader.sources) > 1 else reader
        ends = [_walk(fragment, one, *walk) for walk in walks]
        yield from one.parts() if any(end is None for end in ends) else (end for end in ends if end is not None)


def _walk(fragment: Fragment, reader: Reader, column: Indexed, descending: bool) -> pl.LazyFrame | None:
    """Read ever more from one end, until enough rows pass the filter. None if that takes too many."""
    needed = 1 if fragment.limit is None else fragment.limit
    has_ties_to_break = len(fragment.order) > 1
    count = max(needed, 1) + 16 * has_ties_to_break
    table = reader.sources[0].table
    while count <= MOST_BY_INDEX + 16:
        rows = reader.database.edge(table, reader.columns, column, descending, count, reader.bounds, reader.equals)
        if rows.height < count or (fragment.where == TRUE and not reader.path_column and not has_ties_to_break):
            return reader.labelled(rows.lazy())
        # More rows with the last one's key may follow, and a later key could put those first.
        settled = rows.filter(pl.col(column) != pl.col(column).last()) if has_ties_to_break else rows
        passed = reader.labelled(settled.lazy()).filter(expression(fragment.where)).collect(engine="in-memory")
        if passed.height >= needed:
            return passed.lazy()
        count *= 16
    return None
