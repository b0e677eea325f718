"""Answers one target of a panel."""

from itertools import chain, repeat
from typing import Any

import msgspec

from headrace.commands.session import Session
from headrace.grafana import shapes, statements
from headrace.grafana.protocol import Panel, Payload, Target, listed
from headrace.grafana.shapes import Row, Shape
from headrace.node import Node
from query.errors import nearest
from query.requests import QueryRequest
from storage.config.databases import DEFAULT_DBMS
from storage.config.settings import MB
from storage.errors import HeadraceError, LimitError
from storage.ledger import namespace
from storage.ledger.catalog import Catalog
from storage.ledger.tables import Table
from storage.names import database_name

MOST_BYTES = 16 * MB  # The rows are reshaped in the HTTP process, which must stay small.


def answer(node: Node, panel: Panel, target: Target, header_dbms: str | None) -> list[Shape]:
    payload = target.options()
    if payload.type == "info":
        return shapes.table(_command_rows(node, payload))
    if payload.type == "map":
        return shapes.table(_located_members(node, payload))
    dbms, source = split_metric(target.target or "", header_dbms)
    as_table = (payload.grafana.format_as or target.type) == "table"
    if payload.sql:
        rows = query(node, dbms, statements.own_statement(panel, statements.filtered(panel, payload)), payload)
        return shapes.table(rows) if as_table else shapes.guessed_series(rows, payload.time_column)
    # A panel that is being made has a target with no table yet.
    return _summary(node, panel, payload, dbms, source, as_table) if source else []


def split_metric(metric: str, header_dbms: str | None) -> tuple[str, str]:
    """The database, and the table or path."""
    dbms, dot, source = metric.strip().partition(".")
    if not dot or "/" in dbms:
        dbms, source = header_dbms or DEFAULT_DBMS, dbms + dot + source
    return database_name(dbms), source


def _summary(node: Node, panel: Panel, payload: Payload, dbms: str, source: str, as_table: bool) -> list[Shape]:
    node.membership.catch_up()
    with node.ledger.view() as catalog:
        table, is_path = find(catalog, dbms, source)
        wanted = statements.measures(payload, table)
        payload = statements.filtered(panel, payload, {*table.columns, *["namespace"] * is_path})
    sql = statements.summary(panel, payload, source if is_path else table.name, wanted, is_path)
    rows = [row for row in query(node, table.dbms, sql, payload) if row[statements.TIME]]
    several = len({measure.column for measure in wanted}) > 1
    if as_table:
        titles = {one.alias: one.function.capitalize() + f" {one.column}" * several for one in wanted}
        return shapes.table(rows, {statements.TIME: "Date", **titles})
    endings = {one.alias: f".{one.column}" * several + f"<{one.function}>" for one in wanted}
    labels = [name for row in rows[:1] for name in row if name != statements.TIME and name not in endings]

    def name(label: str, alias: str) -> str:
        return (label if is_path else f"{label} {table.name}".strip()) + endings[alias]

    return shapes.series(rows, statements.TIME, labels, name)


def find(catalog: Catalog, dbms: str, source: str) -> tuple[Table, bool]:
    """The table of that name, or else the first under that path of the namespace."""
    tables = catalog.tables.get(dbms, {})
    if table := tables.get(source.lower()):
        return table, False
    for leaf in namespace.match(catalog, source):
        if table := catalog.tables.get(leaf.dbms, {}).get(leaf.table):
            return table, True
    raise HeadraceError(f"{dbms} has no table or namespace path {source!r}{nearest(source, tables)}")


def query(node: Node, dbms: str, sql: str, payload: Payload) -> list[Row]:
    options = {"nodes": payload.servers, "include": payload.include, "extend": payload.extend}
    lists: dict[str, Any] = {name: listed(value) for name, value in options.items()}
    reply = node.queries.run(QueryRequest(sql, dbms, timezone=payload.timezone, **lists))
    body = bytearray()
    try:
        for chunk in reply.chunks:
            body += chunk
            if len(body) > MOST_BYTES:
                raise LimitError(f"the result is over {MOST_BYTES // MB} MB: use increments() or a limit")
    finally:
        reply.close()
    return msgspec.json.decode(body, type=list[Row])


def _command_rows(node: Node, payload: Payload) -> list[Row]:
    if not payload.details.strip():
        raise HeadraceError("an info payload needs a command in `details`")
    # Whatever the datasource's credentials allow, a dashboard that refreshes must change nothing.
    text = Session(node, "read").run(payload.details, "GET", ",".join(listed(payload.servers)) or None).text
    try:
        document = msgspec.json.decode(text, type=list[Any] | Row)
    except msgspec.DecodeError:
        return [{"reply": line} for line in text.splitlines() if line.strip()]
    if isinstance(document, dict) and isinstance(document.get("Query"), list):
        document = document["Query"]
    if isinstance(document, list):
        return [_unwrapped(item) for item in document]
    if all(isinstance(value, dict) for value in document.values()):
        return [{"name": name, **value} for name, value in document.items()]
    return [document]


def _unwrapped(item: object) -> Row:
    """A policy's keys are under its type."""
    if not isinstance(item, dict):
        return {"value": item}
    inner = next(iter(item.values()), None)
    return inner if len(item) == 1 and isinstance(inner, dict) else item


def _located_members(node: Node, payload: Payload) -> list[Row]:
    """Policies of the `member` types whose `loc` is `latitude, longitude`."""
    types = listed(payload.member) or ("master", "query", "operator")
    styles = zip(types, chain(payload.attribute, repeat("name")), chain(payload.metric, repeat(0)), strict=False)
    rows = []
    with node.ledger.view() as catalog:
        for type, attribute, metric in styles:
            for policy in catalog.of_type(type):
                try:
                    latitude, longitude = map(float, str(policy.body.get("loc")).split(","))
                except ValueError:
                    continue
                place = {"latitude": latitude, "longitude": longitude}
                rows.append({"hostname": policy.body.get(attribute), **place, "metric": metric})
    return rows
