"""Less usual payloads and mappings, against the flat case."""

import json
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks import data
from benchmarks.bench import (
    Bench,
    ingest_rate,
    report_rate,
)
from benchmarks.ingest import TABLES, TOPICS, post_rate
from benchmarks.load import posts, publishes, request, send_http, send_mqtt
from tests.support.tools import free_port

POLICY = {
    "id": "p",
    "schema": {
        "timestamp": {"type": "timestamp", "default": "now()"},
        "tag": {"type": "str", "bring": "[tags][tag]"},
        "*": {"type": "*", "bring": ["fields"]},
    },
}
_EPOCH = 1_750_000_000
FIELDS = ("temperature", "pressure", "cycles")


def _arrays(frame: pl.DataFrame) -> list[bytes]:
    return posts(data.json_arrays(frame), TABLES)


def _nested(frame: pl.DataFrame) -> list[bytes]:
    return _arrays(frame.select("timestamp", tags=pl.struct("tag"), fields=pl.struct(*FIELDS)))


def _varying(frame: pl.DataFrame) -> list[bytes]:
    rng, names = random.Random(1), [f"k{number}" for number in range(20)]
    rows = data.with_text_times(frame).iter_rows()
    return _dumped(
        [{"timestamp": row[0], "tag": row[1], **dict(zip(rng.sample(names, 3), row[2:], strict=True))} for row in rows]
    )


def _dumped(rows: list[object]) -> list[bytes]:
    return posts(
        (json.dumps(rows[at : at + data.PER_POST]).encode() for at in range(0, len(rows), data.PER_POST)), TABLES
    )


def _with_bad_rows(frame: pl.DataFrame) -> list[bytes]:
    rows = data.with_text_times(frame).to_dicts()
    for row in rows[50::100]:
        row["temperature"] = "fault"
    return _dumped(list(rows))


def _in_batches(key: str, reading: Callable[[int, float], object], **outer: object) -> Callable[..., list[bytes]]:
    """A gateway's messages, each with a list of readings of several kinds."""

    def requests(frame: pl.DataFrame) -> list[bytes]:
        readings = [reading(number, value) for number, value in enumerate(frame["temperature"])]
        batches = (readings[at : at + data.PER_POST] for at in range(0, len(readings), data.PER_POST))
        return posts((json.dumps({**outer, key: batch}).encode() for batch in batches), 1)

    return requests


def _telegraf(number: int, value: float) -> object:
    kind = number // 4 % 5
    fields = {f"field{kind}_{place}": value + place for place in range(3)}
    return {"fields": fields, "name": f"input{kind}", "tags": {"host": f"h{number % 9}"}, "timestamp": _EPOCH + number}


def _kepware(number: int, value: float) -> object:
    sent = value if number % 5 else number % 3 > 0 if number % 10 else "run"
    return {"id": f"line.tag{number % 100}", "v": sent, "q": True, "t": _EPOCH * 1000 + number}


def _edgex(number: int, value: float) -> object:
    kind, text = ("Float32", f"{value:e}") if number % 4 else ("Int16", str(round(value)))
    return {"origin": _EPOCH * 10**9 + number, "resourceName": f"r{number % 20}", "valueType": kind, "value": text}


def _example(name: str) -> str:
    script = (Path(__file__).parents[1] / "examples" / "mappings" / f"{name}.al").read_text()
    return re.sub(r"name = \w+/#", "name = bench/#", script)


def _puts(frame: pl.DataFrame) -> list[bytes]:
    headers = "User-Agent: AnyLog/1.23\r\ndbms: mydb\r\ntable: t{}\r\nmode: streaming\r\n"
    return [request("/", body, "PUT", headers.format(n % TABLES)) for n, body in enumerate(data.json_arrays(frame))]


@dataclass(frozen=True)
class Payload:
    requests: Callable[[pl.DataFrame], list[bytes]]
    values: int = 5  # In each row.
    script: str = data.subscription()
    stored: float = 1  # The share of rows that are not rejects.


