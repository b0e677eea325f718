"""Decides what operators do: filters, expressions, partial aggregates and the first rows of an order."""

from dataclasses import replace

from msgspec import structs

from query.execution.aggregates import is_splittable
from query.plans import Aggregate, Filter, Fragment, Gather, Limit, Plan, Project, Scan, Sort, map_inputs
from query.terms import Term, all_of, columns_in, conjuncts


def split(plan: Plan) -> Plan:
    plan = map_inputs(plan, split)
    match plan:
        case Scan():
            columns = {column: Term("column", kind, value=column) for column, kind in plan.types().items()}
            return Gather(Fragment(plan, columns))
        case Filter(input=Gather(fragment)):
            where = all_of([*conjuncts(fragment.where), *conjuncts(plan.condition.substitute(fragment.outputs))])
            return Gather(structs.replace(fragment, where=where))
        case Project(input=Gather(fragment)):
            return Gather(structs.replace(fragment, outputs=_within(fragment, plan.terms)))
        case Aggregate(input=Gather(fragment)):
            return _split_aggregate(plan, fragment)
        case Limit(input=Gather(fragment), count=int(count)):
            return replace(plan, input=Gather(structs.replace(fragment, limit=count + plan.offset)))
        case Limit(input=Sort(Gather(fragment), keys), count=int(count)):
            first = structs.replace(fragment, order=keys, limit=count + plan.offset)
            return replace(plan, input=Sort(Gather(first), keys))
    return plan


def _split_aggregate(plan: Aggregate, fragment: Fragment) -> Plan:
    if not all(map(is_splittable, plan.aggregates.values())):
        used = columns_in([*plan.keys.values(), *plan.aggregates.values()]) or set(fragment.outputs)
        shipped = {column: term for column, term in fragment.outputs.items() if column in used}
        return replace(plan, input=Gather(structs.replace(fragment, outputs=shipped)))
    # An aggregate of distinct values cannot be merged. Its argument becomes one more key of the partial groups.
    distinct = {column: term for column, term in plan.aggregates.items() if term.value is not None}
    ids = {term.args[0]: column for column, term in distinct.items()}
    keys = plan.keys | {column: argument for argument, column in ids.items()}
    partial = {column: term for column, term in plan.aggregates.items() if column not in distinct}
    groups = structs.replace(fragment, outputs=_within(fragment, keys), aggregates=_within(fragment, partial))
    finished = {
        column: structs.replace(term, args=(term.args[0].stored_as(ids[term.args[0]]),))
        for column, term in distinct.items()
    }
    final_keys = {column: term.stored_as(column) for column, term in plan.keys.items()}
    return Aggregate(Gather(groups), final_keys, plan.aggregates | finished, merging=True)


def _within(fragment: Fragment, terms: dict[str, Term]) -> dict[str, Term]:
    return {column: term.substitute(fragment.outputs) for column, term in terms.items()}
