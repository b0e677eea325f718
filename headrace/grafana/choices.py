"""The lists that Grafana's editors, variables and ad hoc filters choose from."""

import re

from msgspec import Struct, field

from headrace.grafana import targets
from headrace.grafana.protocol import Payload, read
from headrace.grafana.statements import FUNCTIONS
from headrace.node import Node
from storage.config.databases import DEFAULT_DBMS
from storage.expressions.paths import as_text
from storage.ledger import namespace
from storage.ledger.tables import Table
from storage.names import quote
from storage.types import ColumnType

Choices = list[dict[str, str]]

_COLUMN_TYPES = {"value_column": (ColumnType.NUMBER, ColumnType.BIGINT), "time_column": (ColumnType.TIME,)}


class _Option(Struct):
    metric: str = ""
    name: str = ""


class _VariableQuery(Struct):
    target: str = ""


class _Variable(Struct):
    payload: _VariableQuery = field(default_factory=_VariableQuery)


class _TagKey(Struct):
    key: str


def metrics(node: Node, body: bytes, dbms: str | None) -> list[str]:
    return sorted(table.name if dbms else f"{table.dbms}.{table.name}" for table in _tables(node, dbms))


def payload_options(node: Node, body: bytes, dbms: str | None) -> Choices:
    option = read(body, _Option)
    names = list(FUNCTIONS) if option.name == "functions" else []
    if option.name in _COLUMN_TYPES and option.metric:
        node.membership.catch_up()
        with node.ledger.view() as catalog:
            table, _ = targets.find(catalog, *targets.split_metric(option.metric, dbms))
            names = [name for name, column in table.columns.items() if column.type in _COLUMN_TYPES[option.name]]
    return [{"label": name, "value": name} for name in names]


def variable(node: Node, body: bytes, dbms: str | None) -> Choices:
    """Of a query's rows, the paths that match a pattern, or else the tables."""
    target = read(body, _Variable).payload.target.strip()
    if re.match(r"(select|with)\s", target, re.IGNORECASE):
        rows = targets.query(node, dbms or DEFAULT_DBMS, target, Payload("sql"))
        texts = ([as_text(value) for value in row.values()] for row in rows)
        return [{"__text": row[0], "__value": row[-1]} for row in texts]
    if target:
        node.membership.catch_up()
        with node.ledger.view() as catalog:
            names = sorted({leaf.namespace for leaf in namespace.match(catalog, target)})
    else:
        names = metrics(node, body, dbms)
    return [{"__text": name, "__value": name} for name in names]


def tag_keys(node: Node, body: bytes, dbms: str | None) -> Choices:
    return [{"type": "string", "text": name} for name in sorted(_tables_by_text_column(node, dbms))]


def tag_values(node: Node, body: bytes, dbms: str | None) -> Choices:
    key = read(body, _TagKey).key
    if not (tables := _tables_by_text_column(node, dbms).get(key)):
        return []
    sql = f"select distinct {quote(key)} as text from {quote(tables[0].name)} where {quote(key)} is not null"
    others = [f"{table.dbms}.{table.name}" for table in tables[1:]]
    return targets.query(node, tables[0].dbms, sql, Payload("sql", include=others))


def _tables(node: Node, dbms: str | None) -> list[Table]:
    node.membership.catch_up()
    with node.ledger.view() as catalog:
        return [table for table in catalog.numbered_tables if dbms in (None, table.dbms)]


def _tables_by_text_column(node: Node, dbms: str | None) -> dict[str, list[Table]]:
    tables = _tables(node, dbms)
    found: dict[str, list[Table]] = {}
    with node.ledger.view():  # Keeps a sync from adding columns meanwhile.
        for table in tables:
            for name, column in table.columns.items():
                if column.type == ColumnType.TEXT:
                    found.setdefault(name, []).append(table)
    return found
