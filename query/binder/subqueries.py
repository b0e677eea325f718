"""Subqueries in expressions. One that uses no outer column runs at once and becomes a constant."""

from dataclasses import replace
from typing import TYPE_CHECKING

from sqlglot import exp

from query.binder import typed
from query.binder.aggregates import is_aggregate
from query.binder.decorrelate import for_each_outer_row
from query.binder.scope import Relation
from query.errors import SqlError
from query.plans import Aggregate, Apply, Domain, Limit, Plan, Project
from query.terms import NULL, ONE, TRUE, ZERO, Term, Type, column_terms, literal

if TYPE_CHECKING:
    from query.binder.expressions import Expressions

_OPPOSITE = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def scalar(binder: "Expressions", node: exp.Expr) -> Term:
    relation, outer = _bind(binder, node)
    return _single(binder, relation.plan, _only_column(relation), outer)


def exists(binder: "Expressions", node: exp.Expr) -> Term:
    relation, outer = _bind(binder, node)
    plan = relation.plan if outer else Limit(relation.plan, 1)
    return _over_rows(binder, plan, [Term("count", Type.INT, (ONE,))], outer)


def membership(binder: "Expressions", value: Term, node: exp.Expr) -> Term:
    return _any(binder, "=", value, node)


def quantified(binder: "Expressions", comparison: str, value: Term, node: exp.Expr) -> Term:
    if comparison not in _OPPOSITE or not isinstance(node.this, exp.Query):
        raise SqlError("ANY and ALL take a comparison and a subquery")
    if isinstance(node, exp.Any):
        return _any(binder, comparison, value, node.this)
    return typed.negate(_any(binder, _OPPOSITE[comparison], value, node.this))


def _any(binder: "Expressions", comparison: str, value: Term, node: exp.Expr) -> Term:
    relation, outer = _bind(binder, node)
    value, column = typed.unify([value, _only_column(relation)], "this comparison")
    if comparison == "=" and not outer:
        distinct = Aggregate(relation.plan, {binder.context.new_id("value"): column}, {})
        return typed.among(value, binder.context.run(distinct).to_series().to_physical().to_list())
    if any(part.op == "over" or is_aggregate(part) for part in value.walk()):
        raise SqlError("comparing an aggregate with ANY, ALL or a correlated IN is not supported")
    matches = typed.compare(comparison, value, column)
    counts = [Term("count", Type.INT, (typed.case([(when, ONE)]),)) for when in (matches, typed.is_null(matches))]
    return _over_rows(binder, relation.plan, counts, outer | column_terms([value]))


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


def _only_column(relation: Relation) -> Term:
    if len(relation.fields) != 1:
        raise SqlError("this subquery must give one column")
    return relation.fields[0].term
