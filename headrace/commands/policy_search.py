"""`blockchain get`: which policies it selects."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from headrace.commands.bring_forms import BringForm, parse_form, searchable
from headrace.commands.lines import QUOTED, Line
from headrace.commands.words import Cursor
from storage.expressions.conditions import Condition, Lookup, parse_condition, required_values
from storage.expressions.errors import ExpressionError
from storage.expressions.paths import PATH, Wildcard, as_text
from storage.ledger.catalog import Catalog, Policy
from storage.ledger.policies import all_policies

_BRING = re.compile(rf"{QUOTED}|{PATH}|=\s*bring\b|(?<!\S)(?P<bring>bring)(?![^\s.\[])", re.IGNORECASE)
_ROOT_TYPES = ("uns", "cluster")


@dataclass(frozen=True, slots=True)
class Search:
    types: tuple[str, ...] | None  # None is every type.
    roots: bool
    condition: Condition | None
    form: BringForm


def parse_search(text: str) -> Search:
    """`<type> | (<type>, ...) | * | root policies [include|exclude <type> ...]`, then `where ...`, then `bring ...`."""
    start = next((found.start() for found in _BRING.finditer(text) if found["bring"]), len(text))
    cursor = Cursor(Line(1, text[:start]))
    roots = cursor.take(re.compile(r"root\s+policies\b", re.IGNORECASE)) is not None
    types: tuple[str, ...] | None = _ROOT_TYPES if roots else _types(cursor)
    while roots and (keyword := cursor.peek()) in ("include", "exclude"):
        cursor.accept(keyword)
        named = _types(cursor) or _ROOT_TYPES
        while not cursor.done and cursor.peek() not in ("where", "include", "exclude"):
            named += _types(cursor) or ()
        types = named if keyword == "include" else tuple(type for type in types or () if type not in named)
    condition = parse_condition(cursor.rest().text, bare_keys=True) if cursor.accept("where") else None
    if not cursor.done:
        raise ExpressionError("where or bring", cursor.rest().text.split()[0])
    return Search(types, roots, condition, parse_form(text[start:]))


def _types(cursor: Cursor) -> tuple[str, ...] | None:
    if cursor.done or cursor.peek() == "where":
        raise ExpressionError("a policy type, (a list of types), * or root policies", cursor.peek() or None)
    types = tuple(dict.fromkeys(cursor.group().text.strip("()").replace(",", " ").split()))
    return None if "*" in types else types


def select(catalog: Catalog, search: Search, lookup: Lookup) -> list[Policy]:
    types = search.types
    if types is not None:
        # Types are free text, and are matched as typed if there are any such policies.
        types = tuple(type if type == type.lower() or catalog.of_type(type) else type.lower() for type in types)
    found = _indexed(catalog, search.condition, lookup) if search.condition else None
    if found is None:
        found = all_policies(catalog, types)
    return [
        policy
        for policy in found
        if (types is None or policy.type in types)
        and not (search.roots and policy.body.get("parent"))
        and (search.condition is None or search.condition.holds(searchable({policy.type: policy.body}), lookup))
    ]


def _indexed(catalog: Catalog, condition: Condition, lookup: Lookup) -> Iterable[Policy] | None:
    """The few policies that can match, if the condition fixes an id or a parent."""
    for path, value in required_values(condition, lookup):
        key, text = path.steps[-1], as_text(value)
        if path.cut or path.steps[:-1] not in ((), (Wildcard.ROOT,), ("uns",)) or text in ("", "null"):
            continue
        if key == "parent":
            return catalog.children(text)
        if key == "id" and text in catalog.policies:  # A table's policy is derived, and in no index.
            return [catalog.policies[text]]
    return None
