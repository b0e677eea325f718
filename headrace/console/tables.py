"""What the console shows of the ledger's tables: their columns, their newest rows, and those in no topic."""

from typing import Any

import msgspec
from msgspec import Struct

from headrace.node import Node
from query.requests import QueryRequest
from storage.errors import HeadraceError, LimitError
from storage.ledger import namespace
from storage.ledger.catalog import Catalog
from storage.ledger.namespace import Leaf
from storage.ledger.tables import ROW_TIME_KEY, Column, Table, spelling
from storage.names import quote
from storage.types import ROW_TIME, SQL_TYPES

MOST_PLACES = 500
_LONGEST_TEXT = 200  # The tree shows a glimpse of a value, and asks again every few seconds.


class Known(Struct):
    version: int = -1  # Of the ledger, as the page last saw it.


class Place(Struct):
    """A path in the namespace, or else a table."""

    path: str = ""
    dbms: str = ""
    table: str = ""

    def leaves(self, catalog: Catalog) -> list[Leaf]:
        """Only those whose table exists: a hand-written policy can name any."""
        uns = catalog.namespaces.get(self.path)
        named = namespace.leaves(catalog, uns) if uns else [Leaf("", self.dbms, self.table)]
        return [leaf for leaf in named if leaf.table in catalog.tables.get(leaf.dbms, {})]


def outside_namespace(node: Node, known: Known) -> dict[str, object]:
    """The ledger's version and, if that is news, the tables that no path leads to."""
    with node.ledger.view() as catalog:
        if catalog.length == known.version:
            return {"version": catalog.length}
        reached = {
            (leaf.dbms, leaf.table)
            for uns in catalog.namespaces.values()
            for leaf in namespace.leaves(catalog, uns)
            if not leaf.where
        }
        others = [table for table in catalog.numbered_tables if (table.dbms, table.name) not in reached]
        return {"version": catalog.length, "tables": [{"dbms": table.dbms, "table": table.name} for table in others]}


def latest(node: Node, places: list[Place]) -> list[dict[str, Any] | None]:
    if len(places) > MOST_PLACES:
        raise LimitError(f"ask for the last values of at most {MOST_PLACES} topics at once")
    with node.ledger.view() as catalog:
        groups = [place.leaves(catalog) for place in places]
    rows = iter(node.queries.latest([leaf for group in groups for leaf in group if not leaf.where]))
    return [_newest([_latest_where(node, leaf) if leaf.where else next(rows) for leaf in group]) for group in groups]


def _latest_where(node: Node, leaf: Leaf) -> dict[str, Any] | None:
    """A hand-written policy's own condition takes a whole query."""
    sql = f"select * from {quote(leaf.namespace)} where timestamp <= now() order by timestamp desc limit 1"
    try:
        body = b"".join(node.queries.run(QueryRequest(sql, leaf.dbms, subset=True)).chunks)
    except HeadraceError:  # One bad condition must not blank the tree. Opening the topic shows the error.
        return None
    return next(iter(msgspec.json.decode(body, type=list[dict[str, Any]])), None)


def _newest(rows: list[dict[str, Any] | None]) -> dict[str, Any] | None:
    row = max(filter(None, rows), key=lambda row: row[ROW_TIME], default=None)
    return row and {name: value[:_LONGEST_TEXT] if isinstance(value, str) else value for name, value in row.items()}


def describe(node: Node, place: Place) -> dict[str, object]:
    """A topic whose mapping has changed has rows in several tables, and this covers them all."""
    with node.ledger.view() as catalog:
        tables = [catalog.tables[leaf.dbms][leaf.table] for leaf in place.leaves(catalog)]
        if not tables:
            raise HeadraceError(f"no table has data for {place.path or place.table!r} yet")
        holders = {catalog.policies[id].body["name"] for table in tables for id in table.holders}
        return {
            "nodes": sorted(holders),
            "columns": [_column(table, column) for table in tables for column in table.columns.values()],
            "changes": [
                {
                    "date": change.date,
                    "what": change.what,
                    "column": change.column,
                    "key": _source_key(table, table.columns[change.column]),
                    "type": change.type and SQL_TYPES[change.type],
                }
                for table in tables
                for change in table.changes
            ],
        }


def _column(table: Table, column: Column) -> dict[str, object]:
    return {
        "table": table.name,
        "name": column.name,
        "kind": column.type,
        "type": column.type and SQL_TYPES[column.type],
        "key": _source_key(table, column),
        "sibling_of": column.sibling_of,
        "date": column.date,
    }


def _source_key(table: Table, column: Column) -> str | None:
    """None for a column that no key of the payload feeds."""
    key = table.row_time_key if column.key == ROW_TIME_KEY and not column.sibling_of else column.key
    return spelling(key) if key and key[0] != "\0" else None
