"""Messages that have been received and are not yet in the journal."""

from itertools import compress

from connectors.journal import Batch
from connectors.memo import Memo
from storage import clock


class Arrivals:
    """Readers append to `topics` and `payloads`, and call `stamp` after each read."""

    def __init__(self) -> None:
        self.topics: list[str] = []
        self.payloads: list[bytes] = []
        self.times: list[int] = []
        self._next_time = 0

    def __len__(self) -> int:
        return len(self.topics)

    def add(self, topic: str, payload: bytes) -> None:
        self.topics.append(topic)
        self.payloads.append(payload)

    def stamp(self) -> None:
        """Give the new messages their arrival times, a microsecond apart so that time order is arrival order."""
        first = clock.now()
        if first < self._next_time < first + clock.SECOND:  # Any further ahead, and the clock was set back.
            first = self._next_time
        self._next_time = first + len(self.topics) - len(self.times)
        self.times += range(first, self._next_time)

    def keep(self, wanted: Memo[str, bool]) -> None:
        chosen = list(map(wanted.__getitem__, self.topics))
        self.topics = list(compress(self.topics, chosen))
        self.payloads = list(compress(self.payloads, chosen))
        self.times = list(compress(self.times, chosen))

    def batches(self, source: str, mapping_version: int) -> list[Batch]:
        return [Batch(source, mapping_version, self.topics, self.payloads, self.times)] if self.topics else []

    def clear(self) -> None:
        self.topics, self.payloads, self.times = [], [], []
