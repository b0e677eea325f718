"""What the listener remembers about a client between its connections: the QoS 2 messages it has not yet released."""

import zlib

import msgspec

from connectors.journal import Journal
from connectors.mqtt.packets import Publish

_PREFIX = "listener-session "
_MAX_SESSIONS = 20_000

Unreleased = dict[bytes, int]  # A checksum for each packet id.


class Sessions:
    """Changes commit with the messages, in the journal's marks, so QoS 2 also holds across a crash of the node."""

    def __init__(self, journal: Journal) -> None:
        decode = msgspec.msgpack.Decoder(Unreleased).decode
        saved = journal.marks(_PREFIX)
        self._kept = {key.removeprefix(_PREFIX): decode(value) for key, value in saved.items()}
        self._changed: set[str] = set()

    def open(self, name: str, clean: bool, persistent: bool) -> tuple["Session", bool]:
        """The session, and whether it is an earlier one."""
        earlier = self._kept.pop(name, None)
        unreleased = {} if clean or earlier is None else earlier
        if persistent:
            self._kept[name] = unreleased
        if self._kept.get(name) is not earlier:
            self._changed.add(name)
        if len(self._kept) > _MAX_SESSIONS:
            oldest = next(iter(self._kept))
            del self._kept[oldest]
            self._changed.add(oldest)
        return Session(self, name, unreleased), unreleased is earlier

    def touch(self, name: str) -> None:
        if name in self._kept:
            self._changed.add(name)

    def marks(self) -> dict[str, bytes]:
        """To be journalled with the arrivals. Call `stored` once they are."""
        return {
            _PREFIX + name: msgspec.msgpack.encode(self._kept[name]) if name in self._kept else b""
            for name in self._changed
        }

    def stored(self) -> None:
        self._changed.clear()


class Session:
    def __init__(self, sessions: Sessions, name: str, unreleased: Unreleased) -> None:
        self.name = name
        self._sessions = sessions
        self._unreleased = unreleased

    def is_new(self, message: Publish) -> bool:
        """The checksum protects a device that lost its own state in a reboot, and so uses an id again too early."""
        checksum = zlib.crc32(message.payload, zlib.crc32(message.topic.encode()))
        if self._unreleased.get(message.id) == checksum:
            return False
        self._unreleased[message.id] = checksum
        self._sessions.touch(self.name)
        return True

    def release(self, packet_id: bytes) -> None:
        if self._unreleased.pop(packet_id, None) is not None:
            self._sessions.touch(self.name)
