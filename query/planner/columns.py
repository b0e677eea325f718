"""Drops the columns that nothing above uses, so that they are never read or shipped."""

from dataclasses import replace
from typing import TypeVar

from msgspec import structs

from query.plans import Aggregate, Apply, Combine, Plan, Project, Scan, Window, map_inputs, outputs, own_terms
from query.terms import columns_in

Value = TypeVar("Value")


def prune_columns(plan: Plan, wanted: set[str]) -> Plan:
    match plan:
        case Scan():
            described = _only(plan.described, wanted)
            return structs.replace(plan, stored=_at_least_one(plan.stored, wanted, described), described=described)
        case Project():
            plan = replace(plan, terms=_at_least_one(plan.terms, wanted))
            wanted = set()
        case Aggregate():
            plan = replace(plan, aggregates=_at_least_one(plan.aggregates, wanted, plan.keys))
            wanted = set()
        case Window():
            plan = replace(plan, terms=_only(plan.terms, wanted))
        case Apply():
            wanted = wanted | {*plan.outer, plan.column}
        case Combine():
            columns = outputs(plan)
            wanted = (wanted.intersection(columns) or {columns[0]}) if plan.kind == "union" else set(columns)
    wanted = wanted | columns_in(own_terms(plan))
    return map_inputs(plan, lambda side: prune_columns(side, wanted))


def _only(columns: dict[str, Value], wanted: set[str]) -> dict[str, Value]:
    return {column: value for column, value in columns.items() if column in wanted}


def _at_least_one(columns: dict[str, Value], wanted: set[str], others: object = None) -> dict[str, Value]:
    """Rows need a column to be counted."""
    return _only(columns, wanted) or ({} if others else dict([next(iter(columns.items()))]))
