"""What a filter tells the database in advance: ranges of time, and text that must be equal."""

from functools import reduce

from query.terms import TIMES, Term, Type, conjuncts
from storage.clock import DAY

Bounds = dict[str, tuple[int | None, int | None]]  # By column: microseconds, both included.

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}


def time_bounds(condition: Term) -> Bounds:
    """Every row that meets the condition is within these."""
    if condition.op == "and":
        return reduce(both, map(time_bounds, condition.args))
    if condition.op == "or":
        options = [time_bounds(arg) for arg in condition.args]
        hull: Bounds = {}
        for column in set.intersection(*map(set, options)):
            starts, ends = zip(*(option[column] for option in options), strict=True)
            hull[column] = (
                None if None in starts else min(_known(starts)),
                None if None in ends else max(_known(ends)),
            )
        return hull
    if condition.op == "in" and condition.args[0].is_column and condition.args[0].type in TIMES and condition.value:
        return {condition.args[0].value: (min(condition.value), max(condition.value))}
    return _compared(condition)


def both(first: Bounds, second: Bounds) -> Bounds:
    bounds = first | second
    for column in first.keys() & second.keys():
        starts, ends = zip(first[column], second[column], strict=True)
        bounds[column] = (max(_known(starts), default=None), min(_known(ends), default=None))
    return bounds


def _known(values: tuple[int | None, ...]) -> list[int]:
    return [value for value in values if value is not None]


def _with_constant(condition: Term) -> tuple[Term, str, Term] | None:
    if condition.op not in _MIRRORED:
        return None
    left, right = condition.args
    op = condition.op
    if left.is_literal:
        left, op, right = right, _MIRRORED[op], left
    return (left, op, right) if right.is_literal and right.value is not None else None


def _compared(condition: Term) -> Bounds:
    if not (parts := _with_constant(condition)) or parts[0].type not in TIMES:
        return {}
    (side, op, constant), slack = parts, 0
    while side.op.startswith("::") and side.args[0].type in TIMES:
        slack = DAY - 1 if side.type == Type.DATE else slack
        side = side.args[0]
    if not side.is_column:
        return {}
    start = {">": constant.value + 1, ">=": constant.value, "=": constant.value}.get(op)
    end = {"<": constant.value - 1, "<=": constant.value, "=": constant.value}.get(op)
    return {side.value: (start, None if end is None else end + slack)}


def equalities(condition: Term) -> dict[str, str]:
    """By column: the text that it must hold."""
    found = (_with_constant(part) for part in conjuncts(condition) if part.op == "=")
    return {
        parts[0].value: parts[2].value
        for parts in found
        if parts and parts[0].is_column and parts[0].type == Type.TEXT and "\0" not in parts[2].value
    }
