"""Reads and changes a SQLite schema at a cost that does not grow with the number of tables.

For each CREATE or DROP, SQLite scans all of `sqlite_schema` and visits every table that it has parsed. For each ADD
COLUMN it parses the whole schema again and checks every row of a STRICT table. Both are avoided here by editing
`sqlite_schema`, inside the caller's transaction.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from storage.databases.connection import OWN_MARK, Connection, Shape, in_groups, literal, literals
from storage.names import quote
from storage.types import ColumnType

GUARD_PREFIX = "_headrace_guard_"
_END = ") strict"
_FEW = 100  # Up to this many relations are changed with the whole schema in sight.
_FIELDS = {
    "place": ColumnType.BIGINT,
    "type": ColumnType.TEXT,
    "name": ColumnType.TEXT,
    "tbl_name": ColumnType.TEXT,
    "rootpage": ColumnType.BIGINT,
    "sql": ColumnType.TEXT,
}
_FIRST_COLUMN = f"(row_id integer constraint {OWN_MARK} primary key"
_OUR_COLUMN = r', "([^"]+)" (\w+) null'


class _Entry(NamedTuple):
    place: int
    type: str
    sql: str


def table_sql(name: str, columns: Mapping[str, str]) -> str:
    return f"create table {quote(name)} {_FIRST_COLUMN}{_columns_sql(columns)}{_END}"


def _folded(name: str) -> str:
    return name.lower() if name.isascii() else name


def _columns_sql(columns: Mapping[str, str]) -> str:
    # The idle `null` makes the table's text change when a user drops a column and adds one of the same name.
    return "".join(f", {quote(name)} {declared} null" for name, declared in columns.items() if name != "row_id")


@lru_cache(maxsize=1024)
def _untouched_columns(body: str) -> dict[str, str] | None:
    """The columns of a table that only we have defined."""
    if not re.fullmatch(f"(?:{_OUR_COLUMN})*{re.escape(_END)}", body):
        return None
    return {"row_id": "integer", **dict(re.findall(_OUR_COLUMN, body))}


class SqliteSchema:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._version = -1
        self._has_users_triggers = False
        self._entries: dict[str, _Entry] = {}
        self._guards: dict[str, list[str]] = {}
        self._with_unique_index: set[str] = set()
        self._shapes: dict[str, Shape] = {}

    def describe(self, names: Collection[str]) -> Mapping[str, Shape]:
        self._refresh()
        for name in names:
            if name not in self._shapes and name in self._entries:
                self._shapes[name] = self._shape(name)
        return self._shapes

    def guards(self, relation: str) -> Sequence[str]:
        self._refresh()
        return self._guards.get(relation, ())

    def has_users_triggers(self) -> bool:
        self._refresh()
        return self._has_users_triggers

    def forget(self) -> None:
        """A version number comes round again after a rollback."""
        self._version = -1

    def change(self, statements: Mapping[str, Sequence[str]]) -> None:
        """Run each relation's CREATE and DROP statements."""
        execute = self._connection.execute
        # Under auto_vacuum a DROP moves another table's root, and must find that table's row.
        if len(statements) <= _FEW or self._connection.numbers("select * from pragma_auto_vacuum") != [(0,)]:
            for sql in (sql for each in statements.values() for sql in each):
                execute(sql)
            return
        # The rows of other relations wait outside, and each group starts from a schema that holds only its own.
        groups = list(in_groups(list(statements), _FEW))
        places = {relation: place for place, group in enumerate(groups) for relation in group}
        with self._editing():
            rows = self._take_rows()
            rows_of: dict[int | None, list[int]] = {}
            for number, table in enumerate(rows["tbl_name"]):
                rows_of.setdefault(places.get(_folded(table)), []).append(number)
            done = [rows[rows_of.get(None, [])]]
            for place, group in enumerate(groups):
                self._put_rows(rows[rows_of.get(place, [])])
                execute("pragma writable_schema = reset")
                execute("pragma writable_schema = on")
                for sql in (sql for relation in group for sql in statements[relation]):
                    execute(sql)
                done.append(self._take_rows())
            self._put_rows(pl.concat(done))
        self._refresh()  # If SQLite cannot parse the result, this fails before anything is committed.

    def add_columns(self, columns: Mapping[str, Mapping[str, str]]) -> None:
        """A new last column that allows NULL changes only the table's text."""
        self._refresh()
        edits = []
        for relation, added in columns.items():
            place, _, sql = self._entries[relation]
            edits.append((sql.removesuffix(_END) + _columns_sql(added) + _END, place))
        with self._editing():
            parameters = pl.DataFrame(edits, schema=["sql", "place"], orient="row")
            self._connection.execute("update sqlite_schema set sql = ? where rowid = ?", parameters)
            self._connection.execute(f"pragma schema_version = {self._version + 1}")
        self._refresh()  # If SQLite cannot parse the result, this fails before anything is committed.

    @contextmanager
    def _editing(self) -> Iterator[None]:
        self._connection.execute("pragma writable_schema = on")
        try:
            yield
        finally:
            self._connection.execute("pragma writable_schema = reset")

    def _rows(self) -> pl.DataFrame:
        return self._connection.select("select rowid, * from sqlite_schema", _FIELDS)

    def _take_rows(self) -> pl.DataFrame:
        rows = self._rows().drop("place")
        self._connection.execute("delete from sqlite_schema")
        return rows

    def _put_rows(self, rows: pl.DataFrame) -> None:
        if rows.height:
            self._connection.insert("sqlite_schema", rows)

    def _refresh(self) -> None:
        ((version,),) = self._connection.numbers("select * from pragma_schema_version")
        if version == self._version:
            return
        self._entries, self._guards, self._with_unique_index, self._shapes = {}, {}, set(), {}
        self._has_users_triggers = False
        for place, type, name, table, _, sql in self._rows().iter_rows():
            if type != "trigger":
                self._entries[_folded(name)] = _Entry(place, type, sql or "")
            elif name.startswith(GUARD_PREFIX):
                self._guards.setdefault(table, []).append(name)
            else:
                self._has_users_triggers = True
            if type == "index" and (sql is None or sql.startswith("CREATE UNIQUE")):
                self._with_unique_index.add(table.lower())
        self._version = version

    def _shape(self, name: str) -> Shape:
        _, type, sql = self._entries[name]
        if type != "table":
            return Shape(type == "view" and OWN_MARK in sql, {}, frozenset(), "")
        _, marked, body = sql.partition(_FIRST_COLUMN)
        columns, defaults = _untouched_columns(body), frozenset[str]()
        if columns is None:
            query = f"select lower(name), lower(type), dflt_value is not null from pragma_table_xinfo({literal(name)})"
            types = {"name": ColumnType.TEXT, "type": ColumnType.TEXT, "default": ColumnType.BOOL}
            rows = self._connection.select(query, types).rows()
            columns = {column: declared for column, declared, _ in rows}
            defaults = frozenset(column for column, _, has_default in rows if has_default)
        ours = bool(marked) and sql.endswith(_END)
        guards = sorted(self._guards.get(name, ()))
        # Under a second unique index, REPLACE can delete any row and no trigger says which.
        guardable = ours and name not in self._with_unique_index
        stamp = f"{literals(guards[:1])}{body.removesuffix(_END)}"
        return Shape(ours, columns, defaults, stamp, guardable and len(guards) == 3, guardable)
