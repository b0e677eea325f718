"""Window functions. Rows are sorted, and then every partition, peer group and frame is a range of row numbers."""

from collections.abc import Callable, Mapping

import polars as pl

from query.execution.aggregates import over_values
from query.execution.expressions import named, sort
from query.terms import DTYPES, Over, SortKey, Term, Type

ROW, FIRST, LAST = pl.col("row"), pl.col("first"), pl.col("last")  # FIRST and LAST are the partition's.
FIRST_PEER, LAST_PEER = pl.col("first peer"), pl.col("last peer")
START, END = pl.col("start"), pl.col("end")  # The frame's, both included. It is empty if END < START.
VALUE = pl.col("0")

State = list[pl.Expr]


def add_windows(rows: pl.DataFrame, terms: Mapping[str, Term]) -> pl.DataFrame:
    """The rows come back in the order of the last window."""
    by_order: dict[object, dict[str, Term]] = {}
    for column, term in terms.items():
        by_order.setdefault((term.args[1:], term.value.partitions, term.value.directions), {})[column] = term
    for alike in by_order.values():
        term = next(iter(alike.values()))
        partition, order = term.args[1 : 1 + term.value.partitions], term.args[1 + term.value.partitions :]
        keys = [SortKey(key, *direction) for key, direction in zip(order, term.value.directions, strict=True)]
        rows = sort(rows.lazy(), [*map(SortKey, partition), *keys]).collect(engine="in-memory")
        places = _places(rows, partition, order)
        for column, term in alike.items():
            arguments = {str(number): arg for number, arg in enumerate(term.args[0].args)}
            work = places.hstack(rows.with_columns(named(arguments)).select(*arguments).get_columns())
            result = _evaluate(_with_frame(work, term.value, keys), term.args[0], term.value)
            rows = rows.with_columns(result.cast(DTYPES[term.type]).alias(column))
    return rows


def _places(rows: pl.DataFrame, partition: tuple[Term, ...], order: tuple[Term, ...]) -> pl.DataFrame:
    keys = {f"key {number}": term for number, term in enumerate((*partition, *order))}
    changes = [pl.col(key).ne_missing(pl.col(key).shift()) for key in keys]

    def edges(changes: list[pl.Expr], first: str, last: str) -> list[pl.Expr]:
        starts = pl.any_horizontal(ROW == 0, *changes)
        ends = starts.shift(-1, fill_value=True)
        return [
            pl.when(starts).then(ROW).forward_fill().alias(first),
            pl.when(ends).then(ROW).backward_fill().alias(last),
        ]

    return rows.with_columns(*named(keys), row=pl.int_range(pl.len(), dtype=pl.Int64)).select(
        ROW,
        *edges(changes[: len(partition)], "first", "last"),
        *edges(changes, "first peer", "last peer"),
        *([pl.col(f"key {len(partition)}").to_physical().alias("key")] if order else []),
    )


def _with_frame(work: pl.DataFrame, frame: Over, keys: list[SortKey]) -> pl.DataFrame:
    def edge(distance: float | None, is_end: bool) -> pl.Expr:
        if distance is None:
            return LAST if is_end else FIRST
        if frame.by_rows:
            return ROW + distance
        peers = LAST_PEER if is_end else FIRST_PEER
        if distance == 0:
            return peers
        # Make the key rise, with its NULLs at the far end that they were sorted to.
        exact = keys[0].term.type != Type.FLOAT
        key = pl.col("key").cast(pl.Int128) if exact else pl.col("key")
        key = 0 - key if keys[0].descending else key
        far = (2**126 if exact else float("inf")) * (1 if keys[0].nulls_last else -1)
        key = key.fill_null(pl.lit(far, pl.Int128 if exact else pl.Float64))
        found = key.search_sorted(key + distance, side="right" if is_end else "left").over(FIRST).cast(pl.Int64)
        return pl.when(pl.col("key").is_null()).then(peers).otherwise(FIRST + found - int(is_end))

    if work.is_empty():
        return work.with_columns(start=ROW, end=ROW)
    return work.with_columns(
        start=pl.max_horizontal(edge(frame.start, False), FIRST), end=pl.min_horizontal(edge(frame.end, True), LAST)
    )


def _at(place: pl.Expr, exists: pl.Expr, value: pl.Expr = VALUE) -> pl.Expr:
    return value.gather(pl.when(exists).then(place))


