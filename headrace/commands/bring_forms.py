"""`bring` with its modifiers, as `blockchain get` and `from` use it: from a list of JSON objects to a reply."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from headrace.commands.reply import Reply, json_reply, text_reply, text_table
from headrace.commands.variables import check_size
from headrace.commands.words import one_of
from storage.errors import LimitError
from storage.expressions.bring import Bring, parse_bring
from storage.expressions.conditions import NUMBER
from storage.expressions.errors import ExpressionError
from storage.expressions.paths import as_text
from storage.ledger.catalog import Catalog, Policy
from storage.terminal import many_lines

MAX_ITEMS = 64
LEDGER_MODIFIERS = ("children", "extend", "parents", "paths")
MODIFIERS = (
    *("first", "last", "recent", "unique", "sort", "min", "max", "count"),
    *("json", "null", "list", "table", "ip_port"),
    *LEDGER_MODIFIERS,
)

_HEAD = re.compile(r"bring((?:\.\w*(?:\([^()]*\))?)*)", re.IGNORECASE)
_MODIFIER = re.compile(r"\.(\w*)(?:\(([^()]*)\))?")

Document = dict[str, Any]


@dataclass(frozen=True, slots=True)
class BringForm:
    modifiers: frozenset[str] = frozenset()
    items: Bring | None = None
    sort_by: tuple[int, ...] = ()  # Positions among the paths.


def parse_form(text: str) -> BringForm:
    if not text:
        return BringForm()
    if not (head := _HEAD.match(text)):
        raise ExpressionError("bring", text.split()[0])
    modifiers = {name.lower(): argument for name, argument in _MODIFIER.findall(head[1])}
    for name in modifiers.keys() - MODIFIERS:
        raise ExpressionError(f"a form of bring ({one_of(MODIFIERS, name)})", name)
    rest = text[head.end() :].strip()
    items = parse_bring(f"bring {rest}") if rest or not modifiers else None
    if items and len(items.items) > MAX_ITEMS:
        raise LimitError(f"a bring may have at most {MAX_ITEMS} items")
    count = len(items.paths) if items else 0
    if not count and (needy := modifiers.keys() & {"table", "min", "max"}):
        raise ExpressionError(f"a [key] after bring.{needy.pop()}", rest or None)
    positions = modifiers.get("sort", "").replace(",", " ").split()
    for position in set(positions) - set(map(str, range(count))):
        raise ExpressionError(f"the position of one of the {count} keys, counted from 0", position)
    return BringForm(frozenset(modifiers), items, tuple(map(int, positions)) or tuple(range(count)))


def related(catalog: Catalog, policies: list[Policy], form: BringForm) -> list[Document]:
    """Apply the modifiers that need the ledger."""
    if "children" in form.modifiers:
        policies = [child for policy in policies for child in catalog.children(policy.body["id"])]
    documents = [{policy.type: policy.body} for policy in policies]
    if "extend" in form.modifiers:
        for policy, document in zip(policies, documents, strict=True):
            if target := catalog.policies.get(policy.body.get("object_id", "")):
                document.setdefault(target.type, target.body)
    if form.modifiers & {"parents", "paths"}:
        places: dict[str, list[Policy]] = {}
        for uns in catalog.of_type("uns"):
            places.setdefault(uns.body.get("object_id", ""), []).append(uns)
        for policy, document in zip(policies, documents, strict=True):
            ids = [uns.body["id"] for uns in places.get(policy.body["id"], [policy] * (policy.type == "uns"))]
            added = {"parents": ids, "paths": {id: _path(catalog, id) for id in ids}}
            document[policy.type] = policy.body | {key: added[key] for key in added if key in form.modifiers}
    return documents


def _path(catalog: Catalog, id: str) -> list[Document]:
    path: list[Document] = []
    while policy := catalog.policies.get(id):
        path.append({policy.type: policy.body})
        id = policy.body.get("parent", "")
    return path[::-1]


def present(documents: Sequence[object], form: BringForm) -> Reply:
    modifiers = form.modifiers
    if documents and modifiers & {"first", "last", "recent"}:
        by_date = sorted(documents, key=lambda document: as_text(_body(document).get("date")))
        documents = by_date[:1] if "first" in modifiers else by_date[-1:]
    if form.items:
        reply = _items(documents, form, form.items)
    elif "count" in modifiers:
        reply = json_reply([{"count": len(documents)}]) if "json" in modifiers else text_reply(str(len(documents)))
    elif "ip_port" in modifiers and documents:
        addresses = dict.fromkeys(filter(None, map(_address, documents)))
        reply = json_reply(list(addresses)) if "list" in modifiers else text_reply(many_lines(",".join(addresses)))
    else:
        reply = json_reply(sorted(documents, key=as_text) if "sort" in modifiers else documents)
    reply.found = reply.found and (bool(documents) or "count" in modifiers)
    return reply


def _items(documents: Sequence[object], form: BringForm, items: Bring) -> Reply:
    modifiers, paths = form.modifiers, items.paths
    rows = [(document, [path.read(document) for path in paths]) for document in map(searchable, documents)]
    if "null" not in modifiers and paths:
        rows = [row for row in rows if any(value is not None for value in row[1])]
    if "unique" in modifiers:
        rows = list({as_text(row[1]): row for row in rows}.values())
    if modifiers & {"sort", "min", "max"}:
        rows.sort(key=lambda row: [_order(row[1][position]) for position in form.sort_by])
        rows = rows[:1] if "min" in modifiers else rows[-1:] if "max" in modifiers else rows
    labels = [path.label for path in paths]
    if "count" in modifiers:
        return json_reply([{"count": len(rows)}])
    if not rows:
        reply = json_reply([])
        reply.found = False
        return reply
    if "table" in modifiers:
        return text_reply(text_table([label.capitalize() for label in labels], [values for _, values in rows]))
    if "json" in modifiers:
        return json_reply([_entry(labels, values, "null" in modifiers) for _, values in rows])
    literals = (items.separator or "", *(item for item in items.items if isinstance(item, str)))
    check_size(len(rows) * sum(map(len, literals)), "a bring's literal text")
    results = [items.evaluate(document) for document, _ in rows]
    if "list" in modifiers:
        return json_reply(results)
    if items.list_path is not None:
        results = [entry for result in results for entry in (result if isinstance(result, list) else [result])]
    return text_reply(many_lines((items.separator or "").join(map(as_text, results))))


def searchable(document: object) -> object:
    """A policy on which both `[uns][name]` and `[name]` work. Its type stays the first key, which `[*]` stands for."""
    body = _body(document)
    return {**document, **body, **document} if isinstance(document, dict) and body else document


def _entry(labels: list[str], values: list[object], fill: bool) -> Document:
    pairs = zip(labels, values, strict=True)
    return {label: "" if value is None else value for label, value in pairs if fill or value is not None}


def _body(document: object) -> Document:
    body = next(iter(document.values()), None) if isinstance(document, dict) else None
    return body if isinstance(body, dict) else {}


def _address(document: object) -> str:
    body = _body(document)
    return f"{body['ip']}:{body['port']}" if "ip" in body and "port" in body else ""


def _order(value: object) -> tuple[bool, float, str]:
    """Numbers by size, and then text."""
    text = as_text(value)
    return (False, float(text), "") if NUMBER.fullmatch(text) else (True, 0, text)
