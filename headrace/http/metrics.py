"""/metrics, in Prometheus's text format. Counters start again with the ingest process."""

from collections.abc import Iterable, Iterator, Sequence

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.responses import Response

from headrace.node import Node

Samples = Iterable[tuple[Sequence[str], float]]

_PER_FILTER = {
    "messages": "Messages that were mapped.",
    "rows": "Rows made from messages.",
    "rejects": "Messages, or elements of them, that became rejects.",
    "empty": "Messages with nothing in them.",
}


def exposition(node: Node) -> Response:
    return Response(generate_latest(_Collector(node)), media_type=CONTENT_TYPE_LATEST)


class _Collector:
    def __init__(self, node: Node) -> None:
        self._node = node

    def collect(self) -> Iterator[Metric]:
        health, status = self._node.health(), self._node.status()
        with self._node.ledger.view() as catalog:
            entries, tables = catalog.length, [([dbms], len(tables)) for dbms, tables in catalog.tables.items()]
        for name, meaning, value in (
            ("ready", "1 if /health answers 200.", health.ready),
            ("problems", "Problems that /health lists.", len(health.problems)),
            ("backlog_batches", "Journal batches that are not yet in every database.", health.backlog.batches),
            ("backlog_seconds", "How long the oldest of them has been seen waiting.", health.backlog.seconds),
            ("journal_bytes", "Bytes in the journal.", health.backlog.bytes),
            ("ledger_entries", "Entries in this node's copy of the ledger.", entries),
            ("ledger_in_sync", "1 if the last call to the master worked.", not self._node.membership.error),
        ):
            yield GaugeMetricFamily(f"headrace_{name}", meaning, value)
        yield _gauge("tables", "Tables in the whole network.", ["dbms"], tables)

        connected = (([key], source.connected) for key, source in health.sources.items())
        yield _gauge("source_connected", "1 if the source is connected.", ["source"], connected)
        received = (([key], source.received) for key, source in status.sources.items())
        yield _counter("source_received", "Messages taken from a broker or the listener.", ["source"], received)
        for name, meaning in _PER_FILTER.items():
            samples = (
                ([source, topic_filter], getattr(counts, name))
                for source, filters in status.filters.items()
                for topic_filter, counts in filters.items()
            )
            yield _counter(name, meaning, ["source", "filter"], samples)

        databases = health.databases.items()
        yield _gauge("database_up", "1 if the database takes writes.", ["dbms"], (([n], d.up) for n, d in databases))
        parked = (([name], database.parked) for name, database in databases)
        yield _gauge("parked", "Messages that wait for the master.", ["dbms"], parked)
        stored = (([name], store.rows) for name, store in status.stores.items())
        yield _counter("stored_rows", "Rows committed to the database.", ["dbms"], stored)


def _gauge(name: str, meaning: str, labels: list[str], samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"headrace_{name}", meaning, labels=labels), samples)


def _counter(name: str, meaning: str, labels: list[str], samples: Samples) -> Metric:
    return _filled(CounterMetricFamily(f"headrace_{name}", meaning, labels=labels), samples)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> Metric:
    for labels, value in samples:
        family.add_metric(labels, value)
    return family
