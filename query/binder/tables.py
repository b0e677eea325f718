"""Finds in the ledger the tables behind a name or a namespace path."""

import re
from collections.abc import Container
from dataclasses import dataclass

from sqlglot import exp

from query.binder.scope import Context, Field, identifier
from query.binder.siblings import Merged, merge_columns
from query.errors import SqlError, Subject, nearest
from query.plans import PATH, Scan, Source, described_type
from query.terms import NULL, STORED, Term
from storage.errors import HeadraceError
from storage.ledger import namespace
from storage.ledger.catalog import Catalog
from storage.ledger.namespace import Leaf
from storage.ledger.tables import Table
from storage.types import SYSTEM_COLUMNS

_EXTEND = re.compile(
    r"(?P<item>@(?:ip|port|dbms_name|table_name)|\+[\w-]+)(?:\.(?:str|int))?(?:\s+as\s+(?P<name>\w+))?"
)


@dataclass(frozen=True)
class Located:
    """`scans` have the same columns. A scan with a condition has the names that its condition may use."""

    scans: list[tuple[Scan, str | None, list[Field]]]
    fields: list[Field]


def locate(node: exp.Table, context: Context) -> Located:
    name, dbms = identifier(node.this), identifier(node.args.get("db"))
    is_main = node is context.main_table
    with context.ledger.view() as catalog:
        is_table = name in catalog.tables.get(dbms or context.request.dbms, {})
        leaves = _match(catalog, name) if node.this.quoted and not dbms and not is_table else []
        by_path = bool(leaves)
        if not by_path:
            leaves = [Leaf("", dbms or context.request.dbms, name)]
        for included in context.request.include if is_main else ():
            other_dbms, _, other = included.strip().lower().rpartition(".")
            leaves.append(Leaf("", other_dbms or context.request.dbms, other))
        tables = {leaf: _table(catalog, leaf, context.databases) for leaf in leaves}
        return _line_up(tables, by_path, context.request.extend if is_main else (), context)


def _match(catalog: Catalog, path: str) -> list[Leaf]:
    try:
        leaves = namespace.match(catalog, path)
    except HeadraceError as error:
        raise SqlError(str(error)) from None
    if not leaves and set(path) & set("/+#"):
        raise SqlError(f'no data is under the path "{path}"{nearest(path, catalog.namespaces)}', unknown="table")
    return leaves


def _table(catalog: Catalog, leaf: Leaf, connected: Container[str]) -> Table:
    tables = catalog.tables.get(leaf.dbms, {})
    if table := tables.get(leaf.table):
        return table
    others = [f"{dbms}.{name}" for dbms, named in catalog.tables.items() for name in named]
    elsewhere = [name for name in others if name.endswith(f".{leaf.table}")]
    suggestion = nearest(leaf.table, elsewhere or tables or others)
    unknown: Subject = "table" if tables or leaf.dbms in connected else "dbms"
    raise SqlError(f'there is no table "{leaf.table}" in the database "{leaf.dbms}"{suggestion}', unknown=unknown)


def _line_up(tables: dict[Leaf, Table], by_path: bool, extend: tuple[str, ...], context: Context) -> Located:
    hidden = {(table, leaf.namespace_column) for leaf, table in tables.items() if leaf.only_namespace is not None}
    merged, places = merge_columns(list(dict.fromkeys(tables.values())), hidden, reserved=[PATH] * by_path)

    fields, stored, described = [], {}, {}
    for name, item in [*map(_extension, extend), *[(PATH, PATH)] * by_path]:
        described[column_id := context.new_id(name)] = item
        fields.append(Field(name, Term("column", described_type(item), value=column_id), leading=item != PATH))
    terms: dict[str, Term] = {}
    for each in merged:
        terms[each.name] = NULL
        if each.type is not None:
            stored[column_id := context.new_id(each.name)] = (each.name, each.type)
            terms[each.name] = Term("column", STORED[each.type], value=column_id, whole=each.whole)
        fields.append(Field(each.name, terms[each.name]))

    together: dict[tuple[Table, bool], Source] = {}
    scans: list[tuple[Scan, str | None, list[Field]]] = []
    for leaf, table in tables.items():
        is_shared = leaf.only_namespace is not None
        if leaf.where or (table, is_shared) not in together:
            renamed = _renamed(table, places[table], terms) | ({PATH: leaf.namespace_column} if is_shared else {})
            source = Source(leaf.dbms, leaf.table, tuple(table.holders), renamed, leaf.namespace or None, {})
            if leaf.where:
                if leaf.only_namespace is not None:
                    source.paths[leaf.only_namespace] = leaf.namespace
                visible = [Field(name, terms[name]) for name in SYSTEM_COLUMNS]
                visible += [Field(name, terms[place.name]) for name, place in places[table].items()]
                scans.append((Scan([source], stored, described), leaf.where, visible))
                continue
            together[table, is_shared] = source
        if leaf.only_namespace is not None:
            together[table, True].paths[leaf.only_namespace] = leaf.namespace
    if together:
        scans.append((Scan(list(together.values()), stored, described), None, []))
    return Located(scans, fields)


def _renamed(table: Table, places: dict[str, Merged], terms: dict[str, Term]) -> dict[str, str | None]:
    """For one table: where each of the query's columns is stored, if not under the same name."""
    moved = {place.name: name for name, place in places.items() if place.name != name and table.columns[name].type}
    vacated = [name for name, place in places.items() if place.name != name or not table.columns[name].type]
    return {name: None for name in vacated if terms.get(name, NULL) != NULL} | moved


def _extension(text: str) -> tuple[str, str]:
    """The column's name, and what it holds."""
    if not (found := _EXTEND.fullmatch(text.strip().lower())):
        raise SqlError(f"extend takes @ip, @port, @dbms_name, @table_name and +variable, not {text!r}")
    return found["name"] or found["item"][1:], found["item"]
