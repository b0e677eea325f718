"""Load generators. They share two cores with what they test, so they only move bytes that are ready."""

import http.client
import selectors
import socket
import struct
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from urllib.parse import urlencode

HOST = "127.0.0.1"
_IN_FLIGHT = 20_000


def request(path: str, body: bytes, method: str = "POST", headers: str = "") -> bytes:
    head = f"{method} {path} HTTP/1.1\r\nHost: {HOST}\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def posts(bodies: Iterable[bytes], topics: int) -> list[bytes]:
    return [request(f"/data/bench/t{number % topics}", body) for number, body in enumerate(bodies)]


def send_http(port: int, requests: Sequence[bytes], connections: int = 4) -> None:
    """Each connection waits for one reply before it sends its next request."""
    waiting, selector = iter(requests), selectors.DefaultSelector()
    with ExitStack() as stack:
        for _, first in zip(range(connections), waiting, strict=False):
            link = stack.enter_context(socket.create_connection((HOST, port), timeout=None))
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.sendall(first)
            selector.register(link, selectors.EVENT_READ, link)
        while selector.get_map():
            for key, _ in selector.select():
                _read_reply(key.data)
                if following := next(waiting, None):
                    key.data.sendall(following)
                else:
                    selector.unregister(key.data)


def _read_reply(link: socket.socket) -> None:
    reply = link.recv(65536)
    assert reply[9:10] == b"2", reply
    head, _, body = reply.partition(b"\r\n\r\n")
    length = head.lower().partition(b"content-length: ")[2].partition(b"\r")[0]
    if (left := int(length or 0) - len(body)) > 0:
        link.recv(left, socket.MSG_WAITALL)


class Http:
    """One kept connection, for timing queries."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection(HOST, port)

    def __enter__(self) -> "Http":
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def open(self, path: str, headers: dict[str, str] | None = None, **query: str) -> http.client.HTTPResponse:
        self._connection.request("GET", f"{path}?{urlencode(query)}" if query else path, headers=headers or {})
        reply = self._connection.getresponse()
        assert reply.status == 200, reply.read()
        return reply

    def get(self, path: str, headers: dict[str, str] | None = None, **query: str) -> bytes:
        return self.open(path, headers, **query).read()


def _packet(kind: int, body: bytes) -> bytes:
    length, left = b"", len(body)
    while left > 127:
        length, left = length + bytes([left & 127 | 128]), left >> 7
    return bytes([kind]) + length + bytes([left]) + body


def publishes(payloads: Sequence[bytes], topics: int) -> list[bytes]:
    """QoS 1 packets, a thousand to a chunk."""
    names = [struct.pack("!H", len(name := f"bench/t{number}")) + name.encode() for number in range(topics)]
    packets = [
        _packet(0x32, names[number % topics] + struct.pack("!H", number % 65535 + 1) + payload)
        for number, payload in enumerate(payloads)
    ]
    return [b"".join(packets[at : at + 1000]) for at in range(0, len(packets), 1000)]


def send_mqtt(port: int, chunks: Sequence[bytes]) -> None:
    """Returns when every packet is acknowledged."""
    with socket.create_connection((HOST, port)) as link:
        link.sendall(_packet(0x10, b"\0\4MQTT\4\2\0\0\0\5bench"))
        assert link.recv(4, socket.MSG_WAITALL) == b"\x20\2\0\0"
        owed = 0  # Bytes of PUBACK, which has four.
        for number, chunk in enumerate(chunks, 1):
            link.sendall(chunk)
            owed += 4000
            while owed > (4 * _IN_FLIGHT if number < len(chunks) else 0):
                acknowledged = link.recv(1 << 16)
                assert acknowledged, "the connection was closed"
                owed -= len(acknowledged)
