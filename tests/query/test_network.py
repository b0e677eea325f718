"""One node, and three operators that mix SQLite and PostgreSQL, hold the same rows and give the same answers."""

import json
import signal
import time
from types import SimpleNamespace

import pytest

from query.errors import SqlError
from query.requests import MISSING_HEADER, NODES_HEADER, WARNING_HEADER, LatestRequest, Tag
from storage.errors import UnavailableError
from tests.query import generator, oracle
from tests.query.asker import Asker, put

QUERIES = 600
BY_DAY = "partition mydb readings using timestamp by 1 day"


@pytest.fixture(scope="module")
def plant(start_module_node, postgres):
    """The first operator is also the master and the coordinator."""
    single, url = start_module_node(wait=False), postgres.new_database_url()
    first = start_module_node("--name", "first", script=BY_DAY)
    joining = ("--role", "operator", "--master", first.address)
    second = start_module_node(*joining, "--name", "second", "--db", url, script=BY_DAY, wait=False)
    third = start_module_node(*joining, "--name", "third", wait=False)
    operators = [first, second.wait_ready(), third.wait_ready()]
    for table, rows in (("readings", generator.readings()), ("limits", generator.limits())):
        put(single.wait_ready(), table, rows)
        for number, operator in enumerate(operators):
            put(operator, table, rows[number::3])
            operator.flush()
    single.flush()
    return SimpleNamespace(operators=operators, one=Asker(single.folder), three=Asker(first.folder), url=url)


def test_generated_queries_agree_with_duckdb(plant):
    duck, wrong, with_rows = oracle.open_oracle(), [], 0
    for seed in range(QUERIES):
        query = generator.Queries(seed).query()
        wanted = oracle.expected(duck, query)
        with_rows += bool(wanted)
        for name, asker in (("one node", plant.one), ("three operators", plant.three)):
            if difference := oracle.difference(query, asker.rows(generator.ours(query)), wanted):
                wrong.append(f"seed {seed}, {name}: {generator.ours(query)}: {difference}")
    assert not wrong, "\n".join(wrong[:10])
    assert QUERIES * 0.7 < with_rows < QUERIES  # Most answers have rows, and some are empty.


def test_a_time_filter_reads_only_its_partitions(plant):
    plan = plant.three.plan(
        "select sum(value) from readings where timestamp >= '2026-03-08' and timestamp < '2026-03-09'"
    )
    for name in ("first", "second"):
        start = next(number for number, line in enumerate(plan) if line.startswith(f"operator {name} (127.0.0.1:"))
        read, skipped = plan[start + 1 : start + 3]
        assert read.startswith("read (1): ") and "2026_03_08" in read
        assert "2026_03_07" in skipped and "2026_03_09" in skipped


@pytest.mark.parametrize(
    ("sql", "sent"),
    [
        ("select ok, count(*), avg(value), stddev(value), last(value) from readings group by ok", 3),
        ("select count(distinct ok) from readings", 3),
        ("select distinct ok from readings", 3),
        ("select id from readings order by value, id limit 4 offset 1", 5),
        ("select * from (select n + 1 as m from readings) x where m > 100", 0),
        ("select median(value) from readings", 200),
    ],
)
def test_operators_send_groups_not_rows(plant, sql, sent):
    assert [line for line in plant.three.plan(sql) if line.startswith("rows sent")] == [f"rows sent: {sent}"] * 3


def test_extend_and_the_choice_of_nodes(plant):
    ports = [node.port for node in plant.operators]
    rows = plant.three.rows("select count(*) from readings", extend=("+node_name as node", "@port", "@table_name"))
    assert rows == [
        {"node": name, "port": port, "table_name": "readings", "count(*)": 200}
        for name, port in zip(("first", "second", "third"), ports, strict=True)
    ]
    assert plant.three.tuples("select min(id) from readings", network=False) == [(0,)]
    assert plant.three.tuples("select min(id) from readings", nodes=(plant.operators[2].address,)) == [(2,)]


def test_times_are_shown_in_the_zone_across_its_change(plant):
    sql = "select distinct timestamp from readings where timestamp between '2026-03-08 06:00Z' and '2026-03-08 08:00Z'"
    shown = [time for (time,) in plant.three.tuples(sql, timezone="et")]
    assert {(time[11:13], time[-6:]) for time in shown} - {("04", "-04:00")} == {("01", "-05:00"), ("03", "-04:00")}


def test_latest_is_the_newest_row_on_any_node(plant):
    _, chunks = plant.three.engine.answer(LatestRequest([Tag("mydb", "nope"), Tag("mydb", "readings")]))
    missing, newest = json.loads(b"".join(chunks))
    assert missing is None
    assert [(newest["timestamp"],)] == plant.one.tuples("select max(timestamp) from readings where timestamp <= now()")


def test_a_fault_of_the_query_on_an_operator_is_not_a_missing_node(plant):
    with pytest.raises(SqlError, match="division by zero"):
        plant.three.rows("select sum(1 / (id - 2)) from readings", subset=True)


def test_an_operator_reconnects_to_its_database(plant, postgres):
    count = "select count(*) from readings"
    assert plant.three.tuples(count) == [(600,)]
    others = "datname = current_database() and pid <> pg_backend_pid()"
    assert postgres.psql(plant.url, f"select pg_terminate_backend(pid, 10000) from pg_stat_activity where {others}")
    assert plant.three.tuples(count) == [(600,)]


def test_a_slow_operator_is_named_within_the_timeout(plant):
    slow = plant.operators[2]
    http = slow.child("http")
    http.send_signal(signal.SIGSTOP)
    try:
        started = time.monotonic()
        with pytest.raises(UnavailableError, match=rf"third \({slow.address}\) failed"):
            plant.three.rows("select count(*) from readings", timeout=2)
        assert time.monotonic() - started < 10
    finally:
        http.send_signal(signal.SIGCONT)


def test_dead_nodes_are_named_and_subset_goes_on_without_them(plant):
    """Last, because it ends the master."""
    master, _, third = plant.operators
    asker, name = Asker(third.folder), f"first ({master.address})"
    assert asker.tuples("select count(*) from readings") == [(600,)]
    master.kill()
    with pytest.raises(UnavailableError, match=r"the operator first .* subset=true"):
        asker.rows("select count(*) from readings")
    head, body = asker.reply("select count(*) from readings", subset=True, format="anylog:json")
    (statistics,) = json.loads(body)["Statistics"]
    assert json.loads(body)["Query"] == [{"count(*)": 400}]
    assert (statistics["Target Nodes"], statistics["Participating Nodes"], statistics["Missing Nodes"]) == (
        3,
        2,
        [name],
    )
    assert "stale" in statistics["Warning"] and "stale" in head.headers[WARNING_HEADER]
    assert (head.headers[MISSING_HEADER], head.headers[NODES_HEADER]) == (name, "2")
    assert asker.rows("select 1 as a from readings limit 1", subset=True, format="anylog:json", stat=False)[
        "Missing Nodes"
    ] == [name]
