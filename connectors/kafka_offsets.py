"""Where each partition resumes. The journal knows what we stored, and the group what other members did."""

import logging
import time
from collections.abc import Iterable

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition

from connectors.journal import Journal

log = logging.getLogger(__name__)

_ASK_SECONDS = 10.0
_HANDOVER_SECONDS = 1.0

Partition = tuple[str, int]


class Offsets:
    def __init__(self, consumer: Consumer, journal: Journal, cluster: str, group: str) -> None:
        self.cluster = cluster  # An offset means nothing on another cluster, even at the same address.
        self._consumer = consumer
        self._journal = journal
        self._prefix = f"kafka {cluster} {group} "

    def marks(self, offsets: dict[Partition, int]) -> dict[str, bytes]:
        return {f"{self._prefix}{topic} {number}": b"%d" % offset for (topic, number), offset in offsets.items()}

    def commit(self, offsets: dict[Partition, int], wait: bool) -> None:
        """Tell the group, for the member that gets these partitions next."""
        if known := [position for position in positions(offsets) if position.offset >= 0]:
            try:
                self._consumer.commit(offsets=known, asynchronous=not wait)  # type: ignore[call-overload]
            except KafkaException as error:
                log.info("Kafka's group did not take our offsets yet: %s", error.args[0].str())

    def starts(self, assigned: list[Partition], shared: bool, at_end: bool) -> dict[Partition, int]:
        """The first offset to read in each partition after a rebalance. With `at_end`, an unread one is skipped.

        A crash or the rebalance itself can have kept a member's last offsets from the group. So each member first
        commits all that its journal knows, also for partitions it has lost, and gives the others a moment to do so.
        """
        stored = {}
        for key, value in self._journal.marks(self._prefix).items():
            topic, number = key.removeprefix(self._prefix).split()
            stored[topic, int(number)] = int(value)
        committed = self._committed(stored)
        self.commit({each: stored[each] for each, offset in committed.items() if stored[each] > offset}, wait=True)
        if shared:
            time.sleep(_HANDOVER_SECONDS)
        committed = self._committed(assigned)
        starts = {each: max(committed.get(each, -1), stored.get(each, -1)) for each in assigned}
        unread = [each for each in assigned if starts[each] < 0]
        if at_end and unread:
            ends = {each: self._end(each) for each in unread}
            self._journal.append([], marks=self.marks(ends))
            self.commit(ends, wait=False)
            return starts | ends
        return starts | dict.fromkeys(unread, OFFSET_BEGINNING)

    def _committed(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        asked = [TopicPartition(*partition) for partition in partitions]
        answers = self._consumer.committed(asked, timeout=_ASK_SECONDS) if asked else []
        return {(answer.topic, answer.partition): answer.offset for answer in answers if not answer.error}

    def _end(self, partition: Partition) -> int:
        return self._consumer.get_watermark_offsets(TopicPartition(*partition), timeout=_ASK_SECONDS)[1]


def positions(offsets: dict[Partition, int]) -> list[TopicPartition]:
    return [TopicPartition(topic, number, offset) for (topic, number), offset in offsets.items()]
