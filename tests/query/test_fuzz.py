"""Whatever the text, a query gives well-formed rows or an error meant for users."""

import random
import re

import pytest

from query.binder import aggregates
from query.errors import SqlError
from query.functions.catalog import OVERLOADS
from query.terms import Type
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
VALUES = {
    Type.INT: ["i", "i", "0", "1", "-2", "9223372036854775807", "null", "3000000000"],
    Type.HUGE: ["99999999999999999999", "(i + 99999999999999999999)"],
    Type.FLOAT: ["x", "x", "0.0", "-1.5", "1e300", "null::float"],
    Type.TEXT: ["s", "s", "''", "'day'", "'utc'", "'('", "'1'", "'%'", "'YYYY'", "'[1]'", "'\\'"],
    Type.BOOL: ["b", "true", "null::bool"],
    Type.TIME: ["ts", "ts::date", "now()", "timestamp '0001-01-01'", "'9999-12-31'"],
    Type.INTERVAL: ["(ts - ts)", "interval '1 hour'", "interval '-3000000 days'", "interval '0 s'"],
    Type.CLOCK: ["ts::time", "time '23:59:59.5'"],
    Type.CALENDAR: ["interval '1 month'", "interval '-9000 years'"],
}
FORMS = [
    *("coalesce(_, _)", "greatest(_, _)", "nullif(_, _)", "concat(_, _)", "(case when _ then _ else _ end)", "(- _)"),
    *(
        "(_ in (_, _))",
        "(_ and _)",
        "(_ is null)",
        "(_ like _)",
        "(select _)",
        "(_ in (select _ from t))",
        "date(_, _)",
    ),
    *(
        "_::int",
        "_::text",
        "_::date",
        "_::numeric(4, 1)",
        "_::interval",
        "_::float(%1)",
        "_::ljust(2)",
        "_::format(:d)",
    ),
    *("_::time", "_::timestamp(0)", "((_, _) < (_, _))", "((_, _) in (select _, _ from t))", "(_ = any(array[_, _]))"),
    *("concat_ws(_, _)", "(select max(g) from generate_series(_, _, _) g)"),
    *("_::datetime('%Y')", "_::timezone(pt)", "_::timediff(now())", "_::format(:,)", "(_ at time zone 'Asia/Tokyo')"),
]
FUNCTIONS = sorted(name for name in OVERLOADS if name[0] != ":" and " " not in name)
AGGREGATES = sorted(aggregates.NAMES | {"lag", "first_value"})
PAIRED = {name for name in AGGREGATES if name.startswith(("corr", "covar_", "regr_"))}
SHAPES = [
    "select {1} as a, {2} as c from t where {where} group by rollup (1, b)",
    "select {0} as a from t where {where}",
    "select {0} as a, {1} as c from t where {where} order by 1 desc",
    "select distinct {0} as a from t where {where}",
    "select {2} as a from t where {where}",
    "select {1} as a, {2} as c from t where {where} group by 1",
    "select {2} over (partition by ({1})) as a from t where {where}",
    "select {2} over (order by ({1}) range 1 preceding) as a from t where {where}",
    "select {2} over (order by i rows 1 preceding) as a from t where {where}",
    "select {1} as a from t where {where} except select {1} from t",
    "select a from t full join (select {1} as a from t where {where}) u on a = {1}",
    "select (select {2} from (select i as k from t) u where k = i group by k) as a from t where {where}",
]


def mutated(seed):
    rng = random.Random(seed)
    sql = rng.choice(CASES) if seed % 2 else generator.ours(generator.Queries(seed).query())
    tokens = re.findall(r"""'(?:[^']|'')*'|"\w+"|[\w.]+|[:<>=|!~-]+|\S""", sql)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        place, other = rng.randrange(len(tokens)), rng.choice([rng.choice(tokens), rng.choice(PIECES)])
        tokens[place : place + 1] = rng.choice([[other], [other], [tokens[place], other], [""]])
    return " ".join(tokens)


def assembled(seed):
    """Well-formed, with any function on any values."""
    rng = random.Random(seed)

    def value(depth):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(VALUES[rng.choice(list(VALUES))])
        if rng.random() < 0.5:
            return re.sub("_", lambda _: value(depth - 1), rng.choice(FORMS))
        name = rng.choice(FUNCTIONS)
        params = rng.choice(OVERLOADS[name]).params
        args = [
            rng.choice(VALUES.get(kind, VALUES[Type.TIME])) if rng.random() < 0.8 else value(depth - 1)
            for kind in params
        ]
        return f"{name}({', '.join(args)})" if name.isidentifier() else f"({f' {name} '.join(args)})"

    call = f"{rng.choice(AGGREGATES)}({rng.choice(['', '', 'distinct '])}{value(1)})"
    if call.partition("(")[0] in PAIRED:
        call = f"{call[:-1]}, {value(1)})"
    return rng.choice(SHAPES).format(value(2), value(1), call, where=rng.choice(["true", "true", "false", "i = 1"]))


@pytest.mark.parametrize(("write", "count"), [(mutated, 1200), (assembled, 1000)])
def test_no_query_crashes(empty, write, count):
    answered = 0
    for seed in range(count):
        sql = f"{TABLE}{READINGS} {write(seed)}"
        try:
            answered += isinstance(empty.rows(sql), list)
        except SqlError as error:
            assert error.position is None or 1 <= error.position <= len(sql) + 1, sql
    assert count / 50 < answered < count
