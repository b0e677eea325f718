"""The parts that MQTT 3.1.1 and 5 packets are made of."""

from typing import NamedTuple

from storage.errors import HeadraceError

CONNECT, CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP = 0x10, 0x20, 0x30, 0x40, 0x50, 0x62, 0x70
SUBSCRIBE, SUBACK, UNSUBSCRIBE, UNSUBACK, PINGREQ, PINGRESP, DISCONNECT = 0x82, 0x90, 0xA2, 0xB0, 0xC0, 0xD0, 0xE0

MALFORMED, PROTOCOL_ERROR, TOPIC_INVALID, TOO_LARGE = 0x81, 0x82, 0x90, 0x95

# What a PUBLISH may take beside its payload: the longest topic, its id, and some properties.
HEADER_BYTES = 128 * 1024


class PacketError(HeadraceError):
    """The connection cannot go on. `code` is the reason in MQTT 5's terms."""

    def __init__(self, text: str, code: int = MALFORMED) -> None:
        super().__init__(text)
        self.code = code


class Packet(NamedTuple):
    first: int  # The type and its flags.
    body: bytes

    def encode(self) -> bytes:
        header, length = bytearray([self.first]), len(self.body)
        while length > 127:
            header.append(length & 127 | 128)
            length >>= 7
        header.append(length)
        return bytes(header) + self.body


class Publish(NamedTuple):
    topic: str
    payload: bytes
    qos: int
    retained: bool
    id: bytes


class Fields:
    """Reads a packet's body from left to right."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        self._at = 0

    def __bool__(self) -> bool:
        return self._at < len(self._body)

    def take(self, count: int) -> bytes:
        self._at += count
        if self._at > len(self._body):
            raise PacketError("a packet ends in the middle of a field")
        return self._body[self._at - count : self._at]

    def rest(self) -> bytes:
        return self.take(len(self._body) - self._at)

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def binary(self) -> bytes:
        return self.take(self.number(2))

    def text(self) -> str:
        return decode_text(self.binary())

    def properties(self) -> "Fields":
        if (found := read_length(self._body, self._at)) is None:
            raise PacketError("a packet ends before its properties")
        length, self._at = found
        return Fields(self.take(length))


def read_length(data: bytes, at: int) -> tuple[int, int] | None:
    """A variable byte integer and the position after it, or None if it is not all there."""
    length = 0
    for index, byte in enumerate(data[at : at + 4]):
        length |= (byte & 127) << 7 * index
        if byte < 128:
            return length, at + index + 1
    if len(data) >= at + 4:
        raise PacketError("a length takes more than four bytes")
    return None


def decode_text(raw: bytes) -> str:
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        raise PacketError(f"{raw[:80]!r} is not UTF-8") from None
    if "\0" in text:
        raise PacketError(f"{text[:80]!r} holds a NUL")
    return text


def decode_topic(raw: bytes) -> str:
    topic = decode_text(raw)
    if not topic or "#" in topic or "+" in topic:
        raise PacketError(f"cannot publish to {topic[:80]!r}: a topic is not empty and has no wildcard", TOPIC_INVALID)
    return topic


def acknowledge(kind: int, ids: list[bytes]) -> bytes:
    """One packet for each id, ready for a single send."""
    return bytes([kind, 2]).join([b"", *ids])
