"""Streams of frames."""

from collections.abc import Iterator
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")

BATCH_ROWS = 50_000


def started(items: Iterator[Item]) -> Iterator[Item]:
    """Make the first item now, so that its errors come now. Unlike a chain, this lets go of it afterwards."""
    held = [next(items)]

    def everything() -> Iterator[Item]:
        yield held.pop()
        yield from items

    return everything()


def collected(parts: Iterator[pl.LazyFrame]) -> Iterator[pl.DataFrame]:
    """A result that has proved long goes on in small batches, whose engine is too slow to start for a short one."""
    count = 0
    for part in parts:
        is_long = count > 4 * BATCH_ROWS
        for rows in part.collect_batches(chunk_size=BATCH_ROWS) if is_long else [part.collect(engine="in-memory")]:
            count += rows.height
            yield from rows.iter_slices(BATCH_ROWS) if rows.height else [rows]


def sliced(batches: Iterator[pl.DataFrame], offset: int, count: int | None) -> Iterator[pl.DataFrame]:
    for rows in batches:
        yield (kept := rows.slice(offset, count))
        offset = max(offset - rows.height, 0)
        if count is not None and (count := count - kept.height) == 0:
            return
