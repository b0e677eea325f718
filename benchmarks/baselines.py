"""What Headrace is measured against."""

import json
import multiprocessing
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any

import httpx
import paho.mqtt.client as mqtt
import polars as pl
from adbc_driver_manager import dbapi
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.bench import timed
from benchmarks.load import HOST, Http, request, send_http
from tests.support.tools import free_port, require, wait_for

_WINDOW = 100_000


class Influx:
    """InfluxDB 1.6 with its defaults, which sync each write."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.port = free_port()
        (folder / "conf").write_text(f"""
            reporting-enabled = false
            reporting-disabled = true
            bind-address = "{HOST}:{free_port()}"
            [meta]
            dir = "{folder}/meta"
            [data]
            dir = "{folder}/data"
            wal-dir = "{folder}/wal"
            query-log-enabled = false
            [monitor]
            store-enabled = false
            [http]
            bind-address = "{HOST}:{self.port}"
            log-enabled = false
        """)
        self.process = subprocess.Popen(
            [require("influxd"), "-config", folder / "conf"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_for(self._create_database)

    def __enter__(self) -> "Influx":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def _create_database(self) -> bool:
        try:
            url = f"http://{HOST}:{self.port}/query"
            return httpx.post(url, params={"q": "create database bench"}, trust_env=False).is_success
        except httpx.TransportError:
            return False

    def ingest_rate(self, bodies: Sequence[bytes], rows: int, connections: int = 4) -> float:
        requests = [request("/write?db=bench", body) for body in bodies]
        seconds = timed(lambda: send_http(self.port, requests, connections))
        with Http(self.port) as http:
            reply = json.loads(http.get("/query", db="bench", q="select count(cycles) from /.*/"))
        assert sum(series["values"][0][1] for series in reply["results"][0]["series"]) == rows
        return rows / seconds


def bare_adbc_rate(connection: dbapi.Connection, frame: pl.DataFrame, tables: int, postgres: bool) -> float:
    """Ready-made Arrow into tables like Headrace's, with one commit for each of its windows."""
    time_type, when = ("timestamptz", pl.Datetime("us", "UTC")) if postgres else ("integer", pl.Int64())
    real, whole = ("double precision", "bigint") if postgres else ("real", "integer")
    frame = frame.select(
        row_id=pl.int_range(pl.len()),
        insert_timestamp=pl.col("timestamp").cast(when),
        tsd_name=pl.lit("1"),
        tsd_id=pl.lit(1, pl.Int64),
        timestamp=pl.col("timestamp").cast(when),
        tag="tag",
        temperature="temperature",
        pressure="pressure",
        cycles=pl.col("cycles").cast(pl.Float64),
    )
    with connection, connection.cursor() as cursor:
        for pragma in () if postgres else ("journal_mode = wal", "synchronous = full"):
            cursor.execute(f"pragma {pragma}")
        for table in range(tables):
            cursor.execute(
                f"create table t{table} (row_id {whole} primary key, insert_timestamp {time_type}, tsd_name text, "
                f"tsd_id {whole}, timestamp {time_type}, tag text, temperature {real}, pressure {real}, cycles {real})"
            )
            cursor.execute(f"create index t{table}_time on t{table} (timestamp)")
        windows = [list(window.iter_slices(_WINDOW // tables)) for window in frame.iter_slices(_WINDOW)]

        def insert() -> None:
            for window in windows:
                cursor.execute("begin")
                for table, part in enumerate(window):
                    cursor.adbc_ingest(f"t{table}", part, mode="append")
                cursor.execute("commit")

        return frame.height / timed(insert)


def _count_messages(port: int, count: int, subscribed: Event, done: Event) -> None:
    seen = 0

    def on_message(client: mqtt.Client, *_: Any) -> None:
        nonlocal seen
        seen += 1
        if seen == count:
            done.set()
            client.disconnect()

    client = mqtt.Client(CallbackAPIVersion.VERSION2)
    client.on_message, client.on_subscribe = on_message, lambda *_: subscribed.set()
    client.connect(HOST, port)
    client.subscribe("bench/#", qos=1)
    client.loop_forever()


@contextmanager
def _started(target: Callable[..., None], *arguments: object) -> Iterator[None]:
    process = multiprocessing.get_context("fork").Process(target=target, args=arguments)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def bare_paho_rate(port: int, publish: Callable[[], None], count: int) -> float:
    subscribed, done = multiprocessing.Event(), multiprocessing.Event()
    with _started(_count_messages, port, count, subscribed, done):
        assert subscribed.wait(30)
        started = time.perf_counter()
        publish()
        assert done.wait(600)
        return count / (time.perf_counter() - started)
