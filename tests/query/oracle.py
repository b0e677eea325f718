"""DuckDB with all the rows, and what it means for two answers to be the same."""

import math
from datetime import date, datetime
from decimal import Decimal

import duckdb

from tests.query import generator


def open_oracle():
    oracle = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    oracle.execute("set default_null_order = 'nulls_last_on_asc_first_on_desc'; set timezone = 'UTC'")
    tables = {
        "readings": (generator.COLUMNS, generator.readings()),
        "limits": ({"tag": "varchar", "high": "double"}, generator.limits()),
    }
    for table, (columns, rows) in tables.items():
        declared = ", ".join(f'"{name}" {kind}' for name, kind in columns.items())
        oracle.execute(f"create table {table} ({declared})")
        values = ", ".join(f"({', '.join('?' * len(columns))})" for _ in rows)
        oracle.execute(f"insert into {table} values {values}", [row.get(name) for row in rows for name in columns])
    return oracle


def expected(oracle, query):
    return [tuple(map(_as_in_json, row)) for row in oracle.execute(generator.ducks(query)).fetchall()]


def _as_in_json(value):
    if isinstance(value, date) and not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds") + "Z"
    return float(value) if isinstance(value, Decimal) else value


def difference(query, rows, wanted):
    """None if the rows, which are JSON objects, are the wanted tuples."""
    found = [tuple(row.values()) for row in rows]
    if len(found) != len(wanted):
        return f"{len(found)} rows, not {len(wanted)}"
    if not _is_ordered(generator.ours(query)):
        found, wanted = (sorted(each, key=lambda row: tuple(map(_sort_key, row))) for each in (found, wanted))
    wrong = (f"{ours}, not {theirs}" for ours, theirs in zip(found, wanted, strict=True) if not _same(ours, theirs))
    return next(wrong, None)


def _is_ordered(sql):
    before, found, _ = sql.rpartition(" order by ")
    return bool(found) and before.count("(") == before.count(")")


def _sort_key(value):
    return (value is not None, round(value, 6) if isinstance(value, float) else value)


def _same(ours, theirs):
    return all(
        math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-9)
        if isinstance(b, float) and isinstance(a, int | float)
        else a == b and isinstance(a, bool) == isinstance(b, bool)
        for a, b in zip(ours, theirs, strict=True)
    )
