"""The newest row of each of many tags, with one call to each operator."""

import polars as pl

from query.binder.typed import compare
from query.execution.expressions import sort
from query.execution.network import Network
from query.output.plain import iso_layout, json_lines
from query.output.values import Result
from query.plans import PATH, Fragment, Scan, Source
from query.requests import Tag
from query.terms import NULL, STORED, SortKey, Term, Type, literal
from storage import clock
from storage.ledger.ledger import Ledger
from storage.ledger.tables import NAMESPACE_KEY, Table
from storage.types import ROW_TIME, ColumnType


def latest_rows(tags: list[Tag], ledger: Ledger, network: Network) -> bytes:
    """A JSON list, with null for a tag that has no row."""
    now = clock.now()
    with ledger.view() as catalog:
        tables = [catalog.tables.get(tag.dbms, {}).get(tag.table) for tag in tags]
        fragments = {
            place: _newest(tag, table, now)
            for place, (tag, table) in enumerate(zip(tags, tables, strict=True))
            if table and table.types().get(ROW_TIME) == ColumnType.TIME
        }
    found: dict[int, list[pl.DataFrame]] = {}
    places = list(fragments)
    for _, (number, rows) in network.ask(list(fragments.values())):
        found.setdefault(places[number], []).append(rows)
    objects = [_first(found[place], fragments[place]) if place in found else b"" for place in range(len(tags))]
    return b"[" + b",".join(each or b"null" for each in objects) + b"]"


def _newest(tag: Tag, table: Table, now: int) -> Fragment:
    types = table.types()
    stored = {f"{name}#": (name, kind) for name, kind in types.items() if kind}
    outputs = {f"{name}#": NULL for name in types}
    for column, (name, kind) in stored.items():
        whole = kind == ColumnType.NUMBER and table.columns[name].whole
        outputs[column] = Term("column", STORED[kind], value=column, whole=whole)
    source = Source(tag.dbms, tag.table, tuple(table.holders))
    if tag.only_namespace is not None and NAMESPACE_KEY in table.by_key:
        renamed: dict[str, str | None] = {PATH: table.by_key[NAMESPACE_KEY].name}
        source = Source(tag.dbms, tag.table, source.holders, renamed, paths={tag.only_namespace: tag.only_namespace})
    time = outputs[f"{ROW_TIME}#"]
    order = [SortKey(time, descending=True), SortKey(outputs["row_id#"], descending=True)]
    return Fragment(
        Scan([source], stored), outputs, compare("<=", time, literal(now, Type.INSTANT)), order=order, limit=1
    )


def _first(answers: list[pl.DataFrame], fragment: Fragment) -> bytes:
    rows = answers[0] if len(answers) == 1 else sort(pl.concat(answers).lazy(), fragment.order).head(1).collect()
    columns = [term.stored_as(column) for column, term in fragment.outputs.items()]
    result = Result([column.removesuffix("#") for column in fragment.outputs], columns, iter([rows]), "UTC")
    return json_lines(rows, result, iso_layout(result.zone))
