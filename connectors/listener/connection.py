"""One client of the listener. Whatever it does wrong closes its own connection and no other."""

import asyncio
import time
import uuid
from typing import TYPE_CHECKING, cast

from connectors.listener.handshake import Connect, Refusal, acceptance, parse_connect
from connectors.listener.sessions import Session
from connectors.mqtt import packets
from connectors.mqtt.framing import Framer
from connectors.mqtt.packets import HEADER_BYTES, PROTOCOL_ERROR, Fields, Packet, PacketError, acknowledge

if TYPE_CHECKING:
    from connectors.listener.hub import Hub

_NOT_AUTHORIZED, _SHUTTING_DOWN, _TIMED_OUT, _TAKEN_OVER = 0x87, 0x8B, 0x8D, 0x8E
_SUBSCRIBE_REFUSED, _NOT_SUBSCRIBED = 0x80, 0x11


class Connection(asyncio.Protocol):
    """Replies wait in this object until the hub has synced the journal and calls `reply`."""

    def __init__(self, hub: "Hub") -> None:
        self.gone = asyncio.Event()
        self.held = 0  # Bytes, as the hub last counted them.
        self.connect = Connect()
        self.session: Session | None = None
        self._hub = hub
        self._framer = Framer(hub.arrivals, hub.topics, 2 * HEADER_BYTES)
        self._replies = bytearray()
        self._logging_in = False
        self._ending = False
        self._heard = time.monotonic()
        self._waiting_since: float | None = self._heard  # For the CONNECT, the rest of a packet, or the hang-up.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._hub.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._leave()
        self._hub.forget(self)
        self.gone.set()

    def eof_received(self) -> None:
        if not self._hub.holding_back and (self._framer.ids or self._replies):
            self._hub.commit()  # A client that has only stopped sending still gets its acknowledgements.

    def data_received(self, data: bytes) -> None:
        if self._ending:
            return
        self._heard = time.monotonic()
        self._framer.feed(data)
        if self._logging_in or (self.session and self._hub.holding_back):
            self._transport.pause_reading()
            self._count()
        else:
            self._read()
            self._hub.took(len(data))

    def resume(self) -> None:
        """Go on after a pause of our own making, which does not count against the client."""
        if self.session and not self._ending:
            self._heard, self._waiting_since = time.monotonic(), None
            self._transport.resume_reading()
            self.data_received(b"")

    def reply(self) -> None:
        replies = acknowledge(packets.PUBACK, self._framer.ids) + self._replies
        self._framer.ids.clear()
        self._replies.clear()
        if self._transport.is_closing():
            return
        if replies:
            self._transport.write(replies)
        if self._ending:
            self._transport.close()
        self._count()

    def admit(self, refusal: Refusal | None) -> None:
        """The answer to the CONNECT."""
        self._logging_in = False
        if self._ending:
            return
        connect = self.connect
        if refusal:
            self._log(f"refused ({refusal.name.lower()}), user {connect.user[:80]!r}")
            self._transport.write(refusal.connack(connect.v5))
            self._leave()
            self._transport.close()
            return
        assigned = "" if connect.client_id else uuid.uuid4().hex
        self.session, resumed = self._hub.sign_in(self, f"{connect.user!r} {connect.client_id or assigned}")
        self._framer.begin(connect.v5)
        self._transport.write(acceptance(connect.v5, resumed, self._hub.packet_bytes, assigned))
        self.resume()

    def check_time(self, now: float, client_seconds: int) -> None:
        if self._waiting_since is not None and now - self._waiting_since > client_seconds:
            self.drop(f"slower than the limit client_seconds = {client_seconds}")
        elif self.session and not self._ending and 0 < self.connect.keep_alive * 1.5 < now - self._heard:
            self._log("its keep-alive time passed")
            self._end(_TIMED_OUT)

    def take_over(self) -> None:
        self._end(_TAKEN_OVER)

    def revoke(self) -> None:
        self._log("its login no longer holds")
        self.connect.will = None
        self._end(_NOT_AUTHORIZED)

    def shut_down(self) -> None:
        self.connect.will = None  # The device has not failed.
        self._end(_SHUTTING_DOWN)

    def drop(self, reason: str) -> None:
        self._log(reason)
        self._leave()
        self._hub.count(self, 0)
        self._transport.abort()

    def _read(self) -> None:
        framer, unread = self._framer, self._framer.unread
        if self.session:
            framer.limit = self._hub.packet_bytes
        try:
            while not (self._ending or self._logging_in) and (packet := framer.next_packet()):
                self._handle(packet)
        except PacketError as error:
            self._log(str(error))
            self._end(error.code)
        if self.session and not self._ending and (framer.unread < unread or self._waiting_since is None):
            self._waiting_since = self._heard if framer.unread else None
        self._count()
        self._hub.commit_soon(self)

    def _handle(self, packet: Packet) -> None:
        if self.session is None:
            if packet.first != packets.CONNECT:
                raise PacketError("the first packet is not a CONNECT", PROTOCOL_ERROR)
            self.connect, self._logging_in = parse_connect(packet.body), True
            self._transport.pause_reading()
            self._hub.log_in(self)
        elif packet.first & 0xF0 == packets.PUBLISH:
            self._publish(packet, self.session)
        elif packet.first == packets.PUBREL:
            packet_id = Fields(packet.body).take(2)
            self.session.release(packet_id)
            self._replies += acknowledge(packets.PUBCOMP, [packet_id])
        elif packet == (packets.PINGREQ, b""):
            self._replies += Packet(packets.PINGRESP, b"").encode()
        elif packet.first in (packets.SUBSCRIBE, packets.UNSUBSCRIBE):
            self._replies += self._decline(packet).encode()
        elif packet.first == packets.DISCONNECT:
            if not self.connect.v5 or packet.body[:1] in (b"", b"\0"):
                self.connect.will = None
            self._end(None)
        else:
            raise PacketError(f"a client may not send a packet that starts with {packet.first:#04x}", PROTOCOL_ERROR)

    def _publish(self, packet: Packet, session: Session) -> None:
        message = self._framer.parse_publish(packet)
        if message.qos < 2 or session.is_new(message):
            self._hub.arrivals.add(message.topic, message.payload)
        if message.qos == 1:
            self._framer.ids.append(message.id)
        elif message.qos == 2:
            self._replies += acknowledge(packets.PUBREC, [message.id])

    def _decline(self, packet: Packet) -> Packet:
        """The listener delivers nothing, so there are no subscriptions to make or to remove."""
        fields, subscribing, v5 = Fields(packet.body), packet.first == packets.SUBSCRIBE, self.connect.v5
        head, count = fields.take(2) + b"\0" * v5, 0
        if v5:
            fields.properties()
        while fields or not count:
            fields.binary()
            fields.take(subscribing)
            count += 1
        if subscribing:
            return Packet(packets.SUBACK, head + bytes([_SUBSCRIBE_REFUSED]) * count)
        return Packet(packets.UNSUBACK, head + bytes([_NOT_SUBSCRIBED]) * count * v5)

    def _end(self, code: int | None) -> None:
        """Close once what came before is journalled and acknowledged."""
        if not self._ending:
            if code is not None and self.session and self.connect.v5:
                self._replies += Packet(packets.DISCONNECT, bytes([code, 0])).encode()
            self._leave()
            self._hub.commit_soon(self)

    def _leave(self) -> None:
        if not self._ending:
            self._ending, self._waiting_since = True, time.monotonic()
            if self.session:
                self._hub.sign_out(self.session.name, self.connect.will)

    def _count(self) -> None:
        if not self._transport.is_closing():
            self._hub.count(self, self._framer.unread + self._transport.get_write_buffer_size())

    def _log(self, reason: str) -> None:
        self._hub.note(f"closed {self._transport.get_extra_info('peername')}: {reason}")
