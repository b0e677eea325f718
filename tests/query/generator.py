"""Seeded rows and queries. Where the dialects differ, a query holds `«ours¦DuckDB's»`."""

import random
import re
from datetime import datetime, timedelta

START = datetime(2026, 3, 6, 22)  # New York's clocks go forward on the 8th at 07:00 UTC.
TAGS = ["a", "b", "B", "é", "温度", "it's", "a%b", ""]
COLUMNS = {
    "id": "double",
    "timestamp": "timestamp",
    "tag": "varchar",
    "value": "double",
    "value_str": "varchar",
    "n": "double",
    "big": "bigint",
    "ok": "boolean",
    "order": "double",
    "время": "varchar",
    "late": "double",
    "nothing": "double",
}


def ours(query):
    return re.sub("«(.*?)¦(.*?)»", r"\1", query)


def ducks(query):
    return re.sub("«(.*?)¦(.*?)»", r"\2", query)


def moment(rng):
    """Often on the edge of a minute, an hour or a day, or one microsecond from it."""
    step = rng.choice([60, 3600, 86400])
    edge = datetime(2026, 3, 7) + timedelta(seconds=rng.randrange(0, 3 * 86400 + 1, step))
    return edge + timedelta(microseconds=rng.choice([0, 0, -1, 1, rng.randrange(-(10**10), 10**10)]))


def readings(count=600, seed=1):
    """Quarters add up exactly in any order. The first row sets each type."""
    rng = random.Random(seed)

    def maybe(value):
        return None if rng.random() < 0.15 else value

    rows = [{"id": 0, "timestamp": START, "tag": "a", "value": 0.5, "n": 1, "big": 2**60, "ok": True, "nothing": None}]
    for number in range(1, count):
        row = {
            "id": number,
            "timestamp": moment(rng),
            "tag": maybe(rng.choice(TAGS)),
            "value": maybe(rng.randrange(-40, 200) / 4),
            "n": maybe(rng.randrange(-3, 6)),
            "big": maybe(rng.choice([1, -1]) * (2**61 + rng.randrange(5))),
            "ok": maybe(rng.random() < 0.5),
            "order": maybe(rng.randrange(3)),
            "время": maybe(rng.choice(["утро", "ночь"])),
        }
        if number % 40 == 0:
            row |= {"value": None, "value_str": "fault"}
        if number > count * 0.8 and number % 3 == 0:  # Only one operator ever sees this column.
            row["late"] = rng.randrange(8) / 2
        rows.append(row)
    return rows


def limits():
    return [{"tag": tag, "high": high} for tag, high in [("a", 20.5), ("a", 30), ("b", None), (None, 5), ("z", 1)]]


