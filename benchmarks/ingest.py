"""Ingest against InfluxDB, bare ADBC and bare paho."""

from datetime import datetime
from functools import partial

import adbc_driver_postgresql.dbapi
import adbc_driver_sqlite.dbapi
import msgspec

from benchmarks import data
from benchmarks.baselines import Influx, bare_adbc_rate, bare_paho_rate
from benchmarks.bench import Bench, ingest_rate, median_rates, report_rate, stored, timed
from benchmarks.load import posts, publishes, send_http, send_mqtt
from storage import clock
from storage.folder import DataFolder
from storage.status import read_status
from tests.support.kafka import Kafka
from tests.support.mosquitto import Mosquitto
from tests.support.node import RunningNode, headrace
from tests.support.postgres import Postgres
from tests.support.tools import free_port, wait_for

TABLES, TOPICS = 100, 1000
MAPPINGS = {"generic": "", "explicit": data.EXPLICIT}


def post_rate(
    bench: Bench, requests: list[bytes], rows: int, *flags: object, script: str | None = None, connections: int = 4
) -> float:
    with bench.node(*flags, script=script) as node:
        return ingest_rate(node, partial(send_http, node.port, requests, connections), rows)


def large_posts(bench: Bench) -> None:
    frame = data.readings(rows := bench.rows(3_000_000))
    requests, lines = posts(data.json_arrays(frame), TABLES), data.line_protocol(frame, TABLES)

    def one_round() -> dict[str, float]:
        bare = adbc_driver_sqlite.dbapi.connect(str(bench.path("bare")), autocommit=True)
        return {
            "bare ADBC": bare_adbc_rate(bare, frame, TABLES, False),
            "InfluxDB": _influx_rate(bench, lines, rows),
            **{name: post_rate(bench, requests, rows, script=data.subscription(how)) for name, how in MAPPINGS.items()},
        }

    rates = median_rates(one_round)
    for name in MAPPINGS:
        report_rate(f"1,000-row POSTs, 100 tables, SQLite, {name}", rates[name], "InfluxDB", rates["InfluxDB"])
        report_rate("The same", rates[name], "bare ADBC", rates["bare ADBC"])


def _influx_rate(bench: Bench, bodies: list[bytes], rows: int, connections: int = 4) -> float:
    with Influx(bench.path("influx")) as influx:
        return influx.ingest_rate(bodies, rows, connections)


def large_posts_on_postgres(bench: Bench) -> None:
    frame = data.readings(rows := bench.rows(3_000_000))
    requests = posts(data.json_arrays(frame), TABLES)
    with Postgres(durable=True) as server:
        bare = bare_adbc_rate(
            adbc_driver_postgresql.dbapi.connect(server.url("postgres"), autocommit=True), frame, TABLES, True
        )
    for name, options in MAPPINGS.items():
        with Postgres(durable=True) as server:
            ours = post_rate(
                bench, requests, rows, "--db", server.new_database_url(), script=data.subscription(options)
            )
        report_rate(f"1,000-row POSTs, 100 tables, PostgreSQL, {name}", ours, "bare ADBC", bare)


def single_row_posts(bench: Bench) -> None:
    frame = data.readings(rows := bench.rows(100_000))
    requests, lines = posts(data.json_objects(frame), TABLES), data.line_protocol(frame, TABLES, per_post=1)
    rates = median_rates(
        lambda: {
            "InfluxDB": _influx_rate(bench, lines, rows, connections=16),
            "Headrace": post_rate(bench, requests, rows, connections=16),
        }
    )
    report_rate("Single-row POSTs, 16 connections", rates["Headrace"], "InfluxDB", rates["InfluxDB"])


def streams(bench: Bench) -> None:
    payloads = data.json_objects(data.readings(bench.rows(1_000_000)))
    rates = median_rates(partial(_stream_rates, bench, payloads))
    paho = rates.pop("bare paho")
    for work, ours in rates.items():
        report_rate(work, ours, "bare paho", paho)


def _stream_rates(bench: Bench, payloads: list[bytes]) -> dict[str, float]:
    rows, chunks = len(payloads), publishes(payloads, TOPICS)
    settings = ["max_inflight_messages 0", f"max_queued_messages {rows}", "persistence false"]
    with Mosquitto(bench.path("mosquitto"), settings=settings) as broker:
        publish = partial(send_mqtt, broker.port, chunks)
        paho = bare_paho_rate(broker.port, publish, rows)
        with bench.node("--mqtt", f"mqtt://127.0.0.1:{broker.port}/bench/#") as node:
            wait_for(lambda: all(source.connected for source in read_status(DataFolder(node.folder)).sources.values()))
            through_broker = ingest_rate(node, lambda: (publish(), _await_received(node, rows)), rows)
    with bench.node("--listen-mqtt", port := free_port()) as node:
        direct = ingest_rate(node, partial(send_mqtt, port, chunks), rows)
    return {
        "bare paho": paho,
        "QoS 1 through Mosquitto, 1,000 topics": through_broker,
        "QoS 1 into the listener": direct,
        "Kafka (a backlog in the mock cluster)": _kafka_rate(bench, payloads),
        "`headrace replay`, less the time that an empty capture takes": _replay_rate(bench, payloads),
    }


def _received(node: RunningNode) -> int:
    return sum(source.received for source in read_status(DataFolder(node.folder)).sources.values())


def _await_received(node: RunningNode, count: int) -> None:
    wait_for(lambda: _received(node) >= count, 600)


def _kafka_rate(bench: Bench, payloads: list[bytes]) -> float:
    """Joining a group takes the mock seconds, so the clock starts at the first record's arrival."""
    with Kafka() as cluster:
        for number in range(topics := 100):
            cluster.publish(f"bench.t{number}", payloads[number::topics])
        with bench.node("--kafka", f"kafka://{cluster.servers}/bench.#") as node:
            _await_received(node, len(payloads))
            node.flush()
            ended = clock.now()
            assert stored(node) == len(payloads)
            ((first,),) = map(dict.values, node.sql('select min(insert_timestamp) from "bench/#"'))
            return len(payloads) * clock.SECOND / (ended - clock.to_micros(datetime.fromisoformat(first)))


def _replay_rate(bench: Bench, payloads: list[bytes]) -> float:
    capture, folder, when = bench.path("capture"), bench.path("replayed"), clock.to_iso(clock.now())
    lines = (
        {"topic": f"bench/t{n % TOPICS}", "payload": payload.decode(), "time": when}
        for n, payload in enumerate(payloads)
    )
    capture.write_bytes(msgspec.json.Encoder().encode_lines(lines))
    (empty := bench.path("empty")).touch()
    seconds = timed(lambda: headrace("replay", capture, "--data", folder, check=True))
    seconds -= timed(lambda: headrace("replay", empty, "--data", bench.path("unused"), check=True))
    node = RunningNode(folder).start()
    try:
        assert stored(node) == len(payloads)
    finally:
        node.kill()
    return len(payloads) / seconds
