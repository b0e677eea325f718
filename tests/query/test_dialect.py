"""AnyLog's dialect and reply shapes, names, errors and namespace paths, on one real node."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from query.errors import SqlError
from query.requests import LatestRequest, Tag
from tests.query.asker import Asker, edit_sqlite, put

READINGS = [
    {"timestamp": "2026-12-01 10:00:05", "tag": "temp", "value": 20.5, "ok": False, "n": 0, "id": None},
    {"timestamp": "2026-12-01 10:00:35.25", "tag": "vibr", "value": 0.25, "ok": True, "n": 1},
    {"timestamp": "2026-12-01 10:01:10", "tag": "temp", "value": 1221.75, "n": 2},
    {"timestamp": "2026-12-02 00:00:15", "tag": "temp", "value": 18.25, "n": 3},
]
WORDS = """time date table index key set values value interval window range rows first last next filter year month day
    count min text char int load update delete lock show comment format partition row replace status type level
    left unknown""".split()  # noqa: SIM905
TEXTS = ["=1+1", "+SUM(A1)", "-2+3", "@x", "\t=x", " =x", "-5", "+1.5e3", "a=b", 'say "hi", ok', "two\nlines\x1b[2J"]
SCRIPT = """
run msg client where broker = rest and topic = (name = # and dbms = mydb and dynamic = true)
run msg client where broker = rest and topic = (name = pool/# and dbms = mydb and dynamic = true and table = pooled)
"""


@pytest.fixture(scope="module")
def node(start_module_node):
    node = start_module_node(script=SCRIPT)
    put(node, "readings", READINGS)
    put(node, "older", [{"timestamp": "2026-01-01 00:00:00", "value": 1, "unit": "C"}])
    put(node, "edited", [{"value": 1}, {"value": 2}])
    put(node, "words", [{**dict.fromkeys(WORDS, 1), "order": 2, "group": 3, "Температура": 4, "तापमान": 5}])
    put(node, "texts", [{"=text": text, "number": -1.5} for text in TEXTS])
    for topic, payloads in {
        "Plant/Line 1/Temp": [{"value": 1}, {"value": 5}, {"value": 3}],
        "Plant/Line 2/Temp": [{"value": 10.5, "namespace": "mine"}],
        "Plant/Line 3/Temp": [{"value": "off"}, {"value": 7}],
        "Plant/Line 3/Door": [{"value": True}],
        "odd": [{"x": "N/A", "timestamp": "1970-01-01T00:00:05Z"}, {"x": "on", "timestamp": "2026-01-01T00:00:00Z"}],
        "pool/a": [
            {"value": 1},
            {"value": 2},
            {"value": 9, "timestamp": (datetime.now(UTC) + timedelta(days=9)).isoformat()},
        ],
        "pool/b/c": [{"value": 4}],
    }.items():
        node.post(topic, payloads)
    node.flush()
    return node


@pytest.fixture(scope="module")
def ask(node):
    return Asker(node.folder)


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("select increments(minute, 1, timestamp), min(n), count(*) from readings", [(0, 2), (2, 1), (3, 1)]),
        (
            "select increments(days, 1, timestamp), tag, sum(n) from readings group by tag",
            [("temp", 2), ("vibr", 1), ("temp", 3)],
        ),
        ("select increments(week, 1, timestamp) as t from readings", [("2026-11-30T00:00:00.000000Z",)]),
        ("select increments(month, 3, timestamp) as t from readings", [("2026-10-01T00:00:00.000000Z",)]),
        (
            "select increments(timestamp, 2), count(*) from readings"
            " where timestamp between '2026-12-01' and '2026-12-03'",
            [(3,), (1,)],
        ),
        ("select n from readings where period(minute, 1, '2026-12-01 12:00', timestamp)", [(1,), (2,)]),
        ("select n from readings where period(s, 1, '2026-12-05', timestamp, and tag = 'vibr')", [(1,)]),
        ("select n from readings where period(hour, 1, '2026-12-01 12:00', timestamp, and tag = 'temp')", [(0,), (2,)]),
        ("select increments(day, 1, timestamp), max(n) from readings order by timestamp desc", [(3,), (2,)]),
        (
            "select increments(day, 1, timestamp), tag, max(n) from readings group by 1, 2 order by 3 limit 1",
            [("vibr", 1)],
        ),
        ("select count(*) from readings group by date_trunc(day, timestamp)", [(3,), (1,)]),
        ("select n & 2, n >> 1, tag::rjust(2) from readings where n = 3", [(2, 1, "mp")]),
        ("select n from readings where period(day, 1, '2020-01-01', timestamp)", []),
        ("select n from readings where timestamp > timestamp('2026-12-02', '-2 hours')", [(3,)]),
        ("select n from readings where timestamp >= date('2026-12-20 10:00', 'start of month', '+1 day')", [(3,)]),
        ("select n from readings where timestamp = '2026-12-01T11:00:05+01:00'", [(0,)]),
        (
            "select now() - 1 hour = now() -60t, now() -1m = now() - interval '1 month', now() + 1w > now() +6d",
            [(True,) * 3],
        ),
        ("select date('now', 'start of day') = current_date", [(True,)]),
        ("select first(value), last(value), range(n), last(ok) from readings", [(20.5, 18.25, 3, True)]),
        (
            "select value::float(1), value::float(%2) as b, n::format(:03) from readings where n = 2",
            [(1221.8, "1,221.75", "002")],
        ),
        (
            "select timestamp::ljust(19), tag::rjust(5), n::str from readings limit 1",
            [("2026-12-01 10:00:05", " temp", "0")],
        ),
        (
            "select timestamp::datetime('%d-%b %H:%M'), tag::replace(t by T)::rstrip from readings limit 1",
            [("01-Dec 10:00", "Temp")],
        ),
        ("select timestamp::timezone(pt)::ljust(13) from readings limit 1", [("2026-12-01 02",)]),
        ("select timestamp::timediff('2026-12-02 11:00:06') from readings limit 1", [("25:00:01",)]),
        ("select value::float(%0) from readings order by value", [("0",), ("18",), ("20",), ("1,222",)]),
        (
            "select timestamp::ljust(10) as d, count(*) from readings group by d order by d desc",
            [("2026-12-02", 1), ("2026-12-01", 3)],
        ),
        (
            "select n from (select *, null::timestamp a, null::text b from readings) x where timestamp > a and tag = b",
            [],
        ),
        ("select n * 49 % 49, value % +0.5 from readings where n = 1", [(0, 0.25)]),
        ("select 7 / 2, n / 2 as h from readings where n = 1", [(3.5, 0.5)]),
        (
            "select id + 1, upper(id), id > now(), coalesce(id, 2), id like 'a' from readings limit 1",
            [(None, None, None, 2, None)],
        ),
        (
            "select id, sum(id), max(id), count(id), avg(id), last(id) from readings group by id",
            [(None, None, None, 0, None, None)],
        ),
        ('select "order", w.group, ТЕМПЕРАТУРА, तापमान from words w', [(2, 3, 4, 5)]),
        ("\ufeff  SELECT Count(*)\r\n FROM MyDb.Readings -- all\r\n;\r\n", [(4,)]),
    ],
)
def test_dialect(ask, sql, rows):
    assert ask.tuples(sql) == rows


@pytest.mark.parametrize("word", WORDS)
def test_a_word_of_sql_can_name_a_column(ask, word):
    sql = "select X, X + 1 as b, max(X) c from words where X = 1 group by X order by X desc".replace("X", word)
    assert ask.rows(sql) == [{word: 1, "b": 2, "c": 1}]


def test_names_are_aliases_or_expressions_without_casts(ask):
    (row,) = ask.rows(
        """select MAX(timestamp)::ljust(19), Count(*), avg(value)::float(2) AS "Mean", min(n + 1) from readings"""
    )
    assert list(row) == ["max(timestamp)", "count(*)", "Mean", "min(n + 1)"]
    assert list(ask.rows("select * from readings")[0]) == [
        "row_id",
        "insert_timestamp",
        "tsd_name",
        "tsd_id",
        *READINGS[0],
    ]


def test_columns_of_a_join_that_share_a_name_get_their_tables(ask):
    join = "from readings a join readings b on b.row_id = a.row_id + 1 order by a.row_id limit 1"
    assert ask.rows(f"select a.row_id, b.row_id, 0 as other {join}") == [{"a.row_id": 1, "b.row_id": 2, "other": 0}]
    (row,) = ask.rows(f"select * {join}")
    assert (row["a.row_id"], row["b.row_id"], len(row)) == (1, 2, 2 * len(ask.rows("select * from readings")[0]))


@pytest.mark.parametrize("time", ["timestamp", "time_bucket('1 minute', timestamp)", "timestamp + interval '1 second'"])
def test_a_stored_time_is_an_instant_as_in_psql(ask, time):
    sql = f"select extract(epoch from ({time}) at time zone 'Asia/Tokyo') - extract(epoch from {time}) from readings"
    assert set(ask.tuples(sql)) == {(9 * 3600,)}


@pytest.mark.parametrize(
    ("sql", "text", "place"),
    [
        ("select valeu from readings", 'no column "valeu"; the nearest is "value"', "valeu"),
        ("select 1\nfrom reading", r'the nearest is "readings" \(at position 15: line 2, column 6\)', "reading"),
        ('select 1 from "plant/+/tmep"', 'no data is under the path .* "plant/line_./temp"', '"plant'),
        ('select 1 from "plant/#/temp"', "# the whole last level", '"plant'),
        ("select 1 from plant/line_1/temp", "double quotes", "/"),
        ("select averge(n) from readings", 'the nearest is "avg"', "averge"),
        ("select n from readings wher n = 1", 'syntax error near "n"', "n = 1"),
        ("select 'abc from readings", "not closed", "'abc"),
        ("select tag, count(*) from readings", "must be in GROUP BY", "tag"),
        ("select 1 from readings where tag > 5", "cannot mix bigint and text", "tag"),
        ("select 1 from readings where timestamp > 'noon'", "not a time", "timestamp"),
        ("select increments(fortnight, 1, timestamp), count(*) from readings", "not a unit", "increments"),
        ("select n::function(n + 1) from readings", "not supported", "n::"),
        (f"select sum({'9' * 38}) from readings", "too large to add up", None),
        ("select n, n from readings", 'two columns of the result are called "n"', None),
        ("delete from readings", "read-only", "delete"),
        ("select 1; drop table readings", "one query at a time", ";"),
        ("copy readings to '/tmp/x'", "read-only", "copy"),
        ("select value & 1 from readings", "needs whole numbers", ...),
        ("select n into other from readings", "INTO in SELECT is not supported", "n into"),
        ("with x as (delete from readings) select 1", "syntax error|not supported", ...),
        ("select * from read_csv('pyproject.toml')", "not supported", "read_csv"),
        ("select * from 'pyproject.toml'", "no table", ...),
        ("select * from _headrace_tables", "no table", "_headrace"),
        ("with recursive x as (select 1) select 1", "RECURSIVE in WITH is not supported", ...),
        ("select 1 from readings group by cube (1, 1, 1, 1, 1, 1, 1)", "at most 64 groupings", ...),
        ("select 1 from readings tablesample system (1)", "not supported", ...),
        ("select 1 from readings order by n fetch first 1 row with ties", "not supported", ...),
        ("select " + "(" * 2000 + "1" + ")" * 2000, "nested too deeply", None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_errors_name_the_cause_and_its_place(ask, sql, text, place):
    with pytest.raises(SqlError, match=text) as caught:
        ask.rows(sql)
    if place is not ...:
        assert caught.value.position == (place and sql.index(place) + 1)


@pytest.mark.parametrize(
    "options",
    [{"timezone": "Mars/Base"}, {"format": "xml"}, {"timeout": 0}, {"extend": ("@x",)}, {"include": ("nope",)}],
)
def test_a_bad_option_is_an_error(ask, options):
    with pytest.raises(SqlError):
        ask.rows("select n from readings", **options)


def test_anylog_formats(ask):
    sql = "select timestamp, tag, value, ok from readings where n in (1, 2)"
    rows = [
        {"timestamp": "2026-12-01 10:00:35.250000", "tag": "vibr", "value": 0.25, "ok": True},
        {"timestamp": "2026-12-01 10:01:10.000000", "tag": "temp", "value": 1221.75, "ok": None},
    ]
    reply = ask.rows(sql, format="anylog:json")
    assert reply == {"Query": rows, "Statistics": [{"Count": 2, "Time": reply["Statistics"][0]["Time"], "Nodes": 1}]}
    assert ask.rows(sql, format="anylog:json:list", stat=False) == rows
    assert list(map(json.loads, ask.text(sql, format="anylog:json:output", stat=False).splitlines())) == rows
    assert ask.rows(f"{sql} and false", format="anylog:json", stat=False) == {"Query": []}
    table, statistics = ask.text(sql, format="anylog:table", timezone="Asia/Tokyo").split("\n\n")
    assert table.splitlines() == [
        "",
        "timestamp                  tag  value   ok  ",
        "-------------------------- ---- ------- ---- ",
        "2026-12-01 19:00:35.250000 vibr    0.25 True ",
        "2026-12-01 19:01:10.000000 temp 1221.75 None ",
    ]
    assert json.loads(statistics)["Statistics"][0]["Count"] == 2


def test_text_cannot_steer_a_terminal_or_a_spreadsheet(ask):
    sql = 'select text as "=text", number from texts'
    assert "two\\nlines\\x1b[2J" in ask.text(sql, format="anylog:table")
    exact, safe = (list(csv.reader(io.StringIO(ask.text(sql, format=format)))) for format in ("csv:raw", "csv"))
    assert exact == [["=text", "number"], *([text, "-1.5"] for text in TEXTS)]
    assert safe == [["'" * (number < 7) + text, other] for number, (text, other) in enumerate(exact)]


@pytest.mark.parametrize(("format", "read"), [("arrow", pl.read_ipc_stream), ("parquet", pl.read_parquet)])
@pytest.mark.parametrize("count", [0, 4])
def test_binary_formats_keep_types(ask, format, read, count):
    sql = f"select timestamp, n, value, ok, id, timestamp::date as d, sum(row_id) over () s from readings limit {count}"
    rows = read(io.BytesIO(ask.reply(sql, format=format)[1]))
    assert rows.dtypes == [pl.Datetime("us", "UTC"), pl.Int64, pl.Float64, pl.Boolean, pl.String, pl.Date, pl.Int64]
    assert rows["n"].to_list() == list(range(count))


def test_whole_numbers_are_integers_but_never_by_rounding(ask):
    sql = "select value from edited"
    assert ask.text(sql) == '[{"value":1},{"value":2}]'
    assert ask.text("select sum(value) s, avg(value * 2) a from edited") == '[{"s":3,"a":3.0}]'
    edit_sqlite(ask.folder, "update edited set value = 2.5 where value = 2")
    assert ask.tuples(sql) == [(1,), (2.5,)]
    assert pl.read_ipc_stream(ask.reply(sql, format="arrow")[1])["value"].to_list() == [1, 2.5]


def test_include_reads_other_tables_as_part_of_this_one(ask):
    rows = ask.tuples("select count(*), max(unit) from readings", include=("mydb.older",), extend=("@table_name",))
    assert rows == [("older", 1, "C"), ("readings", 4, None)]


@pytest.mark.parametrize("path", ["plant/+/temp", "Plant/+/Temp", "PLANT/+/TEMP"])
def test_a_path_with_wildcards_is_a_table(ask, path):
    assert ask.tuples(f'select namespace, sum(value), max(value_str), max(namespace_2) from "{path}" group by 1') == [
        ("plant/line_1/temp", 9, None, None),
        ("plant/line_2/temp", 10.5, None, "mine"),
        ("plant/line_3/temp", 7, "off", None),
    ]


def test_paths(ask):
    assert ask.tuples('select value, value_str, value_bool from "plant/line_3/#" order by 1, 2') == [
        (7, None, None),
        (None, "off", None),
        (None, None, True),
    ]
    assert ask.tuples('select value, value_num from "Plant/Line 3/Temp"') == [("off", None), (None, 7)]
    assert ask.tuples('select first(value), last(value) from "plant/line_1/temp"') == [(1, 3)]  # Equal times.
    assert ask.tuples("""select count(*) from "#" where namespace = 'plant/line_1/temp'""") == [(3,)]
    assert ask.tuples('select namespace, count(*) from "pool/#" group by 1') == [("pool/a", 3), ("pool/b/c", 1)]
    assert ask.tuples('select value from "pool/b/+" order by timestamp desc limit 1') == [(4,)]


def test_a_sibling_of_its_own_column_s_type_stays_apart(ask):
    unset, usual = ask.rows("select * from odd_1")
    assert (unset["x"], unset["x_str"], unset["timestamp_ts"]) == (None, "N/A", "1970-01-01T00:00:05.000000Z")
    assert (usual["x"], usual["x_str"], usual["timestamp"]) == ("on", None, "2026-01-01T00:00:00.000000Z")


def test_curated_paths_count_each_object_once_and_keep_their_conditions(node, ask):
    def insert(**policy):
        node.command("blockchain insert where policy = !p", body=f"<p={json.dumps({'uns': policy})}>")
        return node.json(f"blockchain get uns where namespace = {policy['namespace']}")[0]["uns"]["id"]

    site = insert(name="site", namespace="site")
    (leaf,) = node.json("blockchain get uns where namespace = plant/line_1/temp")
    for name in ("oven", "again"):
        insert(name=name, namespace=f"site/{name}", parent=site, object_id=leaf["uns"]["object_id"])
    for tag in ("temp", "vibr"):
        insert(name=tag, namespace=f"site/{tag}", parent=site, dbms="mydb", table="readings", where=f"tag = '{tag}'")
    counts = ask.tuples('select namespace, count(*) from "site/#" group by 1')
    assert counts == [("site/oven", 3), ("site/temp", 3), ("site/vibr", 1)]
    assert ask.tuples('select count(*) from "site/+"') == [(7,)]


def test_a_curated_tag_can_narrow_a_generated_object(node, ask):
    for name, path in (("own", "plant/line_1/temp"), ("shared", "pool/a")):
        object_id = node.json(f"blockchain get uns where namespace = {path}")[0]["uns"]["object_id"]
        policy = {"name": name, "namespace": name, "object_id": object_id, "where": "value = 1"}
        node.command("blockchain insert where policy = !p", body=f"<p={json.dumps({'uns': policy})}>")
        assert ask.tuples(f'select namespace, value from "{name}"') == [(name, 1)]
        assert node.http.post("/console/latest", json=[{"path": name}]).json()[0]["value"] == 1
        policy_id = node.command(f"blockchain get uns where name = {name} bring [uns][id]")
        node.command(f"blockchain delete policy where id = {policy_id}")


def test_latest_ignores_the_future(ask):
    _, chunks = ask.engine.answer(LatestRequest([Tag("mydb", "pooled", "pool/a"), Tag("mydb", "pooled", "pool/x")]))
    newest, none = json.loads(b"".join(chunks))
    assert (newest["value"], newest["namespace"], none) == (2, "pool/a", None)
