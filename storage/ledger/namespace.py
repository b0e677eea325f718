"""The Unified Namespace as a tree, and the tables behind its paths."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from storage import names, topics
from storage.errors import HeadraceError
from storage.ledger.catalog import Catalog, Policy
from storage.ledger.ledger import Ledger
from storage.ledger.policies import Insert, prepare
from storage.ledger.tables import NAMESPACE_KEY

_PLACE_KEYS = ("dbms", "table", "where")
_OWN_KEYS = {
    "id",
    "name",
    "namespace",
    "original",
    "parent",
    "object_id",
    "source_node",
    "date",
    "ledger",
    *_PLACE_KEYS,
}


class Leaf(NamedTuple):
    namespace: str
    dbms: str
    table: str
    only_namespace: str | None = None  # In a shared table: the value that this leaf's rows have...
    namespace_column: str = "namespace"  # ...in this column.
    where: str | None = None  # A hand-written policy's own SQL condition.


def leaves(catalog: Catalog, uns: Policy) -> list[Leaf]:
    """Where a level's rows are. There are several places if its mapping has changed, and none if it has no data."""
    namespace, object_id = uns.body["namespace"], uns.body.get("object_id", "")
    if level := catalog.level_of_object.get(object_id):
        places = [
            Leaf(namespace, table.dbms, table.name, level.namespace, table.by_key[NAMESPACE_KEY].name)
            if shared
            else Leaf(namespace, table.dbms, table.name)
            for table, shared in level.bindings
        ]
        # A generated `where` only repeats `only_namespace`, for AnyLog's clients. A link may hold a copy of it.
        generated = (f"{place.namespace_column} = '{place.only_namespace}'" for place in places)
        where = uns.body.get("where")
        return places if not where or where in generated else [_narrowed(place, where) for place in places]
    body = (catalog.policies[object_id].body if object_id else {}) | uns.body
    dbms, table, where = (body.get(key) for key in _PLACE_KEYS)
    if not isinstance(dbms, str) or not isinstance(table, str):
        return []
    return [_narrowed(Leaf(namespace, names.database_name(dbms), names.table_name(table)), where)]


def _narrowed(place: Leaf, where: object) -> Leaf:
    return place._replace(where=where) if isinstance(where, str) and where else place


def match(catalog: Catalog, pattern: str) -> list[Leaf]:
    """The data under a path with MQTT wildcards, each object once.

    The path is read as a namespace; if that finds no data, as the topic was spelled; and last, in any letter case and
    punctuation.
    """
    topics.check_filter(pattern)
    wanted = pattern.split("/")
    for policies in (_by_namespace(catalog, wanted), _by_topic(catalog, wanted), _by_likeness(catalog, wanted)):
        found: dict[tuple[object, ...], Leaf] = {}
        for uns in policies:
            for leaf in leaves(catalog, uns):
                found.setdefault(leaf[1:], leaf)
        if found:
            return list(found.values())
    return []


def _by_namespace(catalog: Catalog, wanted: list[str]) -> Iterator[Policy]:
    if "+" not in wanted and "#" not in wanted:
        if uns := catalog.namespaces.get("/".join(wanted)):
            yield uns
        return
    yield from (uns for path, uns in catalog.namespaces.items() if topics.levels_match(wanted, path.split("/")))


def _by_topic(catalog: Catalog, wanted: list[str]) -> Iterator[Policy]:
    for level in catalog.levels.values():
        if topics.levels_match(wanted, level.path):
            yield catalog.policies[level.uns_id]


def _by_likeness(catalog: Catalog, wanted: list[str]) -> Iterator[Policy]:
    alike = [level if level in ("+", "#") else names.level_name(level) for level in wanted]
    for path, uns in catalog.namespaces.items():
        if topics.levels_match(alike, [names.level_name(level) for level in path.split("/")]):
            yield uns


def tree(catalog: Catalog) -> list[dict[str, Any]]:
    """The roots, each with `name`, `namespace`, `original`, `id` and `children`.

    A level with data also has `dbms`, `table` and perhaps `where`; a hand-written one has its free keys in `metadata`.
    """
    nodes: dict[str, dict[str, Any]] = {}
    roots: list[dict[str, Any]] = []
    for uns in catalog.of_type("uns"):  # Parents come before their children.
        body = uns.body
        node = nodes[body["id"]] = {
            "name": body["name"],
            "namespace": body["namespace"],
            "original": body.get("original", body["name"]),
            "id": body["id"],
        }
        for described in (catalog.policies[body["object_id"]].body, body) if body.get("object_id") else (body,):
            for key in _PLACE_KEYS:
                if key in described:
                    node[key] = described[key]
        node["children"] = []
        if not _OWN_KEYS.issuperset(body):
            node["metadata"] = {key: value for key, value in body.items() if key not in _OWN_KEYS}
        parent = nodes.get(body.get("parent", ""))
        (parent["children"] if parent else roots).append(node)
    return roots


def link(ledger: Ledger, path: str, under: str, name: str | None = None) -> str:
    """Hang an existing path, with the levels now below it, under another too. Returns its new namespace.

    Levels of `under` that do not exist yet are made.
    """
    ledger.sync()
    with ledger.view() as catalog:
        source = catalog.namespaces.get(path) or next(_by_topic(catalog, path.split("/")), None)
        if source is None or "+" in path or "#" in path:
            raise HeadraceError(f"{path!r} is not a path in the namespace")
        if "" in (levels := under.split("/")) or "+" in under or "#" in under:
            raise HeadraceError(f"{under!r} is not a path: it has a wildcard or an empty level")
        if f"{under}/".startswith(source.body["namespace"] + "/"):
            raise HeadraceError(f"{path!r} cannot hang under itself: that is a cycle")
        inserts: list[Insert] = []

        def add(level: str, parent: dict[str, Any] | None, keys: dict[str, Any]) -> dict[str, Any]:
            namespace = f"{parent['namespace']}/{level}" if parent else level
            if present := catalog.namespaces.get(namespace):
                if any(present.body.get(key) != value for key, value in keys.items()):
                    raise HeadraceError(f"{namespace!r} already stands for something else: give the link a name")
                return present.body
            place = {"name": level, "namespace": namespace} | ({"parent": parent["id"]} if parent else {})
            inserts.append(Insert("uns", prepare({"uns": place | keys})["uns"]))
            return inserts[-1].body

        def copy(uns: Policy, level: str, parent: dict[str, Any] | None) -> dict[str, Any]:
            body = add(level, parent, {key: uns.body[key] for key in ("object_id", *_PLACE_KEYS) if key in uns.body})
            for child in catalog.children(uns.body["id"]):
                if child.type == "uns":
                    copy(child, child.body["namespace"].rpartition("/")[2], body)
            return body

        parent = catalog.namespaces[under].body if under in catalog.namespaces else None
        if parent is None:
            for level in levels:
                parent = add(level, parent, {})
        linked = copy(source, name or source.body["namespace"].rpartition("/")[2], parent)
    ledger.insert_all(inserts)
    return str(linked["namespace"])
