"""A plan as lines of text."""

from collections.abc import Callable, Iterable, Iterator

from query import plans
from query.plans import Fragment, Gather, Plan, inputs
from query.terms import TIMES, TRUE, SortKey, Term, Type, name_of
from storage.clock import to_iso

_MOST_TABLES = 10


def explain(plan: Plan, on_operators: Callable[[Fragment], Iterable[str]]) -> Iterator[str]:
    if isinstance(plan, Gather):
        yield "gather from operators"
        below = [*_fragment(plan.fragment), *on_operators(plan.fragment)]
    else:
        yield _step(plan)
        below = [line for side in inputs(plan) for line in explain(side, on_operators)]
    yield from (f"  {line}" for line in below)


def _step(plan: Plan) -> str:
    match plan:
        case plans.Filter():
            return f"filter: {_term(plan.condition)}"
        case plans.Project():
            return f"output: {', '.join(map(name_of, plan.terms))}"
        case plans.Aggregate():
            return _groups("merge partial groups" if plan.merging else "group", plan.keys, plan.aggregates)
        case plans.Window():
            return f"window: {_terms(term.args[0] for term in plan.terms.values())}"
        case plans.Sort():
            return f"sort: {_keys(plan.keys)}"
        case plans.Limit():
            return f"limit: {'all' if plan.count is None else plan.count} after {plan.offset}"
        case plans.Join():
            return f"{plan.kind} join: {_term(plan.condition)}"
        case plans.Combine():
            return f"{plan.kind} all"
        case plans.Apply():
            return f"subquery for each: {', '.join(map(name_of, plan.outer))}"
    return type(plan).__name__.lower()


def _fragment(fragment: Fragment) -> Iterator[str]:
    tables = [f"{source.dbms}.{source.table}" for source in fragment.scan.sources]
    more = f" and {len(tables) - _MOST_TABLES} more" * (len(tables) > _MOST_TABLES)
    yield f"scan: {', '.join(tables[:_MOST_TABLES])}{more}"
    yield f"columns: {', '.join(map(name_of, fragment.scan.types()))}"
    if fragment.where != TRUE:
        yield f"filter: {_term(fragment.where)}"
    if fragment.aggregates is not None:
        yield _groups("partial groups", fragment.outputs, fragment.aggregates)
    if fragment.limit is not None:
        yield f"first {fragment.limit} rows" + f" by {_keys(fragment.order)}" * bool(fragment.order)


def _groups(title: str, keys: dict[str, Term], aggregates: dict[str, Term]) -> str:
    return f"{title}{f' by {_terms(keys.values())}' * bool(keys)}: {_terms(aggregates.values()) or 'distinct'}"


def _keys(keys: list[SortKey]) -> str:
    return ", ".join(_term(key.term) + " desc" * key.descending for key in keys)


def _terms(terms: Iterable[Term]) -> str:
    return ", ".join(map(_term, terms))


def _term(term: Term) -> str:
    if term.is_column:
        return name_of(term.value)
    if term.is_literal:
        is_shown_as_time = term.type in TIMES and term.value is not None and 0 <= term.value < 2**57
        text = "null" if term.value is None else repr(to_iso(term.value) if is_shown_as_time else term.value)
        return text.lower() if term.type == Type.BOOL else text
    if term.op == "in":
        return f"{_term(term.args[0])} in ({len(term.value)} values)"
    if len(term.args) > 1 and (term.op in ("and", "or") or not term.op[0].isalpha()):
        return f"({f' {term.op} '.join(map(_term, term.args))})"
    return f"{term.op}({_terms(term.args)})"
