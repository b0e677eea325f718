"""Consumes Kafka topics in a consumer group. Offsets commit with the journal batch, and then to the group."""

import logging
import re
from typing import Any, cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from connectors.arrivals import Arrivals
from connectors.connector import Connector, Plan
from connectors.kafka_offsets import Offsets, Partition, positions
from connectors.kafka_topics import HEADER, pattern, to_path
from connectors.memo import Memo
from storage.config.sources import KafkaSource
from storage.errors import UnavailableError

log = logging.getLogger(__name__)

_BATCH_RECORDS = 20_000
_POLL_SECONDS = 0.05  # consume() waits this out unless the batch fills.
_IDLE_SECONDS = 0.25
_ASK_SECONDS = 2.0
_HOLD_SECONDS = 1.0
_INTERNAL_TOPICS = "^(__|_schemas$|_confluent)"


class KafkaConnector(Connector[KafkaSource]):
    def run_session(self, source: KafkaSource) -> None:
        try:
            member = _Member(self, source)
            try:
                while self.wants(source):
                    member.step()
            finally:
                member.close()
        except KafkaException as error:
            raise UnavailableError(f"Kafka: {error.args[0].str()}") from error


class _Member:
    """One membership of the group. librdkafka reconnects by itself, and calls back only inside our own calls."""

    def __init__(self, connector: KafkaConnector, source: KafkaSource) -> None:
        self._connector = connector
        self._source = source
        self._group = source.group or _default_group(source, connector.plan.config.identity.folder_id)
        self._arrivals = Arrivals()
        self._paths: Memo[str, str] = Memo(to_path)
        self._keys: Memo[bytes, str] = Memo(lambda key: key.decode(errors="replace"))
        self._patterns: list[str] = []
        self._plan: Plan[KafkaSource] | None = None
        self._next: dict[Partition, int] = {}  # For each partition that is ours, the first offset not journalled.
        self._reachable = False
        self._joining = False
        self._revoked = False
        self._last_error = ""
        self._consumer = Consumer(_settings(source, self._group) | {"error_cb": self._on_error, "logger": log})

    def step(self) -> None:
        probed = not self._reachable
        if probed:
            self._reach()
        plan = self._connector.plan
        if self._reachable and plan.filters:
            if plan is not self._plan:
                self._subscribe(plan)
            if not self._joining:
                self._connector.confirm(plan)
        self._revoked = False
        first = self._consumer.poll(_IDLE_SECONDS)
        records = [] if first is None else [first, *self._consumer.consume(_BATCH_RECORDS, _POLL_SECONDS)]
        if probed and not self._reachable:  # Only now, since polling brings the errors that say why.
            self._connector.report(f"cannot reach {self._source.servers}: {self._last_error}")
        if any(map(Message.error, records)):
            records = self._without_errors(records)
        if records and self._revoked:  # Some may be another member's by now.
            self._rewind()
        elif records and not self._store(records):
            self._rewind()  # Holding on to them without polling would get us expelled from the group.
            self._connector.pause(_HOLD_SECONDS)

    def close(self) -> None:
        self._consumer.close()

    def _reach(self) -> None:
        try:
            cluster = str(self._consumer.list_topics(timeout=_ASK_SECONDS).cluster_id)
        except KafkaException as error:
            self._last_error = self._last_error or error.args[0].str()
        else:
            if self._plan is None:
                self._offsets = Offsets(self._consumer, self._connector.journal, cluster, self._group)
            elif cluster != self._offsets.cluster:
                raise UnavailableError(f"{self._source.servers} is now another cluster")
            self._reachable, self._last_error = True, ""

    def _subscribe(self, plan: Plan[KafkaSource]) -> None:
        filters = [to_path(self._source.kafka_topic)] if self._source.kafka_topic else plan.filters
        patterns = sorted(map(pattern, filters))
        if patterns != self._patterns:
            if self._source.reset == "latest":  # Then a record counts only from when its partition is ours.
                topics = self._consumer.list_topics(timeout=_ASK_SECONDS).topics
                self._joining = any(re.match(wanted, topic) for wanted in patterns for topic in topics)
            self._consumer.subscribe(patterns, self._on_assign, self._on_revoke, self._on_lost)
        self._plan, self._patterns = plan, patterns

    def _store(self, records: list[Message]) -> bool:
        topics = cast(list[str], list(map(Message.topic, records)))
        partitions = zip(topics, map(Message.partition, records), strict=True)
        last = cast(dict[Partition, Message], dict(zip(partitions, records, strict=True)))
        offsets = {partition: cast(int, record.offset()) + 1 for partition, record in last.items()}
        self._arrivals.clear()
        self._arrivals.topics = self._paths_of(records, topics)
        self._arrivals.payloads = [value or b"" for value in map(Message.value, records)]
        self._arrivals.stamp()
        if not self._connector.store(self._arrivals, self._offsets.marks(offsets)):
            return False
        self._next |= offsets
        self._offsets.commit(offsets, wait=False)
        return True

    def _paths_of(self, records: list[Message], topics: list[str]) -> list[str]:
        if self._source.path_from == "topic":
            return list(map(self._paths.__getitem__, topics))
        if self._source.path_from == "key":
            keys: list[Any] = list(map(Message.key, records))
        else:
            name = self._source.path_from.removeprefix(HEADER)
            keys = [dict(headers or ()).get(name) for headers in map(Message.headers, records)]
        return [self._keys[key] if key else self._paths[topic] for key, topic in zip(keys, topics, strict=True)]

    def _rewind(self) -> None:
        self._consumer.assign(positions(self._next))

    def _without_errors(self, records: list[Message]) -> list[Message]:
        for error in filter(None, map(Message.error, records)):
            # A pattern that matches nothing yet is no fault, and librdkafka rejoins by itself after a long pause.
            if error.code() not in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._MAX_POLL_EXCEEDED):
                raise KafkaException(error)
        return [record for record in records if not record.error()]

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        assigned = [(partition.topic, partition.partition) for partition in partitions]
        # The default group has no other member.
        self._next = self._offsets.starts(assigned, shared=self._source.group is not None, at_end=self._joining)
        self._joining = False
        self._rewind()

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if self._reachable and self._next:
            self._offsets.commit(self._next, wait=True)
        self._on_lost(consumer, partitions)

    def _on_lost(self, _consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        self._next, self._revoked = {}, True

    def _on_error(self, error: KafkaError) -> None:
        if error.fatal():
            raise KafkaException(error)
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()
        if error.code() in (KafkaError._ALL_BROKERS_DOWN, KafkaError._AUTHENTICATION, KafkaError._SSL):
            self._reachable = False


def _default_group(source: KafkaSource, folder_id: str) -> str:
    return "-".join(filter(None, ("headrace", folder_id, source.kafka_topic)))


def _settings(source: KafkaSource, group: str) -> dict[str, Any]:
    protocols = ("SASL_SSL", "SASL_PLAINTEXT") if source.user else ("SSL", "PLAINTEXT")
    settings: dict[str, Any] = {
        "bootstrap.servers": source.servers,
        "group.id": group,
        "client.id": "headrace",
        "security.protocol": protocols[source.tls is None],
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "auto.offset.reset": "earliest",  # An offset that has expired must not skip what is left.
        "topic.metadata.refresh.interval.ms": 2000,  # How soon a new topic is found.
        "metadata.max.age.ms": 900_000,
        "topic.blacklist": _INTERNAL_TOPICS,
        "session.timeout.ms": 6000,  # How long a restarted node waits for its dead self to leave the group.
        "heartbeat.interval.ms": 1000,
        "reconnect.backoff.max.ms": 3000,
        "fetch.wait.max.ms": 100,
        "fetch.queue.backoff.ms": 10,
        "queued.max.messages.kbytes": 32 * 1024,
        "log_level": 2,  # Errors reach the status instead, once.
    }
    if source.user:
        settings["sasl.mechanism"] = source.sasl_mechanism.upper()
        settings |= {"sasl.username": source.user, "sasl.password": source.password}
    if tls := source.tls:
        settings |= {"ssl.ca.location": tls.ca, "ssl.certificate.location": tls.cert, "ssl.key.location": tls.key}
    return {name: value for name, value in settings.items() if value is not None}
