"""Rewrites a correlated subquery to give its rows for all outer rows at once, with the outer columns beside them."""

from dataclasses import replace

from msgspec import structs

from query.binder import typed
from query.binder.scope import Context
from query.binder.windows import row_number
from query.errors import SqlError
from query.plans import (
    Aggregate,
    Apply,
    Combine,
    Domain,
    Filter,
    Join,
    Limit,
    Plan,
    Project,
    Sort,
    Window,
    inputs,
    own_terms,
)
from query.terms import ZERO, SortKey, Term, Type, columns_in, literal


def for_each_outer_row(plan: Plan, outer: dict[str, Term], context: Context) -> Plan:
    domain = Domain(tuple(outer))

    def uses_outer(plan: Plan) -> bool:
        own = set(plan.outer) if isinstance(plan, Apply) else columns_in(own_terms(plan))
        return bool(own & outer.keys()) or any(map(uses_outer, inputs(plan)))

    def rewrite(plan: Plan) -> Plan:
        match plan:
            case Limit() if uses_outer(plan):
                return limited(plan)
            case _ if not uses_outer(plan):
                return Join(domain, plan)
            case Filter() | Sort():
                return replace(plan, input=rewrite(plan.input))
            case Project():
                return Project(rewrite(plan.input), plan.terms | outer)
            case Aggregate():
                return grouped(plan)
            case Window():
                return Window(rewrite(plan.input), {column: partitioned(term) for column, term in plan.terms.items()})
            case Combine():
                return Combine(rewrite(plan.left), rewrite(plan.right), plan.kind)
            case Apply():
                return replace(plan, left=rewrite(plan.left))
            case Join(kind="inner" | "left") if not uses_outer(plan.right):
                return replace(plan, left=rewrite(plan.left))
        raise SqlError("a subquery cannot use the outer query's columns on this side of a join")

    def grouped(plan: Aggregate) -> Plan:
        groups = Aggregate(rewrite(plan.input), plan.keys | outer, plan.aggregates)
        if plan.keys:
            return groups
        # With no GROUP BY there is a row even where nothing matched, and its counts are zero.
        theirs = {context.new_id("outer"): term for term in outer.values()}
        results = {column: term.stored_as(column) for column, term in plan.aggregates.items()}
        same = [
            Term("is not distinct from", Type.BOOL, (ours, ours.stored_as(other))) for other, ours in theirs.items()
        ]
        joined = Join(domain, Project(groups, results | theirs), "left", Term("and", Type.BOOL, tuple(same)))
        for column, term in plan.aggregates.items():
            if term.op == "count":
                results[column] = typed.choice("coalesce", [results[column], ZERO])
        return Project(joined, results | outer)

    def limited(plan: Limit) -> Plan:
        order: list[SortKey] = plan.input.keys if isinstance(plan.input, Sort) else []
        number = row_number(list(outer.values()), order)
        place = number.stored_as(context.new_id("row_number"))
        kept = [typed.compare(">", place, literal(plan.offset, Type.INT))]
        if plan.count is not None:
            kept.append(typed.compare("<=", place, literal(plan.offset + plan.count, Type.INT)))
        return Filter(Window(rewrite(plan.input), {place.value: number}), typed.logic("and", *kept))

    def partitioned(term: Term) -> Term:
        spec = structs.replace(term.value, partitions=term.value.partitions + len(outer))
        return structs.replace(term, args=(term.args[0], *outer.values(), *term.args[1:]), value=spec)

    return rewrite(plan)
