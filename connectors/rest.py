"""Messages that arrive by HTTP. Requests that wait together share one sync of the journal."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from connectors.journal import Batch, Journal
from connectors.memo import Memo
from storage import clock
from storage.config.sources import PUT, REST
from storage.config.store import Config, ConfigStore
from storage.errors import HeadraceError, LimitError
from storage.topics import matches

_FULL_GROUP = 256

_Request = tuple[str, str, bytes, int, asyncio.Future[None]]  # Source, topic, payload, arrival, and its answer.
_Refusal = tuple[type[HeadraceError], str]


class NoSubscriptionError(HeadraceError):
    pass


class RestIntake:
    """Used from one event loop. The journal is written on a thread, so a slow disk holds up no other request."""

    def __init__(self, config_store: ConfigStore, journal: Journal) -> None:
        self._config_store = config_store
        self._journal = journal
        self._writer = ThreadPoolExecutor(1, "rest-journal")
        self._waiting: list[_Request] = []
        self._committing: asyncio.Task[None] | None = None
        self._use(config_store.read())

    def accept(self, source: str, topic: str, payload: bytes) -> asyncio.Future[None]:
        """Await this: it ends once the message is synced to the journal, or raises the reason why it is not."""
        loop = asyncio.get_running_loop()
        answer = loop.create_future()
        self._waiting.append((source, topic, payload, clock.now(), answer))
        if self._committing is None:
            self._committing = loop.create_task(self._commit_all())
        return answer

    def first_topic(self) -> str:
        """The topic of a message that names none: that of the first REST filter that spells one out."""
        for topic_filter in _filters(self._config_store.read()):
            topic = topic_filter.removesuffix("/#")
            if "#" not in topic and "+" not in topic:
                return topic
        raise NoSubscriptionError("the message has no topic, and no REST subscription names one: send a `topic` header")

    async def close(self) -> None:
        if self._committing is not None:
            await self._committing
        self._writer.shutdown()

    def _use(self, config: Config) -> None:
        self._config = config
        self._refusals = {
            REST: Memo(partial(_refusal, _filters(config), config.limits.topic_levels)),
            PUT: Memo(partial(_refusal, ["#"], config.limits.topic_levels)),
        }

    async def _commit_all(self) -> None:
        try:
            while self._waiting:
                await self._gather()
                group, self._waiting = self._waiting, []
                try:
                    await self._commit(group)
                except Exception as error:  # Each request reports it.
                    for *_, answer in group:
                        if not answer.done():
                            answer.set_exception(error)
                await asyncio.sleep(0)  # Let the answers go out, so that their clients join the next group.
        finally:
            self._committing = None

    async def _gather(self) -> None:
        """A sync costs as much as several requests, so let the loop run for as long as it brings more of them."""
        count = 0
        while count < len(self._waiting) < _FULL_GROUP:
            count = len(self._waiting)
            await asyncio.sleep(0)  # One turn reads the sockets,
            await asyncio.sleep(0)  # and the next runs their handlers.

    async def _commit(self, group: list[_Request]) -> None:
        # Read after the group arrived, so a subscription made before any of its requests applies to them.
        config = self._config_store.read()
        if config is not self._config:
            self._use(config)
        limit = config.limits.message_bytes
        batches: list[Batch] = []
        for source, topic, payload, arrival, answer in group:
            refusal = self._refusals[source][topic]
            if len(payload) > limit:
                refusal = LimitError, f"the message has {len(payload)} bytes, past the limit message_bytes = {limit}"
            if refusal:
                if not answer.done():
                    answer.set_exception(refusal[0](refusal[1]))
                continue
            if not batches or batches[-1].source != source:
                batches.append(Batch(source, config.mapping_version))
            batch = batches[-1]
            batch.topics.append(topic)
            batch.payloads.append(payload)
            batch.times.append(arrival)
        if batches:
            loop = asyncio.get_running_loop()
            await loop.run_in_executor(self._writer, self._journal.append, batches, config.limits.journal_bytes)
        for request in group:
            if not request[-1].done():
                request[-1].set_result(None)


def _filters(config: Config) -> list[str]:
    return [rule.filter for rule in config.mapping().rules.get(REST, [])]


def _refusal(filters: list[str], topic_levels: int, topic: str) -> _Refusal | None:
    if not topic:
        return HeadraceError, "the topic is empty"
    if topic.encode(errors="replace").decode() != topic:
        return HeadraceError, f"the topic {topic!r} is not UTF-8"
    if (levels := topic.count("/") + 1) > topic_levels:
        return LimitError, f"the topic has {levels} levels, past the limit topic_levels = {topic_levels}"
    if not any(matches(topic_filter, topic) for topic_filter in filters):
        return NoSubscriptionError, (
            f"no REST subscription matches the topic {topic!r}: add one with `run msg client where broker = rest ...`"
        )
    return None
