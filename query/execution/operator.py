"""An operator's part: runs a fragment on this node's rows."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import polars as pl

from query.execution import aggregates
from query.execution.batches import collected, sliced
from query.execution.expressions import expression, project, sort
from query.execution.indexes import needed_parts
from query.execution.reading import Reader
from query.plans import PATH, Fragment
from query.terms import DTYPES, TRUE, columns_in

PARTS_AT_ONCE = 8  # Enough for Polars to use every core, and few enough to bound the memory.
_MERGE_ROWS = 100_000


def run_fragment(fragment: Fragment, readers: list[Reader]) -> Iterator[pl.DataFrame]:
    """At least one frame."""
    if len(readers) == 1 and len(readers[0].sources) > 1 and (keys := _path_keys(fragment)):
        # Grouping by a table's number takes half as long as by its path.
        paths = pl.Series([source.path for source in readers[0].sources], dtype=pl.String)
        groups = _run(fragment, [replace(readers[0], numbered=True)])
        return (rows.with_columns(paths.gather(rows[key]).alias(key) for key in keys) for rows in groups)
    return _run(fragment, readers)


def _path_keys(fragment: Fragment) -> list[str]:
    """The keys of groups that are just the path, if nothing else reads it."""
    if fragment.aggregates is None:
        return []
    paths = {column for column, item in fragment.scan.described.items() if item == PATH}
    keys = [key for key, term in fragment.outputs.items() if term.is_column and term.value in paths]
    others = [term for key, term in fragment.outputs.items() if key not in keys]
    return [] if paths & columns_in([*others, fragment.where, *fragment.aggregates.values()]) else keys


def _run(fragment: Fragment, readers: list[Reader]) -> Iterator[pl.DataFrame]:
    parts: Iterator[pl.LazyFrame] = itertools.chain.from_iterable(needed_parts(fragment, reader) for reader in readers)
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
        batches = (project(part, fragment.outputs) for part in parts)
        if fragment.limit is not None:
            batches = (part.head(fragment.limit) for part in batches)
        yield from sliced(collected(batches), 0, fragment.limit)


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
        if sum(result.height for result in results[1:]) > max(results[0].height, _MERGE_ROWS):
            results = [merge(pl.concat(results).lazy()).collect()]
    return merge(pl.concat(results).lazy()).collect(engine="in-memory") if len(results) > 1 else results[0]
