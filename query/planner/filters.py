"""Moves each condition down to the scan that it is about, or as near to it as keeps the meaning."""

from collections.abc import Callable
from dataclasses import replace

from query.plans import Aggregate, Apply, Combine, Filter, Join, Plan, Project, Sort, map_inputs, outputs
from query.terms import Term, all_of, columns_in, conjuncts


def push_filters(plan: Plan, conditions: tuple[Term, ...] = ()) -> Plan:
    match plan:
        case Filter():
            return push_filters(plan.input, (*conjuncts(plan.condition), *conditions))
        case Project():
            return replace(plan, input=push_filters(plan.input, tuple(c.substitute(plan.terms) for c in conditions)))
        case Sort() | Combine():
            return map_inputs(plan, lambda side: push_filters(side, conditions))
        case Aggregate() if plan.keys:
            below, above = _split(conditions, lambda used: used <= plan.keys.keys())
            pushed = push_filters(plan.input, tuple(condition.substitute(plan.keys) for condition in below))
            return _filtered(replace(plan, input=pushed), above)
        case Apply():
            below, above = _split(conditions, lambda used: plan.column not in used)
            return _filtered(replace(plan, left=push_filters(plan.left, below), right=push_filters(plan.right)), above)
        case Join():
            return _through_join(plan, conditions)
    return _filtered(map_inputs(plan, push_filters), conditions)


def _through_join(plan: Join, conditions: tuple[Term, ...]) -> Plan:
    """WHERE can move into a side whose rows all stay, and ON into a side whose unmatched rows go."""
    on = tuple(conjuncts(plan.condition))
    if plan.kind == "inner":
        on, conditions = (*on, *conditions), ()
    sides = []
    for side, name in ((plan.left, "left"), (plan.right, "right")):
        own, moved = set(outputs(side)).issuperset, tuple[Term, ...]()
        if plan.kind == name:
            moved, conditions = _split(conditions, own)
        elif plan.kind != "full":
            moved, on = _split(on, own)
        sides.append(push_filters(side, moved))
    return _filtered(Join(sides[0], sides[1], plan.kind, all_of(list(on))), conditions)


def _split(
    conditions: tuple[Term, ...], moves: Callable[[set[str]], bool]
) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
    moved = tuple(condition for condition in conditions if moves(columns_in([condition])))
    return moved, tuple(condition for condition in conditions if condition not in moved)


def _filtered(plan: Plan, conditions: tuple[Term, ...]) -> Plan:
    return Filter(plan, all_of(list(conditions))) if conditions else plan
