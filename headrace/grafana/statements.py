"""The SQL behind a panel."""

import re
from collections.abc import Container
from dataclasses import dataclass

from msgspec import structs

from headrace.grafana.protocol import Panel, Payload, listed
from storage.errors import HeadraceError
from storage.ledger.tables import Table
from storage.names import quote
from storage.types import ROW_TIME, ColumnType

TIME = "_time"  # No stored column starts with `_` and a letter.
_DEFAULT_FUNCTIONS = ("avg", "min", "max")
FUNCTIONS = (*_DEFAULT_FUNCTIONS, "count", "sum", "range", "stddev", "median")
_OPAQUE = re.compile(r"""'[^']*'|"[^"]*"|--.*|/\*[\s\S]*?(?:\*/|\Z)""")
_CLAUSE = re.compile(
    r"[();]|\b(?:from|where|group\s+by|order\s+by|having|limit|offset|union|intersect|except)\b", re.IGNORECASE
)
_BARE_INCREMENTS = re.compile(r"\bincrements\s*\(\s*\)", re.IGNORECASE)


@dataclass(frozen=True)
class Measure:
    function: str
    column: str
    alias: str


def measures(payload: Payload, table: Table) -> list[Measure]:
    functions = [name.lower() for name in listed(payload.functions)] or _DEFAULT_FUNCTIONS
    if unknown := [name for name in functions if name not in FUNCTIONS]:
        raise HeadraceError(f"{unknown[0]!r} is not one of the functions: {', '.join(FUNCTIONS)}")
    columns = [name.lower() for name in listed(payload.value_column)] or [_guess_value_column(table)]
    pairs = dict.fromkeys((function, column) for column in columns for function in functions)
    return [Measure(function, column, f"_m{index}") for index, (function, column) in enumerate(pairs)]


def _guess_value_column(table: Table) -> str:
    numbers = [name for name, column in table.columns.items() if column.type in (ColumnType.NUMBER, ColumnType.BIGINT)]
    if not numbers:
        raise HeadraceError(f"{table.name} has no column of numbers: name one in the payload's value_column")
    return min(numbers, key=lambda name: (name != "value", "value" not in name))


def filtered(panel: Panel, payload: Payload, columns: Container[str] | None = None) -> Payload:
    """With the dashboard's ad hoc filters in its `where`: all, or those on these columns."""
    conditions = _own_condition(payload)
    for each in panel.filters or panel.adhoc_filters or []:
        if columns is None or each.key in columns:
            text = each.value.replace("'", "''")
            conditions.append(f"{quote(each.key)} {each.operator.replace('=~', '~')} '{text}'")
    return structs.replace(payload, where=" and ".join(conditions))


def summary(panel: Panel, payload: Payload, source: str, wanted: list[Measure], by_namespace: bool) -> str:
    """Each bucket's measures and newest time. For `period`, the one bucket that ends at the last data."""
    time = _time_column(payload)
    outputs = [f"max({time}) as {TIME}", *(f"{one.function}({quote(one.column)}) as {one.alias}" for one in wanted)]
    if payload.type == "period":
        arguments = ["second", str(panel.interval_seconds()), f"'{panel.range.end.isoformat()}'", time]
        conditions = [f"period({', '.join(arguments + _own_condition(payload))})"]
    else:
        outputs.insert(0, _increments(panel, payload))
        conditions = _conditions(panel, payload)
    if by_namespace:
        outputs.append("namespace")
    sql = f"select {', '.join(outputs)} from {quote(source)}"
    return _restrict(sql + " group by namespace" * by_namespace, conditions)


def own_statement(panel: Panel, payload: Payload) -> str:
    """The payload's `sql`, kept to the panel's range, with the panel's buckets in place of `increments()`."""
    sql = payload.sql
    if found := _BARE_INCREMENTS.search(_masked(sql)):
        sql = sql[: found.start()] + _increments(panel, payload) + sql[found.end() :]
    return _restrict(sql, _conditions(panel, payload))


def _time_column(payload: Payload) -> str:
    return quote(payload.time_column.strip().lower() or ROW_TIME)


def _increments(panel: Panel, payload: Payload) -> str:
    return f"increments(second, {panel.bucket_seconds(payload.grafana.data_points)}, {_time_column(payload)})"


def _conditions(panel: Panel, payload: Payload) -> list[str]:
    time, span = _time_column(payload), panel.range
    within = [f"{time} >= '{span.start.isoformat()}'", f"{time} <= '{span.end.isoformat()}'"]
    return within * payload.time_range + _own_condition(payload)


def _own_condition(payload: Payload) -> list[str]:
    # The line break ends a `--` comment before the bracket.
    return [f"({payload.where}\n)"] if payload.where.strip() else []


def _masked(sql: str) -> str:
    """The same length, with quoted text and comments blanked."""
    return _OPAQUE.sub(lambda found: " " * len(found[0]), sql)


def _restrict(sql: str, conditions: list[str]) -> str:
    """Add conditions to the outermost WHERE."""
    if not conditions:
        return sql
    depth, clauses = 0, []
    for found in _CLAUSE.finditer(_masked(sql)):
        depth += {"(": 1, ")": -1}.get(found[0], 0)
        if depth == 0 and found[0] != ")":
            clauses.append((found[0].lower(), found))
    if any(word in ("union", "intersect", "except") for word, _ in clauses):
        raise HeadraceError('the time range cannot be added to several queries at once: set "time_range": false')
    end = next((found.start() for word, found in clauses if word not in ("from", "where")), len(sql))
    added = " and ".join(conditions)
    if where := next((found for word, found in clauses if word == "where"), None):
        return f"{sql[: where.end()]} ({sql[where.end() : end]}\n) and {added} {sql[end:]}"
    return f"{sql[:end]}\nwhere {added} {sql[end:]}"
