"""Primitive aggregates over rows, and the merging of their partial results."""

from collections.abc import Mapping

import polars as pl

from query.execution.expressions import project
from query.terms import DTYPES, ONE, Term, Type

MERGEABLE = ("count", "total", "min", "max", "spread", "cospread", "min_by", "max_by")


def is_splittable(term: Term) -> bool:
    return term.op in MERGEABLE


def aggregate(rows: pl.LazyFrame, keys: Mapping[str, Term], aggregates: Mapping[str, Term]) -> pl.LazyFrame:
    """Each aggregate's result, and beside it what `merge` needs to combine that with others."""
    arguments = dict.fromkeys(arg for term in aggregates.values() if not _counts_rows(term) for arg in term.args)
    names = {arg: str(number) for number, arg in enumerate(arguments)}
    if keys or names:
        rows = project(rows, {**keys, **{name: arg for arg, name in names.items()}})
    results = []
    for column, term in aggregates.items():
        if _counts_rows(term):
            results.append(pl.len().alias(column))
            continue
        args = [pl.col(names[arg]) for arg in term.args]
        results.append(over_values(term, *args).alias(column))
        if term.op in ("spread", "cospread"):
            results.append(args[0].count().cast(pl.Int64).alias(f"{column} n"))
            results += [arg.mean().alias(f"{column} mean {number}") for number, arg in enumerate(args)]
        elif term.op in ("min_by", "max_by"):
            results.append((args[1].min() if term.op == "min_by" else args[1].max()).alias(f"{column} by"))
    return _grouped(rows, list(keys), results, aggregates)


def merge(partials: pl.LazyFrame, keys: list[str], aggregates: Mapping[str, Term]) -> pl.LazyFrame:
    """The result has the same form as the partials, so it can be merged again."""
    results = []
    for column, term in aggregates.items():
        part = pl.col(column)
        if term.value is not None:  # Of distinct values, which the partials have as a key.
            results.append(over_values(term, pl.col(term.args[0].value)).alias(column))
        elif term.op in ("count", "total"):
            results.append(part.sum())
        elif term.op in ("min", "max"):
            results.append(getattr(part, term.op)())
        elif term.op in ("spread", "cospread"):
            results += _merged_spread(column, len(term.args))
        else:
            by = pl.col(f"{column} by")
            results += [over_values(term, part, by), by.min() if term.op == "min_by" else by.max()]
    return _grouped(partials, keys, results, aggregates)


def _merged_spread(column: str, values: int) -> list[pl.Expr]:
    count, distances, means = pl.col(f"{column} n"), [], []
    for name in (f"{column} mean {number}" for number in range(values)):
        mean = pl.col(name)
        shifted = mean - mean.min()  # Equal means then give exactly zero.
        centre = (count * shifted).sum() / count.sum()
        distances.append(shifted - centre)
        means.append((mean.min() + centre).alias(name))
    return [(pl.col(column) + count * (distances[0] * distances[-1])).sum(), count.sum(), *means]


def _counts_rows(term: Term) -> bool:
    return term.op == "count" and term.args == (ONE,) and term.value is None


def _grouped(rows: pl.LazyFrame, keys: list[str], results: list[pl.Expr], terms: Mapping[str, Term]) -> pl.LazyFrame:
    groups = rows.group_by(keys).agg(results) if keys else rows.select(results)
    counts = [pl.col(column).cast(pl.Int64) for column, term in terms.items() if term.op == "count"]
    return groups.with_columns(counts) if counts else groups


def over_values(term: Term, value: pl.Expr, *others: pl.Expr) -> pl.Expr:
    match term.op:
        case "count":
            return value.drop_nulls().n_unique() if term.value else value.count()
        case "total":
            value = value.cast(DTYPES[Type.HUGE]) if term.type == Type.HUGE else value
            return (value.unique() if term.value else value).sum()
        case "spread":
            value = value.unique() if term.value else value
            return value.var(ddof=0) * value.count()
        case "cospread":
            return ((value - value.mean()) * (others[0] - others[0].mean())).sum()
        case "min":
            return value.min()
        case "max":
            return value.max()
        case "min_by":
            return value.min_by(others[0])
        case "max_by":
            return value.max_by(others[0])
        case "quantile":
            return value.quantile(term.value, interpolation="linear")
        case "nth_share":
            fraction, descending = term.value
            place = (value.count() * fraction).ceil().cast(pl.Int64).clip(1) - 1
            return value.sort(descending=descending, nulls_last=True).get(place, null_on_oob=True)
        case "mode":
            commonest = value.drop_nulls().mode()
            return commonest.max() if term.value else commonest.min()
    separator, distinct, directions = term.value
    descending, nulls_last = zip(*directions, strict=True)
    ordered = value.sort_by(others, descending=descending, nulls_last=nulls_last, maintain_order=True)
    return (ordered.unique(maintain_order=True) if distinct else ordered).str.join(separator)
