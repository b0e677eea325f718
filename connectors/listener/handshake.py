"""The CONNECT packet, and the CONNACK that answers it."""

from dataclasses import dataclass
from enum import Enum

from connectors.mqtt.packets import CONNACK, Fields, Packet, PacketError, decode_topic

_SESSION_EXPIRY, _ASSIGNED_ID, _AUTH_METHOD, _WILL_DELAY, _MAX_PACKET = 0x11, 0x12, 0x15, 0x18, 0x27
_NUMBER_SIZES = {0x01: 1, 0x02: 4, 0x11: 4, 0x17: 1, 0x18: 4, 0x19: 1, 0x21: 2, 0x22: 2, 0x27: 4}
_STRING_COUNTS = {0x03: 1, 0x08: 1, 0x09: 1, 0x15: 1, 0x16: 1, 0x26: 2}
_VERSIONS = {("MQTT", 5), ("MQTT", 4), ("MQIsdp", 3)}  # 3.1 differs from 3.1.1 in nothing that a publisher uses.


class Refusal(Enum):
    """The codes in 3.1.1 and in 5."""

    VERSION = 1, 0x84
    CLIENT_ID = 2, 0x85
    BUSY = 3, 0x89
    LOGIN = 4, 0x86
    ACCESS = 5, 0x87
    AUTH_METHOD = 5, 0x8C

    def connack(self, v5: bool) -> bytes:
        return Packet(CONNACK, bytes([0, self.value[1], 0] if v5 else [0, self.value[0]])).encode()


@dataclass
class Will:
    topic: str
    payload: bytes
    delay: int


@dataclass
class Connect:
    v5: bool = False
    client_id: str = ""
    clean: bool = True
    persistent: bool = False
    keep_alive: int = 0
    will: Will | None = None
    user: str = ""
    password: str | None = None
    refusal: Refusal | None = None  # Of what the packet asks for, whoever sent it.


def parse_connect(body: bytes) -> Connect:
    fields = Fields(body)
    name, version = fields.text(), fields.number(1)
    if (name, version) not in _VERSIONS:
        return Connect(refusal=Refusal.VERSION)
    v5, flags, keep_alive = version == 5, fields.number(1), fields.number(2)
    has_will, will_qos, clean = flags & 4, flags >> 3 & 3, bool(flags & 2)
    if flags & 1 or will_qos == 3 or (flags & 0x38 and not has_will):
        raise PacketError("a CONNECT has flags that the protocol forbids")
    properties = _numbers(fields.properties()) if v5 else {}
    expiry = properties.get(_SESSION_EXPIRY, 0)
    connect = Connect(v5, fields.text(), clean, expiry > 0 if v5 else not clean, keep_alive)
    if has_will:
        delay = _numbers(fields.properties()).get(_WILL_DELAY, 0) if v5 else 0
        connect.will = Will(decode_topic(fields.binary()), fields.binary(), min(delay, expiry))
    if flags & 0x80:
        connect.user = fields.text()
    if flags & 0x40:
        connect.password = fields.binary().decode(errors="replace")
    if fields:
        raise PacketError("a CONNECT has bytes after its last field")
    if _AUTH_METHOD in properties:
        connect.refusal = Refusal.AUTH_METHOD
    elif not (v5 or clean or connect.client_id):
        connect.refusal = Refusal.CLIENT_ID
    return connect


def acceptance(v5: bool, resumed: bool, packet_bytes: int, assigned_id: str) -> bytes:
    body = bytes([resumed, 0])
    if v5:
        properties = bytes([_MAX_PACKET]) + min(packet_bytes, 2**28).to_bytes(4)
        if assigned_id:
            properties += bytes([_ASSIGNED_ID]) + len(assigned_id).to_bytes(2) + assigned_id.encode()
        body += bytes([len(properties)]) + properties
    return Packet(CONNACK, body).encode()


def _numbers(properties: Fields) -> dict[int, int]:
    """The properties that are present, with the values of those that are numbers."""
    found = {}
    while properties:
        kind = properties.number(1)
        if kind not in _NUMBER_SIZES and kind not in _STRING_COUNTS:
            raise PacketError(f"a CONNECT has the unknown property {kind}")
        found[kind] = properties.number(_NUMBER_SIZES.get(kind, 0))
        for _ in range(_STRING_COUNTS.get(kind, 0)):
            properties.binary()
    return found
