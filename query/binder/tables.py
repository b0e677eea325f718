"""Finds in the ledger the tables behind a name or a namespace path, and lines up their columns."""

import re
from dataclasses import dataclass

from sqlglot import exp

from query.binder.scope import Context, Field, identifier
from query.errors import SqlError, nearest
from query.plans import PATH, Scan, Source, described_type
from query.terms import NULL, STORED, Term
from storage import names
from storage.errors import HeadraceError
from storage.ledger import namespace
from storage.ledger.catalog import Catalog
from storage.ledger.namespace import Leaf
from storage.ledger.tables import Column, Table
from storage.types import SYSTEM_COLUMNS, ColumnType

_KEEPS_THE_NAME = (ColumnType.NUMBER, ColumnType.BIGINT, ColumnType.TIME, ColumnType.BOOL, ColumnType.TEXT, None)
_EXTEND = re.compile(
    r"(?P<item>@(?:ip|port|dbms_name|table_name)|\+[\w-]+)(?:\.(?:str|int))?(?:\s+as\s+(?P<name>\w+))?"
)


@dataclass(frozen=True)
class Located:
    """`scans` have the same columns. A scan with a condition has the names that its condition may use."""

    scans: list[tuple[Scan, str | None, list[Field]]]
    fields: list[Field]


@dataclass
class _Merged:
    """One column of several tables."""

    name: str
    type: ColumnType | None
    whole: bool = True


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
        tables = {leaf: _table(catalog, leaf) for leaf in leaves}
        return _line_up(tables, by_path, context.request.extend if is_main else (), context)


def _match(catalog: Catalog, path: str) -> list[Leaf]:
    try:
        leaves = namespace.match(catalog, path)
    except HeadraceError as error:
        raise SqlError(str(error)) from None
    if not leaves and set(path) & set("/+#"):
        raise SqlError(f'no data is under the path "{path}"{nearest(path, catalog.namespaces)}', unknown="table")
    return leaves


def _table(catalog: Catalog, leaf: Leaf) -> Table:
    tables = catalog.tables.get(leaf.dbms, {})
    if table := tables.get(leaf.table):
        return table
    others = [f"{dbms}.{name}" for dbms, named in catalog.tables.items() for name in named]
    elsewhere = [name for name in others if name.endswith(f".{leaf.table}")]
    suggestion = nearest(leaf.table, elsewhere or tables or others)
    raise SqlError(f'there is no table "{leaf.table}" in the database "{leaf.dbms}"{suggestion}', unknown="table")


def _line_up(tables: dict[Leaf, Table], by_path: bool, extend: tuple[str, ...], context: Context) -> Located:
    shared = {(table, leaf.namespace_column) for leaf, table in tables.items() if leaf.only_namespace is not None}
    own = {
        table: [column for column in table.columns.values() if (table, column.name) not in shared]
        for table in set(tables.values())
    }
    merged = _merge([column for table in dict.fromkeys(tables.values()) for column in own[table]], by_path)

    fields, stored, described = [], {}, {}
    for name, item in [*map(_extension, extend), *[(PATH, PATH)] * by_path]:
        described[column_id := context.new_id(name)] = item
        fields.append(Field(name, Term("column", described_type(item), value=column_id), leading=item != PATH))
    terms: dict[str, Term] = {}
    for each in merged.values():
        if each.name not in terms:
            terms[each.name] = NULL
            if each.type is not None:
                stored[column_id := context.new_id(each.name)] = (each.name, each.type)
                whole = each.whole and each.type == ColumnType.NUMBER
                terms[each.name] = Term("column", STORED[each.type], value=column_id, whole=whole)
            fields.append(Field(each.name, terms[each.name]))

    together: dict[tuple[Table, bool], Source] = {}
    scans: list[tuple[Scan, str | None, list[Field]]] = []
    for leaf, table in tables.items():
        is_shared = leaf.only_namespace is not None
        if leaf.where or (table, is_shared) not in together:
            shown = {column.name: merged[_family(column), column.type].name for column in own[table]}
            renamed = _renamed(own[table], shown, terms) | ({PATH: leaf.namespace_column} if is_shared else {})
            source = Source(leaf.dbms, leaf.table, tuple(table.holders), renamed, leaf.namespace or None, {})
            if leaf.where:
                names_here = {name: name for name in SYSTEM_COLUMNS} | shown
                visible = [Field(name, terms[as_shown]) for name, as_shown in names_here.items()]
                scans.append((Scan([source], stored, described), leaf.where, visible))
                continue
            together[table, is_shared] = source
        if leaf.only_namespace is not None:
            together[table, True].paths[leaf.only_namespace] = leaf.namespace
    if together:
        scans.append((Scan(list(together.values()), stored, described), None, []))
    return Located(scans, fields)


def _renamed(columns: list[Column], shown: dict[str, str], terms: dict[str, Term]) -> dict[str, str | None]:
    """For one table: where each of the query's columns is stored, if not under the same name."""
    moved = {shown[column.name]: column.name for column in columns if column.type and shown[column.name] != column.name}
    vacated = [column.name for column in columns if not column.type or shown[column.name] != column.name]
    return {name: None for name in vacated if terms.get(name, NULL) != NULL} | moved


def _family(column: Column) -> str:
    return column.sibling_of or column.name


def _merge(columns: list[Column], by_path: bool) -> dict[tuple[str, ColumnType | None], _Merged]:
    """By family and type. Where tables disagree on a type, the number keeps the name and the rest become siblings."""
    merged: dict[tuple[str, ColumnType | None], _Merged] = {}
    own_types: dict[str, set[ColumnType | None]] = {}  # The types that each name itself has, siblings aside.
    for column in columns:
        family = _family(column)
        if (each := merged.get((family, column.type))) is None:
            each = merged[family, column.type] = _Merged(names.fit(family, f"_{column.type}"), column.type)
        each.whole &= column.whole
        if column.sibling_of:
            each.name = column.name
        else:
            own_types.setdefault(family, set()).add(column.type)

    for family, kind in merged:
        if len(own_types.get(family, set()) - {None}) > 1:  # In a dispute, a sibling's type can win too.
            own_types[family].add(kind)
    owners = {family: min(types, key=_KEEPS_THE_NAME.index) for family, types in own_types.items()}
    taken = {*SYSTEM_COLUMNS, *owners, *[PATH] * by_path}
    for (family, kind), each in merged.items():
        if kind == owners.get(family) and not (by_path and family == PATH):
            each.name = family
        elif kind is not None or owners[family] is None:
            each.name = names.first_free(family if kind == owners.get(family) else each.name, taken.__contains__)
            taken.add(each.name)
    system = {(name, kind): _Merged(name, kind) for name, kind in SYSTEM_COLUMNS.items()}
    return system | {(family, kind): merged[family, kind or owners[family]] for family, kind in merged}


def _extension(text: str) -> tuple[str, str]:
    """The column's name, and what it holds."""
    if not (found := _EXTEND.fullmatch(text.strip().lower())):
        raise SqlError(f"extend takes @ip, @port, @dbms_name, @table_name and +variable, not {text!r}")
    return found["name"] or found["item"][1:], found["item"]
