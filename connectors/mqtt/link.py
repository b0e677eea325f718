"""One connection to a broker. paho connects, subscribes and keeps it alive; messages bypass it, through the Framer."""

import ipaddress
import select
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

from paho.mqtt.client import Client, ConnectFlags, DisconnectFlags
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from connectors.arrivals import Arrivals
from connectors.memo import Memo
from connectors.mqtt.framing import Framer
from connectors.mqtt.packets import HEADER_BYTES, PINGREQ, PUBACK, PUBLISH, PUBREC, Packet, Publish, acknowledge
from connectors.tls import client_context
from storage.config.settings import Limits
from storage.config.sources import MqttSource
from storage.errors import UnavailableError

ANSWER_SECONDS = 10.0
_KEEP_ALIVE_SECONDS = 30
_NEVER_EXPIRES = 0xFFFFFFFF
_UNSUPPORTED_VERSION = 0x84
_READ_BYTES = 256 * 1024
_BATCH_BYTES = 2 * 1024 * 1024
# A sync costs the same for ten messages as for a thousand, so we go on reading while a stream keeps coming.
_STREAM_MESSAGES = 20
# While we do not read, TCP joins the broker's small writes, which saves it a fifth of its time.
_FIRST_GAP_SECONDS, _LAST_GAP_SECONDS = 0.001, 0.05
_GATHER_SECONDS = 0.1
# That joining starts once our receive buffer fills. A far broker needs a buffer that grows with the round trip.
_LOCAL_BUFFER_BYTES = 96 * 1024


class _VersionError(UnavailableError):
    """The broker may not speak the version that was tried."""


class _Paho(Client):
    """A client that reads only the packets it is handed, and can send many acknowledgements as one."""

    gathered: bytearray | None = None
    _handed = b""

    def hand(self, packet: Packet) -> None:
        self._handed = packet.encode()
        self.loop_read()

    def send(self, packets: bytes) -> None:
        if packets:
            self._packet_queue(packets[0], packets, 0, 0)

    def _sock_send(self, buf: bytes | bytearray) -> int:
        if self.gathered is None:
            return super()._sock_send(buf)
        self.gathered += buf
        return len(buf)

    def _sock_recv(self, bufsize: int) -> bytes:
        if not self._handed:
            raise BlockingIOError
        data, self._handed = self._handed[:bufsize], self._handed[bufsize:]
        return data


def _tune(opened: socket.socket) -> None:
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if ipaddress.ip_address(opened.getpeername()[0]).is_loopback:
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _LOCAL_BUFFER_BYTES)


