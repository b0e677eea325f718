"""Queries over HTTP against InfluxDB, PostgreSQL's own SQL and DuckDB, which runs in process on rows in memory."""

import statistics
from datetime import timedelta
from functools import partial

import adbc_driver_postgresql.dbapi
import duckdb
import polars as pl
import psutil

from benchmarks import data
from benchmarks.baselines import Influx
from benchmarks.bench import Bench, ingest_rate, processes, query_time, report_time, settle, typical
from benchmarks.load import Http, posts, send_http
from tests.support.node import RunningNode
from tests.support.postgres import Postgres

MEASURES = "avg(temperature), max(pressure), count(*)"
INFLUX_MEASURES = "mean(temperature), max(pressure), count(cycles)"
BY_TAG, BY_MINUTE, RAW = "Group by tag", "One-minute buckets", "100,000 raw rows as JSON"
OURS = {
    BY_TAG: f"select tag, {MEASURES} from t0_1 group by tag",
    BY_MINUTE: f"select increments(minute, 1, timestamp) as minute, {MEASURES} from t0_1",
    RAW: "select timestamp, tag, temperature, pressure, cycles from t0_1 limit 100000",
}
STANDARD = {
    BY_TAG: OURS[BY_TAG],
    BY_MINUTE: f"select date_trunc('minute', timestamp) as start, {MEASURES} from t0_1 group by 1 order by 1",
}
_SECOND_STEP = 1_000_000  # So that an hour holds as many rows in a small table as in a large one.


def one_table(bench: Bench) -> None:
    for usual in (2_000_000, 20_000_000):
        frame = data.readings(bench.rows(usual))
        size = f"{frame.height / 1e6:g} M rows"
        influx, duck = _influx_times(bench, frame), _duckdb_times(frame)
        with Postgres(durable=True) as server:
            url = server.new_database_url()
            for back_end, flags in (("SQLite", ()), ("PostgreSQL", ("--db", url))):
                with bench.node(*flags) as node:
                    fill(node, frame)
                    for work, sql in OURS.items():
                        ours = query_time(node, sql)
                        report_time(f"{work}, {size}, {back_end}", ours, "InfluxDB", influx[work])
                        if work in STANDARD:
                            report_time("The same", ours, "DuckDB", duck[work])
                        if work in STANDARD and flags:
                            report_time("The same", ours, "PostgreSQL", _postgres_time(url, STANDARD[work]))
    _recent_rows(bench)


def fill(node: RunningNode, frame: pl.DataFrame, tables: int = 1) -> None:
    ingest_rate(node, partial(send_http, node.port, posts(data.json_arrays(frame), tables)), frame.height)
    settle(*processes(node))


def _recent_rows(bench: Bench) -> None:
    """The two nodes take turns, because the machine's speed drifts by more than they differ."""
    frame = data.readings(bench.rows(20_000_000), _SECOND_STEP)
    queries = {
        "Last 100 rows": "select * from t0_1 order by timestamp desc limit 100",
        "Last hour": f"select * from t0_1 where timestamp > '{frame['timestamp'][-1] - timedelta(hours=1)}'",
    }
    with bench.node() as large, bench.node() as small:
        fill(large, frame)
        fill(small, frame.tail(20_000))
        for work, sql in queries.items():
            turns = [(query_time(large, sql), query_time(small, sql)) for _ in range(5)]
            of_large, of_small = map(statistics.median, zip(*turns, strict=True))
            report_time(f"{work} of {frame.height / 1e6:g} M", of_large, "of 20 k", of_small)


def _influx_times(bench: Bench, frame: pl.DataFrame) -> dict[str, float]:
    first, last = (f"'{frame['timestamp'][at].isoformat()}Z'" for at in (0, -1))
    queries = {
        BY_TAG: f'select {INFLUX_MEASURES} from t0 group by "tag"',
        BY_MINUTE: f"select {INFLUX_MEASURES} from t0 where time >= {first} and time <= {last} group by time(1m)",
        RAW: "select * from t0 limit 100000",
    }
    with Influx(bench.path("influx")) as influx, Http(influx.port) as http:
        influx.ingest_rate(data.line_protocol(frame, 1), frame.height)
        settle(psutil.Process(influx.process.pid))
        assert all(b'"series"' in http.get("/query", db="bench", q=query) for query in queries.values())
        return {work: typical(partial(http.get, "/query", db="bench", q=query)) for work, query in queries.items()}


def _duckdb_times(frame: pl.DataFrame) -> dict[str, float]:
    with duckdb.connect() as connection:
        connection.from_arrow(frame.__arrow_c_stream__()).create("t0_1")
        return {work: typical(lambda sql=sql: connection.execute(sql).fetchall()) for work, sql in STANDARD.items()}


def _postgres_time(url: str, sql: str) -> float:
    with adbc_driver_postgresql.dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute("analyze t0_1")
        return typical(lambda: cursor.execute(sql).fetch_polars())
