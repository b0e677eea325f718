"""The names that an expression can see."""

import itertools
import unicodedata
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field

import polars as pl
from sqlglot import exp

from query.errors import SqlError, nearest
from query.parser import position
from query.plans import Plan
from query.requests import QueryRequest
from query.terms import Term, column_terms
from storage.ledger.ledger import Ledger


@dataclass(frozen=True)
class Field:
    name: str
    term: Term
    table: str = ""
    hidden: bool = False  # Only `table.name` reaches it, as after USING.
    leading: bool = False  # From `extend`: it leads the output and joins the grouping.
    origin: str = ""  # Of an output written as `table.column` or `*`: its table.


@dataclass(frozen=True)
class Relation:
    plan: Plan
    fields: list[Field]


@dataclass
class Context:
    """What all parts of one query share."""

    request: QueryRequest
    ledger: Ledger
    databases: Container[str]  # Those that are connected on this node.
    zone: str
    now: int
    run: Callable[[Plan], pl.DataFrame]  # For `period` and for subqueries whose result is a constant.
    bind_query: Callable[[exp.Expr, "Surroundings"], Relation]
    main_table: exp.Table | None = None  # The one that `include` and `extend` apply to.
    numbers: Iterator[int] = field(default_factory=itertools.count)

    def new_id(self, name: str) -> str:
        return f"{name}#{next(self.numbers)}"


@dataclass(frozen=True)
class Surroundings:
    """What a query can see of the queries around it."""

    context: Context
    ctes: dict[str, tuple[exp.CTE, "Surroundings"]] = field(default_factory=dict)
    outer: "Scope | None" = None
    captured: dict[str, Term] = field(default_factory=dict)  # The columns of `outer` that were used, by id.


class Scope:
    def __init__(self, fields: list[Field], around: Surroundings) -> None:
        self.fields = fields
        self.around = around
        self._by_name: dict[str, list[Field]] = {}
        for each in fields:
            self._by_name.setdefault(each.name, []).append(each)

    def find(self, name: str, table: str = "") -> Field | None:
        """In this query only."""
        named = self._by_name.get(name) or [each for each in self.fields if each.name.startswith(f"{name}(")]
        found = [each for each in named if (each.table == table if table else not each.hidden)]
        if len(found) > 1:
            raise SqlError(f'the column name "{name}" is ambiguous: put its table in front of it')
        return found[0] if found else None

    def resolve(self, column: exp.Column) -> Term:
        name, table = identifier(column.this), identifier(column.args.get("table"))
        if (term := self._search(name, table)) is not None:
            return term
        tables = {each.table for each in self.fields}
        if table and table not in tables:
            raise SqlError(f'there is no table "{table}" in FROM{nearest(table, tables)}', position(column), "table")
        names = [each.name for each in self.fields if table in ("", each.table)]
        hint = " (text goes in single quotes)" if column.this.quoted else ""
        raise SqlError(f'there is no column "{name}"{hint}{nearest(name, names)}', position(column), "column")

    def _search(self, name: str, table: str) -> Term | None:
        if found := self.find(name, table):
            return found.term
        if self.around.outer is None or (table and any(each.table == table for each in self.fields)):
            return None
        if (term := self.around.outer._search(name, table)) is not None:
            self.around.captured.update(column_terms([term]))
        return term


def identifier(node: exp.Expr | None) -> str:
    if node is None:
        return ""
    if not isinstance(node, exp.Identifier):
        raise SqlError("syntax error: expected a name", position(node))
    return node.name if node.quoted else unicodedata.normalize("NFC", node.name.lower())