class Queries:
    """Any query with ORDER BY has a total order, and the others are compared as sets."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def pick(self, *options):
        option = self.rng.choice(options)
        return option() if callable(option) else option

    def time(self):
        return f"'{moment(self.rng)}'"

    def number(self, depth=2):
        if depth == 0 or self.rng.random() < 0.4:
            return self.pick("value", "value", "n", "N", '"order"', "late", "nothing", "id")

        def inner():
            return self.number(depth - 1)

        return self.pick(
            lambda: f"({inner()} {self.pick('+', '-', '*')} {self.pick(inner, '2', '0.5', '-3')})",
            lambda: f"({inner()} / {self.pick('2', '4', '-8')})",
            lambda: f"({inner()} % {self.pick('3', '-2', '49', '0.75')})",
            lambda: f"{self.pick('abs', 'floor', 'ceil', 'trunc', 'sign', '-')}({inner()})",
            lambda: f"{self.pick('coalesce', 'greatest', 'least', 'nullif')}({inner()}, {self.pick(inner, '1')})",
            lambda: f"case when {self.condition(depth - 1)} then {inner()} {self.pick('', 'else 7')} end",
            lambda: f"length({self.text(depth - 1)})",
            lambda: f"extract({self.pick('hour', 'day', 'dow', 'doy', 'week', 'minute')} from timestamp)",
            lambda: f"cast({self.condition(depth - 1)} as int)",
        )

    def text(self, depth=1):
        if depth == 0 or self.rng.random() < 0.6:
            return self.pick("tag", "Tag", "время", "value_str")
        return self.pick(
            "upper(tag)",
            "(tag || время)",
            "coalesce(tag, 'none')",
            "concat(tag, '-', value_str)",
            "substring(время, 2, 2)",
            "left(tag, 1)",
            "replace(tag, 'a', 'xy')",
            "case when ok then 'on' when not ok then 'off' end",
            "big::text",
        )

    def condition(self, depth=2):
        compare = self.pick("=", "<>", "<", "<=", ">", ">=")
        if depth > 0 and self.rng.random() < 0.45:
            left, right = self.condition(depth - 1), self.condition(depth - 1)
            return self.pick(f"({left} and {right})", f"({left} or {right})", f"(not {left})", f"({left} is not true)")
        negate = self.pick("", "not ")
        return self.pick(
            lambda: f"({self.number(depth)} {compare} {self.pick('1', '2.5', '20', '1000', self.number(0))})",
            lambda: f"({self.text()} {compare} {self.pick(chr(39) * 2, repr('a'), repr('b'), repr('ночь'))})",
            lambda: f"(timestamp {compare} {self.time()})",
            lambda: f"({self.time()} {compare} timestamp)",
            lambda: f"(timestamp {negate}between {self.time()} and {self.time()})",
            lambda: f"(timestamp >= timestamp {self.time()} - «{'90 minutes¦interval 90 minute'}»)",
            lambda: f"(timestamp::date {compare} '2026-03-08')",
            lambda: f"({self.pick(self.text, self.number(0), 'ok', 'big')} is {negate}null)",
            lambda: f"(n {negate}in (1, 2, {self.pick('3', 'null', 'id')}))",
            lambda: f"(tag {negate}in ('a', 'it''s', '温度'))",
            lambda: f"(tag {negate}{self.pick('like', 'ilike')} '{self.pick('a%', '_', 'b', '%度', '%')}')",
            lambda: f"(n is {negate}distinct from {self.number(0)})",
            lambda: f"(big {compare} 2305843009213693954)",
            "ok",
        )

    def where(self):
        return self.pick("", lambda: f" where {self.condition()}", lambda: f" where {self.condition(1)}")

    def direction(self):
        return self.pick("", " desc") + self.pick("", "", " nulls first", " nulls last")

    def cut(self):
        return self.pick("", f" limit {self.pick(0, 1, 5, 50)}", f" limit 7 offset {self.pick(3, 1000)}", " offset 4")

    def aggregate(self):
        number, only = self.number(1), self.pick("", "", "", lambda: f" filter (where {self.condition(1)})")
        spread = self.pick("stddev", "stddev_pop", "variance", "var_pop")
        return self.pick(
            f"count(*){only}",
            f"{self.pick('count', 'sum', 'avg', 'min', 'max')}({number}){only}",
            f"{self.pick('count', 'sum', 'avg', 'min', 'max')}({number}){only}",
            f"{self.pick('count', 'sum', 'avg')}(distinct {number}){only}",
            f"{self.pick('count', 'min', 'max')}({self.pick('', 'distinct ')}{self.text()}){only}",
            f"{self.pick('sum', 'min', 'max')}(big){only}",
            f"{self.pick('min', 'max')}(timestamp){only}",
            f"{spread}({number}){only}",
            f"{self.pick('bool_and', 'bool_or')}(ok){only}",
            f"«range({number})¦max({number}) - min({number})»" if "«" not in number else "count(n)",
            f"«first¦arg_min»({number}, id)",
            f"«last¦arg_max»({self.text()}, id)",
            f"sum({number}) / nullif(count(late), 0)",
            self.holistic,
        )

    def holistic(self):
        fraction = self.pick(0, 0.25, 0.9, 1)
        return self.pick(
            f"median({self.number(1)})",
            f"percentile_cont({fraction}) within group (order by value{self.pick('', ' desc')})",
            f"percentile_disc({fraction}) within group (order by n)",
            "string_agg(tag, '|' order by id desc)",
        )

    def key(self):
        return self.pick(
            self.text,
            self.text,
            "n",
            "ok",
            '"order"',
            "nothing",
            self.number,
            "date_trunc('day', timestamp)",
            self.condition,
        )

    def rows(self):
        key = self.pick("timestamp", "timestamp", self.number, self.text, "ok", "big")
        order = f" order by {key}{self.direction()}, id{self.pick('', ' desc')}{self.cut()}"
        items = f"id, timestamp, {self.number()} as x, {self.text()} as y, {self.condition(1)} as z"
        return f"select {items} from readings{self.where()}{self.pick('', order, order)}"

    def newest(self):
        order = f"timestamp{self.pick('', ' desc')} limit {self.pick(1, 10, 100)}"
        return f"select timestamp from readings{self.where()} order by {order}"

    def totals(self):
        items = ", ".join(f"{self.aggregate()} as a{number}" for number in range(self.pick(1, 1, 3)))
        return f"select {items} from readings{self.where()}"

    def groups(self):
        keys = [self.key() for _ in range(self.pick(1, 1, 2))]
        items = [f"{key} as k{number}" for number, key in enumerate(keys)]
        items += [f"{self.aggregate()} as a{number}" for number in range(2)]
        places = ["1", "2"][: len(keys)]
        having = self.pick("", "", " having count(*) > 20", " having max(value) >= 45 or min(n) is null")
        order = ", ".join(place + self.direction() for place in places)
        tail = self.pick("", f" order by {order}{self.cut()}", f" order by count(*) desc, {order} limit 3")
        return f"select {', '.join(items)} from readings{self.where()} group by {', '.join(places)}{having}{tail}"

    def distinct(self):
        return self.pick(
            f"select distinct {self.key()} as a, {self.key()} as b from readings{self.where()}",
            f"select distinct {self.key()} as a from readings{self.where()} order by a{self.direction()}{self.cut()}",
            f"select distinct on (tag) tag, id, value from readings{self.where()} order by tag, timestamp desc, id",
        )

    def buckets(self):
        unit, count = self.pick(
            ("minute", 90), ("minute", 7), ("hour", 1), ("hour", 5), ("day", 1), ("day", 2), ("week", 1), ("month", 3)
        )
        origin = "1969-12-29" if unit == "week" else "1970-01-01"
        theirs = f"time_bucket(interval {count} {unit}, timestamp, timestamp '{origin}')"
        bucket = f"«increments({unit}, {count}, timestamp)¦{theirs}»"
        group = self.pick("«¦ group by 1»", " group by «¦1, »tag")
        return f"select {bucket} as t, count(*) as c, {self.aggregate()} as a from readings{self.where()}{group}"

    def regression(self):
        call = self.pick("corr", "covar_pop", "covar_samp", "regr_slope", "regr_intercept", "regr_count")
        # Few or equal values leave these undefined, and DuckDB and PostgreSQL differ there.
        enough = "count(distinct value) > 2"
        return f"select tag, {call}(value, id) as a from readings{self.where()} group by tag having {enough}"

    def rollup(self):
        keys = f"{self.pick('rollup', 'cube')} (tag, value > 0)"
        return f"select tag, value > 0 as up, count(*) as c, {self.aggregate()} as a from readings group by {keys}"

    def period(self):
        (unit, count), end = self.pick(("minute", 1), ("hour", 3), ("day", 1), ("week", 1)), self.time()
        only = self.pick("", " and tag = 'a'", " and value > 1000")
        last = f"(select max(timestamp) from readings where timestamp <= {end}{only})"
        period = f"period({unit}, {count}, {end}, timestamp{only and ','}{only})"
        window = f"timestamp > {last} - interval {count} {unit} and timestamp <= {last}{only}"
        return f"select id, timestamp from readings where «{period}¦{window}»"

    def zoned(self):
        local = "timestamp «¦at time zone 'UTC' »at time zone 'America/New_York'"
        hour = f"date_trunc('{self.pick('hour', 'day')}', {local})"
        return f"select {hour} as t, count(*) as c from readings{self.where()} group by 1"

    def windows(self):
        partition = self.pick("", "partition by tag ", "partition by ok, n ")
        total, tied = (
            f"order by timestamp{self.direction()}, id",
            f"order by {self.pick('n', 'value')}{self.direction()}",
        )
        rows = self.pick(
            "",
            " rows 2 preceding",
            " rows between 1 following and 4 following",
            " rows between 3 preceding and 1 preceding",
            " rows between current row and unbounded following",
        )
        near = self.pick(
            "", " range between 1 preceding and 2 following", " range between unbounded preceding and 1 preceding"
        )
        aggregate = f"{self.pick('sum', 'avg', 'min', 'max', 'count', 'stddev')}({self.number(1)})"
        placed = self.pick("row_number()", "ntile(7)", "lag(value)", "lead(tag, 2)", "lag(n, 3, -1)")
        call = self.pick(
            f"{placed} over ({partition}{total})",
            f"{self.pick('rank', 'dense_rank', 'percent_rank', 'cume_dist')}() over ({partition}{tied})",
            f"{self.pick('first_value(value)', 'last_value(tag)', 'nth_value(n, 2)')} over ({partition}{total}{rows})",
            f"{self.pick(aggregate, aggregate, 'min(tag)', 'sum(big)')} over ({partition}{total}{rows})",
            f"{aggregate} over ({partition}{tied}{near})",
            f"{aggregate} over ({partition}order by timestamp range interval '1 hour' preceding)",
            f"{self.pick(aggregate, 'count(*)', 'median(value)')} over ({partition})",
        )
        return self.pick(
            f"select id, {call} as w from readings{self.where()}",
            f"select id, {call} as w from readings{self.where()}",
            f"select * from (select id, n, {call} as w from readings) x where n > 2",
            "select tag, sum(count(*)) over (order by tag) as w from readings" + self.where() + " group by tag",
        )

    def joins(self):
        kind, some = self.pick("", "left ", "right ", "full "), f"(select * from readings{self.where()})"
        on = self.pick("", " and r.value > l.high", " and r.n = 1", " and l.high > 25")
        where = self.pick("", " where l.high is null", " where r.n > 0", " where coalesce(r.id, 0) < l.high")
        return self.pick(
            f"select r.id, l.high from {some} r {kind}join limits l on r.tag = l.tag{on}{where}",
            f"select r.id, l.high from readings r {kind}join limits l on r.value < l.high - 35{where}",
            f"select tag, count(*) as c, sum(high) as s from {some} r {kind}join limits l using (tag) group by tag",
            f"select a.id, b.id as other from {some} a, readings b where a.id = b.id + 1 and a.value < b.value",
        )

    def subqueries(self):
        negate, where = self.pick("", "not "), self.where()
        test = self.pick(
            f"value > (select avg(value) from readings{where})",
            f"tag {negate}in (select tag from limits{self.pick('', ' where high > 5', ' where high > 500')})",
            f"{negate}exists (select 1 from limits l where l.tag = r.tag and l.high > r.value)",
            "value = (select max(value) from readings b where b.tag = r.tag)",
            "(select count(*) from limits l where l.tag = r.tag) = 0",
            f"value {negate}in (select high from limits l where l.tag = r.tag)",
            f"value > {self.pick('any', 'all')} (select high from limits{self.pick('', ' where high > 0')})",
            "id = (select id from readings b where b.n = r.n order by timestamp desc, id limit 1)",
        )
        combine = self.pick("union", "intersect", "except") + self.pick("", " all")
        return self.pick(
            f"select id from readings r where {test}",
            f"select id, {test} as t from readings r{where}",
            f"with g as (select tag, avg(value) as v from readings{where} group by tag)"
            " select count(*) as c, max(v) as v from g where tag > 'a'",
            f"select tag, n from readings{where} {combine} select tag, n from readings{self.where()} order by 1, 2",
            f"select count(*) as c from (select id, ok from readings{where} order by id limit 40) x where ok",
        )

    def query(self):
        kinds = [self.rows, self.totals, self.groups] * 2 + [self.newest, self.distinct, self.buckets, self.buckets]
        return self.pick(
            *kinds,
            self.regression,
            self.rollup,
            self.period,
            self.zoned,
            self.windows,
            self.windows,
            self.joins,
            self.subqueries,
            self.subqueries,
        )
