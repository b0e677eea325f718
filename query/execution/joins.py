"""Joins and set operations."""

from typing import Literal

import polars as pl

from query.execution.expressions import expression
from query.plans import Combine, Join, outputs
from query.terms import Term, all_of, columns_in, conjuncts

_HOW: dict[str, Literal["inner", "left", "right", "full"]] = {
    "inner": "inner",
    "left": "left",
    "right": "right",
    "full": "full",
}


def join(plan: Join, left: pl.LazyFrame, right: pl.LazyFrame) -> pl.LazyFrame:
    ours, theirs = set(outputs(plan.left)), set(outputs(plan.right))
    left, right = left.select(*ours), right.select(*theirs)
    keys: dict[str, list[tuple[Term, Term]]] = {"=": [], "is not distinct from": []}
    conditions = conjuncts(plan.condition)
    for condition in conditions:
        for first, second in (condition.args, condition.args[::-1]) if condition.op in keys else ():
            if set() < columns_in([first]) <= ours and set() < columns_in([second]) <= theirs:
                keys[condition.op].append((first, second))
    op = max(keys, key=lambda op: len(keys[op]))
    used = {frozenset(pair) for pair in keys[op]}
    rest = [part for part in conditions if part.op != op or frozenset(part.args) not in used]

    def paired(left: pl.LazyFrame, right: pl.LazyFrame, kind: str) -> pl.LazyFrame:
        if not used:
            return left.join(right, how="cross")
        left_keys, right_keys = ([f"{side} key {n}" for n in range(len(keys[op]))] for side in ("left", "right"))
        left = left.with_columns(expression(a).alias(name) for (a, _), name in zip(keys[op], left_keys, strict=True))
        right = right.with_columns(expression(b).alias(name) for (_, b), name in zip(keys[op], right_keys, strict=True))
        pairs = left.join(
            right, how=_HOW[kind], left_on=left_keys, right_on=right_keys, nulls_equal=op != "=", coalesce=False
        )
        return pairs.drop(*left_keys, *right_keys)

    if used and not rest:
        return paired(left, right, plan.kind)
    if plan.kind == "inner":
        return paired(left, right, "inner").filter(expression(all_of(rest)))
    # Rows get numbers, so that those which found no partner can be added back.
    sides = {name: side.with_row_index(name).collect().lazy() for name, side in (("left", left), ("right", right))}
    matched = paired(sides["left"], sides["right"], "inner").filter(expression(all_of(rest))).collect().lazy()
    alone = [side.join(matched, on=name, how="anti") for name, side in sides.items() if plan.kind in (name, "full")]
    return pl.concat([matched, *alone], how="diagonal").drop("left", "right")


def combine(plan: Combine, left: pl.LazyFrame, right: pl.LazyFrame) -> pl.LazyFrame:
    columns = outputs(plan)
    left, right = left.select(columns), right.select(columns)
    if plan.kind == "union":
        return pl.concat([left, right])
    # The nth copy of a row on one side meets the nth copy on the other.
    left, right = (side.with_columns(copy=pl.int_range(pl.len()).over(columns)) for side in (left, right))
    how: Literal["semi", "anti"] = "semi" if plan.kind == "intersect" else "anti"
    return left.join(right, on=[*columns, "copy"], how=how, nulls_equal=True, maintain_order="left").drop("copy")
