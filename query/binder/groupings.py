"""GROUP BY ROLLUP and CUBE: one grouping for each set of keys, and the union of them."""

from collections.abc import Callable
from itertools import chain, combinations, product

from sqlglot import exp

from query.binder import rows
from query.errors import SqlError
from query.parser import position
from query.plans import Aggregate, Plan, Project, union_all
from query.terms import Term, literal

MOST_SETS = 64


def grouping_sets(items: list[exp.Expr], bind: Callable[[exp.Expr], Term]) -> list[list[Term]]:
    """The first set has every key."""
    sets: list[list[Term]] = [[]]
    for item in items:
        name = item.name.lower() if isinstance(item, exp.Anonymous) else ""
        parts = item.expressions if name in ("rollup", "cube") else [item]
        keys = [[bind(member) for member in rows.members(part)] for part in parts]
        if len(sets) * {"rollup": len(keys) + 1, "cube": 2 ** len(keys)}.get(name, 1) > MOST_SETS:
            raise SqlError(f"ROLLUP and CUBE can make at most {MOST_SETS} groupings", position(item))
        sizes = range(len(keys), -1, -1)
        if name == "cube":
            chosen = [list(each) for size in sizes for each in combinations(keys, size)]
        else:
            chosen = [keys[:size] for size in sizes] if name == "rollup" else [keys]
        sets = [[*before, *chain(*added)] for before, added in product(sets, chosen)]
    return sets


def for_each_set(whole: Aggregate, left_out: list[set[Term]]) -> Plan:
    """`whole` groups by every key. In each other grouping, the keys that it leaves out are NULL."""
    if len(left_out) == 1:
        return whole
    plans: list[Plan] = []
    for absent in left_out:
        kept = {column: key for column, key in whole.keys.items() if key not in absent}
        terms = {column: term.stored_as(column) for column, term in (whole.keys | whole.aggregates).items()}
        terms |= {column: literal(None, key.type) for column, key in whole.keys.items() if key in absent}
        plans.append(Project(Aggregate(whole.input, kept, whole.aggregates), terms))
    return union_all(plans)