class Link:
    """Used by one thread. Packet ids die with it, so a late acknowledgement cannot reach a later connection.

    A method raises UnavailableError once the connection is lost.
    """

    def __init__(self, source: MqttSource, client_id: str, persistent: bool, v5: bool) -> None:
        self.arrivals = Arrivals()
        self.is_replay: Callable[[Publish], bool] = lambda _: False
        self.answers: dict[int, list[ReasonCode]] = {}  # To `subscribe` and `unsubscribe`, by the number they return.
        self.receiving = False  # Whether the last `receive` got any bytes.
        self._v5 = v5
        self._qos_2_ids: list[bytes] = []
        self._accepted: ReasonCode | None = None
        self._lost = ""
        self._gap = _FIRST_GAP_SECONDS
        self._pinged = time.monotonic()
        topics: Memo[bytes, str] = Memo(lambda raw: raw.decode(errors="replace"))
        self._framer = Framer(self.arrivals, topics, Limits().message_bytes + HEADER_BYTES, cut=True)
        self._framer.begin(v5)
        self._paho = _Paho(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if v5 else not persistent,
            protocol=MQTTProtocolVersion.MQTTv5 if v5 else MQTTProtocolVersion.MQTTv311,
            reconnect_on_failure=False,
        )
        self._paho.on_connect = self._on_connect
        self._paho.on_disconnect = self._on_disconnect
        self._paho.on_subscribe = self._paho.on_unsubscribe = self._on_answer
        self._open(source, persistent)
        self._socket = cast(socket.socket, self._paho.socket())
        self._poll = select.poll()  # Unlike select(), it takes descriptors above 1023.
        self._await_acceptance()

    @classmethod
    def connect(cls, source: MqttSource, client_id: str, persistent: bool) -> "Link":
        if source.protocol == "auto":
            with suppress(_VersionError):
                return cls(source, client_id, persistent, True)
        return cls(source, client_id, persistent, source.protocol == "5")

    def wake_on(self, descriptor: int) -> None:
        """End the wait of `receive` also when this has something to read."""
        self._poll.register(descriptor, select.POLLIN)

    def limit_messages(self, message_bytes: int) -> None:
        """A longer message is cut a little past the limit, which bounds memory and still makes it a reject."""
        self._framer.limit = message_bytes + HEADER_BYTES

    @contextmanager
    def together(self) -> Iterator[None]:
        """Send the requests made inside as one write, so that the broker acts on them back to back."""
        packets = bytearray()
        if not self._paho.want_write():  # A write that is half done must be finished with the same bytes.
            self._paho.gathered = packets
        try:
            yield
        finally:
            self._paho.gathered = None
        self._paho.send(bytes(packets))

    def subscribe(self, topic_filter: str, qos: int) -> int:
        return self._number(self._paho.subscribe(topic_filter, qos)[1])

    def unsubscribe(self, topic_filter: str) -> int:
        return self._number(self._paho.unsubscribe(topic_filter)[1])

    def receive(self, seconds: float) -> None:
        """Wait that long for something to arrive, and add a batch to `arrivals`."""
        self._paho.loop_misc()
        self._check()
        self._wait(seconds, select.POLLIN)
        size = self._read()
        self.receiving = size > 0
        deadline = time.monotonic() + _GATHER_SECONDS
        streaming = len(self.arrivals) > _STREAM_MESSAGES
        while streaming and size < _BATCH_BYTES and time.monotonic() < deadline:
            time.sleep(self._gap)
            more = self._read()
            size, streaming, self._gap = size + more, more > 0, min(self._gap * 2, _LAST_GAP_SECONDS)
        if not streaming:  # The broker may be waiting for our acknowledgements.
            self._gap = _FIRST_GAP_SECONDS

    def acknowledge(self) -> None:
        """Acknowledge every message received so far."""
        packets = acknowledge(PUBACK, self._framer.ids) + acknowledge(PUBREC, self._qos_2_ids)
        self._framer.ids.clear()
        self._qos_2_ids.clear()
        self._paho.send(packets)

    def keep_alive(self) -> None:
        """For use while nothing is being read, when paho would take the silence for a dead broker."""
        if time.monotonic() - self._pinged > self._paho.keepalive / 3:
            self._pinged = time.monotonic()
            self._paho.send(Packet(PINGREQ, b"").encode())

    def close(self, end_session: bool = False) -> None:
        if self._paho.socket() is not None and not self._lost:
            properties = Properties(PacketTypes.DISCONNECT)  # type: ignore[no-untyped-call]
            if end_session:
                properties.SessionExpiryInterval = 0
            # paho closes as soon as it has written. With unread bytes that is a reset, which can discard our last
            # acknowledgements at the broker, so a second descriptor stays open until the broker has hung up.
            with (
                suppress(OSError),
                socket.fromfd(self._socket.fileno(), self._socket.family, socket.SOCK_STREAM) as tail,
            ):
                self._paho.disconnect(ReasonCode(PacketTypes.DISCONNECT), properties)
                deadline = time.monotonic() + 2
                while self._paho.socket() and time.monotonic() < deadline:
                    self._wait(0.05, 0)
                tail.settimeout(1)
                while tail.recv(_READ_BYTES) and time.monotonic() < deadline:
                    pass
        self._socket.close()

    def _open(self, source: MqttSource, persistent: bool) -> None:
        if source.user:
            self._paho.username_pw_set(source.user, source.password)
        if source.tls:
            self._paho.tls_set_context(client_context(source.tls))
        options: dict[str, Any] = {}
        if self._v5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = _NEVER_EXPIRES if persistent else 0
            properties.ReceiveMaximum = 65535  # Or the broker stops after 20 messages, until our sync.
            options = {"clean_start": not persistent, "properties": properties}
        try:
            self._paho.connect(source.host, source.port, _KEEP_ALIVE_SECONDS, **options)
            if (opened := self._paho.socket()) is None:
                raise UnavailableError("the broker closed the connection at once")
            _tune(cast(socket.socket, opened))
        except (OSError, ValueError) as error:
            raise UnavailableError(f"cannot connect to {source.host}:{source.port}: {error}") from error

    def _await_acceptance(self) -> None:
        deadline = time.monotonic() + ANSWER_SECONDS
        while self._accepted is None and not self._lost and time.monotonic() < deadline:
            self._wait(0.1, select.POLLIN)
            self._fill()
            if packet := self._framer.next_packet():  # Only the CONNACK: queued messages wait for `receive`.
                self._paho.hand(packet)
        if self._accepted is not None and not self._accepted.is_failure:
            return
        self._socket.close()
        if self._accepted is None and not self._lost:
            raise UnavailableError(f"the broker did not answer in {ANSWER_SECONDS:.0f} s")
        if self._accepted is None:
            raise _VersionError("the broker closed the connection without an answer: check the port and TLS")
        refusal = _VersionError if self._accepted.value == _UNSUPPORTED_VERSION else UnavailableError
        raise refusal(f"the broker refused the connection: {self._accepted}")

    def _wait(self, seconds: float, events: int) -> None:
        if self._paho.want_write():
            self._paho.loop_write()
        if self._paho.socket() is not None:
            self._poll.register(self._socket, events | (select.POLLOUT if self._paho.want_write() else 0))
            self._poll.poll(seconds * 1000)

    def _fill(self) -> int:
        size = 0
        try:
            while size < _BATCH_BYTES:
                chunk = self._socket.recv(_READ_BYTES)
                if not chunk:
                    raise ConnectionError("the broker closed it")
                self._framer.feed(chunk)
                size += len(chunk)
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except OSError as error:
            self._lost = self._lost or str(error)
        return size

    def _read(self) -> int:
        size = self._fill()
        while packet := self._framer.next_packet():
            if packet.first & 0xF0 != PUBLISH:
                self._paho.hand(packet)
                continue
            message = self._framer.parse_publish(packet)
            if message.qos:
                (self._framer.ids if message.qos == 1 else self._qos_2_ids).append(message.id)
            if not (message.retained and self.is_replay(message)):
                self.arrivals.add(message.topic, message.payload)
        self.arrivals.stamp()
        return size

    def _check(self) -> None:
        if self._lost:
            raise UnavailableError(f"the connection was lost: {self._lost}")

    def _number(self, request: int | None) -> int:
        self._check()
        return cast(int, request)

    def _on_connect(self, _client: Client, _data: None, _flags: ConnectFlags, reason: ReasonCode, _: object) -> None:
        self._accepted = reason

    def _on_disconnect(
        self, _client: Client, _data: None, flags: DisconnectFlags, reason: ReasonCode, _: object
    ) -> None:
        self._lost = (
            f"the broker said: {reason}" if flags.is_disconnect_packet_from_server else self._lost or str(reason)
        )

    def _on_answer(self, _client: Client, _data: None, number: int, reasons: list[ReasonCode], _: object) -> None:
        self.answers[number] = reasons
