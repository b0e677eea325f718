"""Whatever the text, a query gives well-formed rows or an error meant for users."""

import random
import re

import pytest

from query.errors import SqlError
from tests.query import generator
from tests.query.test_postgres_meaning import CASES, TABLE

READINGS = """, readings (id, timestamp, tag, value, value_str, n, big, ok, "order", время, late, nothing) as
    (select i, ts, s, x, s, i, i, b, i, s, x, null from t), limits (tag, high) as (select s, x from t)"""
PIECES = [
    *("(", ")", ",", "*", ".", "::", "-", "+", "'", '"', "null", "1e400", "9" * 30, "2147483648", "''", "'%'"),
    *("select", "from", "as", "over", "distinct", "not", "in", "is", "join", "union", "values", "case", "\0", "é"),
    *(
        "0",
        "-1",
        "by",
        "interval",
        "1 day",
        "now()",
        "::ljust(3)",
        "::float(",
        "::format(:x)",
        "::datetime('%')",
        "t.*",
        "()",
        "->",
    ),
    *("increments(day, 1, ts)", "period(day, 1, now(), ts)", "count(*)", "(select 1)", "interval '9000 years'"),
]


def mutated(seed):
    rng = random.Random(seed)
    sql = rng.choice(CASES) if seed % 2 else generator.ours(generator.Queries(seed).query())
    tokens = re.findall(r"""'(?:[^']|'')*'|"\w+"|[\w.]+|[:<>=|!~-]+|\S""", sql)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        place, other = rng.randrange(len(tokens)), rng.choice([rng.choice(tokens), rng.choice(PIECES)])
        tokens[place : place + 1] = rng.choice([[other], [other], [tokens[place], other], [""]])
    return " ".join(tokens)


@pytest.mark.parametrize("seeds", [range(start, start + 500) for start in range(0, 1500, 500)], ids=str)
def test_damaged_queries_never_crash(empty, seeds):
    answered = 0
    for seed in seeds:
        sql = f"{TABLE}{READINGS} {mutated(seed)}"
        try:
            answered += isinstance(empty.rows(sql), list)
        except SqlError as error:
            assert error.position is None or 1 <= error.position <= len(sql) + 1, sql
    assert 10 < answered < len(seeds)
