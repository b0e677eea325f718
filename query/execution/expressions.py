"""Terms as Polars expressions."""

from collections.abc import Mapping, Sequence

import polars as pl

from query.errors import SqlError
from query.functions.catalog import BY_SIGNATURE
from query.functions.function import Fault, Function
from query.terms import DTYPES, SPANS, TIMES, SortKey, Term, Type

# The conditions under which PostgreSQL would evaluate a term at all: `case when n <> 0 then 1 / n end` must not fail.
# None means that the term is itself part of such a condition, and is checked where it first appears.
Guard = tuple[Term, ...] | None


def expression(term: Term, guard: Guard = ()) -> pl.Expr:
    args = term.args
    match term.op:
        case "column":
            return pl.col(term.value)
        case "literal":
            return _literal(term)
        case "series":
            return pl.int_range(*term.value, dtype=pl.Int64).cast(DTYPES[term.type])
        case "and":
            return pl.all_horizontal(_in_turn(args, guard, "is not false"))
        case "or":
            return pl.any_horizontal(_in_turn(args, guard, "is not true"))
        case "coalesce":
            return pl.coalesce(_in_turn(args, guard, "is null"))
        case "case":
            return _case(args, guard)
        case "greatest":
            return pl.max_horizontal(expression(arg, guard) for arg in args)
        case "least":
            return pl.min_horizontal(expression(arg, guard) for arg in args)
        case "is null":
            return expression(args[0], guard).is_null()
        case "is not true":
            return expression(args[0], guard).ne_missing(True)
        case "is not false":
            return expression(args[0], guard).ne_missing(False)
        case "in":
            return expression(args[0], guard).is_in(series(term.value, args[0].type).implode())
    return _call(term, guard)


def named(terms: Mapping[str, Term]) -> list[pl.Expr]:
    return [expression(term).alias(name) for name, term in terms.items()]


def project(rows: pl.LazyFrame, terms: Mapping[str, Term]) -> pl.LazyFrame:
    """`select` alone would give one row if every term were a constant."""
    if any(term.is_column for term in terms.values()):
        return rows.select(named(terms))
    return rows.with_columns(named(terms)).select(*terms)


def sort(rows: pl.LazyFrame, keys: Sequence[SortKey]) -> pl.LazyFrame:
    keys = [key for key in keys if any(part.is_column for part in key.term.walk())]
    if not keys:
        return rows
    return rows.sort(
        [expression(key.term) for key in keys],
        descending=[key.descending for key in keys],
        nulls_last=[key.nulls_last for key in keys],
        maintain_order=True,
    )


def series(values: Sequence[object], kind: Type) -> pl.Series:
    return pl.Series(values, dtype=pl.Int64 if kind in (*TIMES, *SPANS) else DTYPES[kind]).cast(DTYPES[kind])


def _literal(term: Term) -> pl.Expr:
    if term.type == Type.CALENDAR:
        raise SqlError("an interval in months or years can only be added to or taken from a time")
    if term.type in (*TIMES, *SPANS):
        return pl.lit(term.value, pl.Int64).cast(DTYPES[term.type])
    return pl.lit(term.value, DTYPES[term.type])


def _also(guard: Guard, condition: Term) -> Guard:
    return None if guard is None else (*guard, condition)


def _in_turn(args: Sequence[Term], guard: Guard, goes_on: str) -> list[pl.Expr]:
    parts = []
    for arg in args:
        parts.append(expression(arg, guard))
        guard = _also(guard, Term(goes_on, Type.BOOL, (arg,)))
    return parts


def _case(args: Sequence[Term], guard: Guard) -> pl.Expr:
    """The args are conditions and results in turn, then the result for ELSE."""
    branches = []
    for condition, result in zip(args[:-1:2], args[1::2], strict=True):
        branches.append((expression(condition, guard), expression(result, _also(guard, condition))))
        guard = _also(guard, Term("is not true", Type.BOOL, (condition,)))
    chosen = expression(args[-1], guard)
    for when, then in reversed(branches):
        chosen = pl.when(when).then(then).otherwise(chosen)
    return chosen


def _call(term: Term, guard: Guard) -> pl.Expr:
    function = BY_SIGNATURE.get((term.op, tuple(arg.type for arg in term.args)))
    if function is None:
        raise SqlError(f"this node does not know {term.op}: do all nodes run the same version?")
    args = [arg.value if n in function.constants else expression(arg, guard) for n, arg in enumerate(term.args)]
    is_safe_division = term.op in ("/", "%") and term.args[1].is_literal and term.args[1].value
    if function.fault is None or guard is None or (is_safe_division and term.type != Type.INTERVAL):
        return function.build(*args)
    return _checked(function, function.fault, args, guard)


def _checked(function: Function, fault: Fault, args: list[pl.Expr], guard: tuple[Term, ...]) -> pl.Expr:
    columns = [arg if number in function.constants else pl.col(str(number)) for number, arg in enumerate(args)]
    varying = [arg.alias(str(number)) for number, arg in enumerate(args) if number not in function.constants]
    result = function.build(*columns).alias("result")
    failed = fault.found(pl.col("result"), *columns) & pl.col("reached")

    def evaluate(packed: pl.Series) -> pl.Series:
        rows = packed.struct.unnest().with_columns(result)
        if (bad := rows.filter(failed)).height:
            raise SqlError(fault.message.format(str(bad["0"][0])[:80] if "{" in fault.message else ""))
        return rows["result"]

    reached = pl.all_horizontal(True, *(expression(condition, None) for condition in guard))
    packed = pl.struct(*varying, reached=reached)
    return packed.map_batches(evaluate, return_dtype=DTYPES[function.result], is_elementwise=True)
