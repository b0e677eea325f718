"""Cuts a stream of bytes into MQTT packets. The client and the listener both spend their time in `next_packet`."""

import struct
from collections.abc import Callable
from functools import partial

from connectors.arrivals import Arrivals
from connectors.memo import Memo
from connectors.mqtt.packets import TOO_LARGE, Fields, Packet, PacketError, Publish, read_length

_QOS_0, _QOS_1 = 0x30, 0x32
_HEAD_BYTES = 5  # A packet's type, its length if that is under 16 kB, and its topic's length.
_LAYOUT_BYTES = 600

# What gives a packet's topic, id and payload; its length; and in MQTT 5 the place of its properties' length.
_Layout = tuple[Callable[[bytes, int], tuple[bytes, ...]], int, int]
_NOT_PLAIN: _Layout = (lambda data, at: (), 1 << 62, 0)


def _layout(v5: bool, head: bytes) -> _Layout:
    """Packets that start alike are cut alike, each by one call."""
    if len(head) < _HEAD_BYTES or head[0] not in (_QOS_0, _QOS_1) or min(head[1:3]) >= 128:
        return _NOT_PLAIN
    length, start = (head[1], 2) if head[1] < 128 else (head[1] - 128 + 128 * head[2], 3)
    topic, packet_id = int.from_bytes(head[start : start + 2]), 2 * (head[0] == _QOS_1)
    if (payload := length - 2 - topic - packet_id - v5) < 0:
        return _NOT_PLAIN
    cut = struct.Struct(f"{start + 2}x{topic}s{packet_id}s{v5:d}x{payload}s")
    return cut.unpack_from, cut.size, v5 * (cut.size - payload - 1)


_LAYOUTS = {v5: Memo(partial(_layout, v5), _LAYOUT_BYTES) for v5 in (False, True)}


class Framer:
    """One connection's incoming bytes.

    A packet whose body is longer than `limit` raises PacketError. With `cut` it is shortened to that length instead,
    for a peer that would only send it again.
    """

    def __init__(self, arrivals: Arrivals, topics: Memo[bytes, str], limit: int, cut: bool = False) -> None:
        self.limit = limit
        self.ids: list[bytes] = []  # Of the QoS 1 messages taken. The owner acknowledges and clears them.
        self.unread = 0  # Bytes held.
        self._arrivals = arrivals
        self._topics = topics
        self._cut = cut
        self._layouts: Memo[bytes, _Layout] | None = None
        self._v5 = False
        self._data = b""
        self._at = 0
        self._chunks: list[bytes] = []
        self._needed = 0  # Chunks are joined only once they complete a packet, so a large one is copied once.
        self._excess = 0  # Bytes still to be dropped from the end of a packet that is being cut.

    def begin(self, v5: bool) -> None:
        """Take messages from here on."""
        self._layouts, self._v5 = _LAYOUTS[v5], v5

    def feed(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self.unread += len(chunk)

    def next_packet(self) -> Packet | None:
        """Move plain messages to the arrivals, up to the first other packet. None means that more bytes are needed.

        Plain is QoS 0 or 1 with no flags and no properties. Any other PUBLISH is returned, for `parse_publish`.
        """
        if self._excess:
            self._drop_excess()
        if self._excess or self.unread < self._needed:
            return None
        if self._chunks:
            self._data, self._at = b"".join([self._data[self._at :], *self._chunks]), 0
            self._chunks.clear()
        self._take_plain()
        packet = self._take_other()
        self.unread = len(self._data) - self._at
        if packet is None:  # An idle connection must not keep its last large read.
            self._data, self._at = self._data[self._at :], 0
            if self._excess:
                return self.next_packet()
        return packet

    def parse_publish(self, packet: Packet) -> Publish:
        qos = packet.first >> 1 & 3
        if qos == 3:
            raise PacketError("a PUBLISH has QoS 3")
        fields = Fields(packet.body)
        topic = self._topics[fields.binary()]
        packet_id = fields.take(2) if qos else b""
        if self._v5:
            fields.properties()
        return Publish(topic, fields.rest(), qos, bool(packet.first & 1), packet_id)

    def _take_plain(self) -> None:
        if (layouts := self._layouts) is None:
            return
        data, at, size = self._data, self._at, len(self._data)
        fields: list[bytes] = []
        while True:
            unpack, length, properties = layouts[data[at : at + _HEAD_BYTES]]
            if (end := at + length) > size or (properties and data[at + properties]):
                break
            fields += unpack(data, at)
            at = end
        self._at, topics = at, self._arrivals.topics
        before = len(topics)
        try:
            topics += map(self._topics.__getitem__, fields[::3])
        finally:  # The messages before a bad topic are kept.
            taken = 3 * (len(topics) - before)
            self.ids += filter(None, fields[1:taken:3])
            self._arrivals.payloads += fields[2:taken:3]

    def _take_other(self) -> Packet | None:
        data, at = self._data, self._at
        self._needed = 0
        if (found := read_length(data, at + 1)) is None:
            return None
        length, start = found
        if length > self.limit and not self._cut:
            raise PacketError(f"a packet of {length} bytes is past the limit message_bytes", TOO_LARGE)
        kept = min(length, self.limit)
        if start + length <= len(data):
            self._at = start + length
            return Packet(data[at], data[start : start + kept])
        if length > kept and start + kept <= len(data):
            self._excess = start + length - len(data)
            self._data, self._at = Packet(data[at], data[start : start + kept]).encode(), 0
        else:
            self._needed = start + kept - at
        return None

    def _drop_excess(self) -> None:
        fresh = b"".join(self._chunks)
        dropped = min(self._excess, len(fresh))
        self._chunks = [fresh[dropped:]]
        self._excess -= dropped
        self.unread -= dropped
