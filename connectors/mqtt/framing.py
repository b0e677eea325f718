"""Cuts a stream of bytes into MQTT packets. The client and the listener both spend their time in `next_packet`."""

from connectors.arrivals import Arrivals
from connectors.memo import Memo
from connectors.mqtt.packets import TOO_LARGE, Fields, Packet, PacketError, Publish, read_length

_QOS_0, _QOS_1 = 0x30, 0x32
_NO_PACKET = -1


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
        self._plain = (_NO_PACKET, _NO_PACKET)
        self._v5 = False
        self._data = b""
        self._at = 0
        self._chunks: list[bytes] = []
        self._needed = 0  # Chunks are joined only once they complete a packet, so a large one is copied once.
        self._excess = 0  # Bytes still to be dropped from the end of a packet that is being cut.

    def begin(self, v5: bool) -> None:
        """Take messages from here on."""
        self._plain, self._v5 = (_QOS_0, _QOS_1), v5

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
        data, at, known, v5 = self._data, self._at, self._topics, int(self._v5)
        topics, payloads, ids = self._arrivals.topics, self._arrivals.payloads, self.ids
        qos_0, qos_1 = self._plain
        size = len(data)
        last = size - 5
        while at < last:
            length = data[at + 1]
            if length < 128:
                start = at + 4
            elif (high := data[at + 2]) < 128:
                length += (high - 1) * 128
                start = at + 5
            else:
                break
            end = start + length - 2
            if end > size:
                break
            first = data[at]
            topic_end = start + data[start - 1] + data[start - 2] * 256
            if first == qos_1:
                payload = topic_end + 2 + v5
                if payload > end or (v5 and data[payload - 1]):
                    break
                topics.append(known[data[start:topic_end]])
                ids.append(data[topic_end : topic_end + 2])
            elif first == qos_0:
                payload = topic_end + v5
                if payload > end or (v5 and data[topic_end]):
                    break
                topics.append(known[data[start:topic_end]])
            else:
                break
            payloads.append(data[payload:end])
            at = end
        self._at = at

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
