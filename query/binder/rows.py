"""Comparisons of several values at once: `(a, b) < (1, 2)`, `IN (...)` and `= ANY (ARRAY[...])`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sqlglot import exp

from query.binder import typed
from query.errors import SqlError
from query.terms import Term

if TYPE_CHECKING:
    from query.binder.expressions import Expressions

Row = Sequence[Term]


def members(node: exp.Expr) -> list[exp.Expr]:
    """A single value is a row of one."""
    return node.expressions if isinstance(node, exp.Tuple) and node.expressions else [node]


def bind_row(binder: "Expressions", node: exp.Expr) -> Row:
    return [binder.bind(member) for member in members(node)]


def compare(name: str, left: Row, right: Row) -> Term:
    if len(left) != len(right):
        raise SqlError(f"cannot compare {len(left)} values with {len(right)}")
    if len(left) == 1:
        return typed.compare(name, left[0], right[0])
    if name[0] in "<>" and name != "<>":  # The first pair that differs decides.
        is_tied = typed.compare("=", left[0], right[0])
        return typed.case([(is_tied, compare(name, left[1:], right[1:]))], typed.compare(name[0], left[0], right[0]))
    pairs = (typed.compare(name, ours, theirs) for ours, theirs in zip(left, right, strict=True))
    return typed.logic("or" if name == "<>" else "and", *pairs)


def among(row: Row, options: Sequence[Row]) -> Term:
    if {len(row), *map(len, options)} == {1}:
        value, *values = typed.unify([row[0], *(option[0] for option in options)], "IN")
        if all(each.is_literal for each in values):
            return typed.among(value, [each.value for each in values])
        row, options = [value], [[each] for each in values]
    return typed.logic("or", *(compare("=", row, option) for option in options))


def quantified_array(node: exp.Expr) -> tuple[str, list[exp.Expr]] | None:
    """For `ANY (ARRAY[...])` or `ALL (ARRAY[...])`: the operator that joins the comparisons, and the elements."""
    if isinstance(node, exp.Any | exp.All):
        joint, array = "or" if isinstance(node, exp.Any) else "and", node.this.unnest()
    elif isinstance(node, exp.Anonymous) and node.name.lower() == "all" and len(node.expressions) == 1:
        joint, array = "and", node.expressions[0]
    else:
        return None
    return (joint, array.expressions) if isinstance(array, exp.Array) and array.expressions else None