def _evaluate(work: pl.DataFrame, call: Term, frame: Over) -> pl.Series:
    if (positional := _positional(call)) is not None:
        return work.select(positional).to_series()
    if frame.start is None and frame.end is None:
        args = [pl.col(str(number)) for number in range(len(call.args))]
        return work.select(over_values(call, *args).over(FIRST)).to_series()
    if call.op == "count":
        seen = VALUE.is_not_null().cum_sum().cast(pl.Int64)
        before = _at(START - 1, START.is_between(1, END), seen).fill_null(0)
        return work.select((_at(END, START <= END, seen) - before).fill_null(0)).to_series()
    if call.op == "spread":
        present = VALUE.is_not_null().cast(pl.Float64)
        return _fold(work, [VALUE * 0, present, VALUE], _combine_spreads)
    value = VALUE.cast(DTYPES[call.type])
    if call.op == "total" and frame.start is None:
        running = value.to_physical().fill_null(0).cum_sum().over(FIRST)
        return work.select(_at(END, START <= END, running)).to_series()
    combine = {"total": pl.sum_horizontal, "min": pl.min_horizontal, "max": pl.max_horizontal}[call.op]
    return _fold(work, [value.to_physical()], lambda left, right: [combine(left[0], right[0])])


def _positional(call: Term) -> pl.Expr | None:
    size, place = LAST - FIRST + 1, ROW - FIRST
    match call.op:
        case "row_number":
            return place + 1
        case "rank":
            return FIRST_PEER - FIRST + 1
        case "dense_rank":
            groups = (ROW == FIRST_PEER).cum_sum().cast(pl.Int64)
            return groups - groups.gather(FIRST) + 1
        case "percent_rank":
            return (FIRST_PEER - FIRST) / (size - 1).clip(1)
        case "cume_dist":
            return (LAST_PEER - FIRST + 1) / size
        case "ntile":
            small, larger = size // call.value, size % call.value  # The first `larger` tiles have one more row.
            in_larger = larger * (small + 1)
            tile = pl.when(place < in_larger).then(place // (small + 1))
            return tile.otherwise(larger + (place - in_larger) // small.clip(1)) + 1
        case "lead":
            exists = (ROW + call.value).is_between(FIRST, LAST)
            return pl.when(exists).then(_at(ROW + call.value, exists)).otherwise(pl.col("1"))
        case "nth_value":
            return _at(START + call.value - 1, START + call.value - 1 <= END)
        case "last_value":
            return _at(END, START <= END)
    return None


def _fold(work: pl.DataFrame, state: State, combine: Callable[[State, State], State]) -> pl.Series:
    """Aggregate each frame from blocks of 1, 2, 4... rows: n log n, and no subtraction to lose digits in."""
    blocks = [pl.col(f"block {number}") for number in range(len(state))]
    sums = [pl.col(f"sum {number}") for number in range(len(state))]

    def stored(parts: State, name: str) -> dict[str, pl.Expr]:
        return {f"{name} {number}": part for number, part in enumerate(parts)}

    length = pl.col("length")
    work = work.select(START, length=(END - START + 1).clip(0), **stored(state, "block"))
    work = work.with_columns(**stored([pl.when(False).then(block) for block in blocks], "sum"))
    longest: int = work.select(length.max().fill_null(0)).item()
    for size in (1 << bit for bit in range(longest.bit_length())):
        takes = (length & size) != 0
        work = work.with_columns(**stored([_at(START, takes, block) for block in blocks], "taken")).with_columns(
            start=START + (length & size),
            **stored(combine(sums, [pl.col(f"taken {number}") for number in range(len(state))]), "sum"),
            **stored(combine(blocks, [block.shift(-size) for block in blocks]), "block"),
        )
    return work["sum 0"]


def _combine_spreads(left: State, right: State) -> State:
    """Each side is its spread, count and mean."""
    (spread_a, count_a, mean_a), (spread_b, count_b, mean_b) = left, right
    count = pl.sum_horizontal(count_a, count_b)
    step = mean_b - mean_a  # NULL if either side is empty.
    spread = pl.sum_horizontal(spread_a, spread_b, step**2 * count_a * count_b / count)
    return [spread, count, pl.coalesce(mean_a + step * count_b / count, mean_a, mean_b)]
