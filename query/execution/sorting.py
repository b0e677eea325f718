"""Sorts any number of rows in bounded memory, by dealing them into ranges on disk and sorting each range."""

import itertools
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import polars as pl

from query.execution.expressions import named, sort
from query.execution.spool import Spool
from query.terms import SortKey
from storage.config.settings import MB

RANGE_BYTES = 16 * MB
_SAMPLES_PER_RANGE = 32


def sorted_batches(batches: Iterator[pl.DataFrame], keys: list[SortKey], folder: Path) -> Iterator[pl.DataFrame]:
    held, size = [], 0.0
    for rows in batches:
        held.append(rows)
        if (size := size + rows.estimated_size()) > RANGE_BYTES:
            drained = (held.pop(0) for _ in range(len(held)))
            yield from _sort_on_disk(itertools.chain(drained, batches), keys, folder)
            return
    yield sort(pl.concat(held).lazy(), keys).collect(engine="in-memory")


def _sort_on_disk(batches: Iterator[pl.DataFrame], keys: list[SortKey], folder: Path) -> Iterator[pl.DataFrame]:
    # A row's number is the last key. Equal rows then keep their order, and many of them still fill no range alone.
    terms = {f"key {number}": key.term for number, key in enumerate(keys)}
    columns = [*terms, "number"]
    descending, nulls_last = [*(key.descending for key in keys), False], [*(key.nulls_last for key in keys), True]

    def in_order(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.sort(columns, descending=descending, nulls_last=nulls_last)

    with closing(Spool(folder)) as unsorted, closing(Spool(folder)) as ranges:
        samples, count = [], 0
        for rows in batches:
            rows = rows.with_columns(*named(terms), number=pl.int_range(count, count + rows.height))
            count += rows.height
            unsorted.add(rows)
            wanted = rows.estimated_size() * _SAMPLES_PER_RANGE / RANGE_BYTES
            samples.append(rows.select(columns).sample(min(rows.height, int(wanted) + 1), seed=count))
        fences = in_order(pl.concat(samples)).gather_every(_SAMPLES_PER_RANGE, _SAMPLES_PER_RANGE)
        for rows in unsorted.read():
            mixed = pl.concat([rows.select(columns).with_row_index("place"), fences], how="diagonal")
            ranked = in_order(mixed).select("place", range=pl.col("place").is_null().cum_sum()).drop_nulls()
            for (number,), places in ranked.group_by("range"):
                ranges.add(rows[places["place"]], number)
        unsorted.close()
        for number in ranges.piles():
            yield in_order(pl.concat(ranges.read(number))).drop(columns)
