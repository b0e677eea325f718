"""Subqueries in expressions. One that uses no outer column runs at once and becomes a constant."""

from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl
from sqlglot import exp

from query.binder import rows, typed
from query.binder.aggregates import is_aggregate
from query.binder.decorrelate import for_each_outer_row
from query.binder.scope import Relation
from query.errors import SqlError
from query.plans import Aggregate, Apply, Domain, Limit, Plan, Project
from query.terms import NULL, ONE, TRUE, ZERO, Term, Type, column_terms, literal

if TYPE_CHECKING:
    from query.binder.expressions import Expressions

_OPPOSITE = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_MOST_LISTED_ROWS = 200


def scalar(binder: "Expressions", node: exp.Expr) -> Term:
    relation, outer = _bind(binder, node)
    return _single(binder, relation.plan, _columns(relation, 1)[0], outer)


def exists(binder: "Expressions", node: exp.Expr) -> Term:
    relation, outer = _bind(binder, node)
    plan = relation.plan if outer else Limit(relation.plan, 1)
    return _over_rows(binder, plan, [Term("count", Type.INT, (ONE,))], outer)


def quantified(binder: "Expressions", comparison: str, row: rows.Row, node: exp.Expr) -> Term:
    if comparison not in _OPPOSITE or not isinstance(node.this, exp.Query):
        raise SqlError("ANY and ALL take a comparison, and a subquery or ARRAY[...]")
    if isinstance(node, exp.Any):
        return compare_any(binder, comparison, row, node.this)
    return typed.negate(compare_any(binder, _OPPOSITE[comparison], row, node.this))


def compare_any(binder: "Expressions", comparison: str, row: rows.Row, node: exp.Expr) -> Term:
    relation, outer = _bind(binder, node)
    columns = _columns(relation, len(row))
    if comparison == "=" and not outer and (listed := _among_listed(binder, row, relation.plan, columns)):
        return listed
    if any(part.op == "over" or is_aggregate(part) for value in row for part in value.walk()):
        raise SqlError("comparing an aggregate with ANY, ALL or a correlated IN is not supported")
    matches = rows.compare(comparison, row, columns)
    counts = [Term("count", Type.INT, (typed.case([(when, ONE)]),)) for when in (matches, typed.is_null(matches))]
    return _over_rows(binder, relation.plan, counts, outer | column_terms(row))


def _among_listed(binder: "Expressions", row: rows.Row, plan: Plan, columns: list[Term]) -> Term | None:
    """With the subquery's rows as constants, operators do the filtering. None if that takes too many comparisons."""
    row, columns = map(list, zip(*(typed.unify(pair, "IN") for pair in zip(row, columns, strict=True)), strict=True))
    keys = {binder.context.new_id("value"): column for column in columns}
    found = binder.context.run(Aggregate(plan, keys, {})).select(pl.col(key).to_physical() for key in keys)
    if len(row) == 1 or found.is_empty():
        return typed.among(row[0], found.to_series().to_list())
    if found.height > _MOST_LISTED_ROWS:
        return None
    types = [column.type for column in columns]
    return rows.among(row, [list(map(literal, values, types)) for values in found.iter_rows()])


def _over_rows(binder: "Expressions", plan: Plan, counts: list[Term], outer: dict[str, Term]) -> Term:
    """True if the first count is above zero; else NULL if the second is; else false."""
    aggregates = {binder.context.new_id("count"): count for count in counts}
    found = [typed.compare(">", count.stored_as(column), ZERO) for column, count in aggregates.items()]
    answer = typed.case(list(zip(found, (TRUE, NULL), strict=False)), literal(False, Type.BOOL))
    return _single(binder, Aggregate(plan, {}, aggregates), answer, outer)


def _single(binder: "Expressions", plan: Plan, term: Term, outer: dict[str, Term]) -> Term:
    column = binder.context.new_id("subquery")
    plan = Project(plan, {column: term})
    if outer:
        ids = tuple(outer)
        binder.correlated[column] = Apply(Domain(ids), for_each_outer_row(plan, outer, binder.context), ids, column)
        return term.stored_as(column)
    values = binder.context.run(Limit(plan, 2)).to_series().to_physical().to_list()
    if len(values) > 1:
        raise SqlError("a subquery used as a value gave more than one row")
    return Term("literal", term.type, value=values[0] if values else None, whole=term.whole)


def _bind(binder: "Expressions", node: exp.Expr) -> tuple[Relation, dict[str, Term]]:
    around = replace(binder.scope.around, outer=binder.scope, captured={})
    return binder.context.bind_query(node, around), around.captured


def _columns(relation: Relation, count: int) -> list[Term]:
    if len(relation.fields) != count:
        raise SqlError(f"this subquery must give {f'{count} columns' if count > 1 else 'one column'}")
    return [each.term for each in relation.fields]
