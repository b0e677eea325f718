"""What we remember about our persistent session at a broker, in the journal's marks."""

from hashlib import blake2b

import msgspec
from msgspec import Struct

from connectors.arrivals import Arrivals
from connectors.journal import Journal
from storage.config.sources import MqttSource
from storage.config.store import Config

_SESSIONS = "mqtt-session "
_SLOTS = 64
_MAX_TOPICS = 200_000


class Session(Struct):
    """A broker cannot be asked for a session's filters, so each is noted here before it is subscribed to.

    The source is kept too, to unsubscribe at a broker that the configuration no longer names.
    """

    source: MqttSource
    filters: list[str]


def client_id(source: MqttSource, config: Config) -> str:
    """By default 22 letters and digits, which every broker must accept."""
    seed = f"{config.identity.folder_id} {source.key}"
    return source.client_id or "headrace" + blake2b(seed.encode(), digest_size=7).hexdigest()


def session_name(source: MqttSource, config: Config) -> str:
    return f"{client_id(source, config)}@{source.host}:{source.port}"


def saved_sessions(journal: Journal) -> dict[str, Session]:
    return {
        key.removeprefix(_SESSIONS): msgspec.msgpack.decode(value, type=Session)
        for key, value in journal.marks(_SESSIONS).items()
    }


def session_marks(name: str, session: Session) -> dict[str, bytes]:
    return {_SESSIONS + name: msgspec.msgpack.encode(session) if session.filters else b""}


class LastPayloads:
    """A digest of each topic's last payload, to recognise a broker's replay of a retained message.

    A mark for each topic would cost more than the messages do. So a batch writes one mark, with its own topics, into
    the next of a ring of slots, and slot 0 takes all topics.
    """

    def __init__(self, journal: Journal, name: str) -> None:
        self._prefix = f"mqtt-last {name} "
        self._digests: dict[str, bytes] = {}
        self._count = 0
        self._changes: dict[str, bytes] = {}
        self._seen = 0
        decode = msgspec.msgpack.Decoder(tuple[int, dict[str, bytes]]).decode
        for number, digests in sorted(map(decode, journal.marks(self._prefix).values())):
            self._digests.update(digests)
            self._count = number + 1

    def is_last(self, arrivals: Arrivals, topic: str, payload: bytes) -> bool:
        self._catch_up(arrivals)
        return (self._changes.get(topic) or self._digests.get(topic)) == _digest(payload)

    def marks(self, arrivals: Arrivals) -> dict[str, bytes]:
        """To be journalled with the arrivals. Call `stored` once they are."""
        self._catch_up(arrivals)
        if not self._changes:
            return {}
        slot = self._count % _SLOTS
        if slot == 0 and len(self._digests) > _MAX_TOPICS:
            self._digests = dict(list(self._digests.items())[-_MAX_TOPICS:])
        digests = self._changes if slot else self._digests | self._changes
        return {f"{self._prefix}{slot}": msgspec.msgpack.encode((self._count, digests))}

    def stored(self) -> None:
        self._count += bool(self._changes)
        self._digests.update(self._changes)
        self._changes, self._seen = {}, 0

    def _catch_up(self, arrivals: Arrivals) -> None:
        latest = dict(zip(arrivals.topics[self._seen :], arrivals.payloads[self._seen :], strict=True))
        self._changes.update(zip(latest, map(_digest, latest.values()), strict=True))
        self._seen = len(arrivals)


def _digest(payload: bytes) -> bytes:
    return blake2b(payload).digest()[:12]