PAYLOADS = {
    "Flat": Payload(_arrays),
    "Bare values": Payload(lambda frame: _dumped(frame["temperature"].to_list()), 1),
    "Nested": Payload(_nested),
    "200 columns": Payload(
        lambda f: _arrays(f.select("timestamp", **{f"c{n}": pl.col("pressure") + n for n in range(199)})), 200
    ),
    "3 of 20 keys, varying": Payload(_varying),
    "Epoch times": Payload(lambda frame: _arrays(frame.with_columns(pl.col("timestamp").dt.epoch("ms")))),
    "1% change of type": Payload(_with_bad_rows),
    "1% rejects": Payload(_with_bad_rows, script=data.subscription(data.EXPLICIT), stored=0.99),
    "PUT": Payload(_puts),
    "A table for each row": Payload(
        _arrays, script=data.subscription('table = "bring [tag]"').replace("dynamic = true", "dynamic = false")
    ),
    "Readings": Payload(
        lambda frame: posts((b'{"site":"north","values":%b}' % body for body in data.json_arrays(frame)), TABLES),
        script=data.subscription("readings = values"),
    ),
    "Mapping policy": Payload(
        _nested,
        script=f"p = {json.dumps({'mapping': POLICY})}\nblockchain insert where policy = !p\n"
        + data.subscription("policy = p"),
    ),
    "Telegraf's policy": Payload(_in_batches("metrics", _telegraf), 6, _example("telegraf")),
    "Kepware's policy": Payload(_in_batches("values", _kepware), 4, _example("kepware")),
    "EdgeX's policy": Payload(_in_batches("readings", _edgex, deviceName="meter"), 4, _example("edgex")),
    "Partitioned by hour": Payload(
        _arrays, script="partition mydb * using timestamp by 1 hour\n" + data.subscription()
    ),
}


def large_posts(bench: Bench) -> None:
    """Each at its usual size and at ten times that, in values a second."""
    flat: dict[int, float] = {}
    post_rate(bench, _arrays(data.readings(200_000)), 200_000)  # The first node of a run is slower.
    for name, payload in PAYLOADS.items():
        for values in (1_000_000, 10_000_000):
            rows = bench.rows(values // payload.values)
            requests = payload.requests(data.readings(rows))
            with bench.node(script=payload.script) as node:
                rate = ingest_rate(node, partial(send_http, node.port, requests), rows, round(rows * payload.stored))
            rate *= payload.values
            report_rate(
                f"{name}, {rows * payload.values / 1e6:g} M values", rate, "flat", flat.setdefault(values, rate)
            )


def _own_keys(kinds: int) -> Callable[[int, bytes], bytes]:
    return lambda number, flat: flat.replace(b"pressure", b"pressure%d" % (number % kinds))


def some_keys(keys: int) -> Callable[[int, bytes], bytes]:
    sample = random.Random(1).sample
    return lambda number, flat: (
        b"%b,%b}"
        % (
            flat.partition(b",")[0],
            b",".join(b'"k%d":%d.5' % (key, number) for key in sample(range(keys), 4)),
        )
    )


OTHER_KINDS = b'{"status":"ok","uptime":5}', b'{"alarm":{"code":7,"text":"hot"}}'
MESSAGES: dict[str, Callable[[int, bytes], bytes]] = {
    "Flat": lambda number, flat: flat,
    "A bare number": lambda number, flat: b"%.2f" % (number / 7),
    "Bare text": lambda number, flat: b"ON" if number % 7 else b"OFF",
    "Three kinds on each topic": lambda number, flat: (flat, *OTHER_KINDS)[number // TOPICS % 3],
    "100 sets of keys": _own_keys(100),
    "1,000 sets of keys": _own_keys(1000),
    "A list of objects": lambda number, flat: flat[:-1] + b',"alarms":[{"code":%d}]}' % number,
    "4 of 20 keys, varying": some_keys(20),
    "4 of 200 keys, varying, on 10 topics": some_keys(200),
}


def small_messages(bench: Bench) -> None:
    """One row a message, into the listener, once the topics are known."""
    flat, rates = data.json_objects(data.readings(rows := bench.rows(500_000))), []
    for name, make in MESSAGES.items():
        chunks = publishes(list(map(make, range(rows), flat)), 10 if name.endswith("10 topics") else TOPICS)
        with bench.node("--listen-mqtt", port := free_port()) as node:
            ingest_rate(node, partial(send_mqtt, port, chunks), rows)
            rates.append(ingest_rate(node, partial(send_mqtt, port, chunks), rows, 2 * rows))
        report_rate(f"{name}, by MQTT", rates[-1], "flat", rates[0])
