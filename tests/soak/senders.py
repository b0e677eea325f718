"""A client for each source. `send(messages)` gives back those that must be sent again."""

import http.client
import re
import socket
import struct
import threading
import time

from tests.soak.proxy import HOST

KAFKA_TOPICS = [f"soak.{number}" for number in range(8)]  # The mock cluster keeps only 5 MB in each partition.

_PATIENCE_SECONDS = 60


class HttpSender:
    """A refused message is sent again, since it must not have been stored. One with no answer is left in doubt."""

    burst = 1

    def __init__(self, book, port):
        self.book = book
        self._connection = http.client.HTTPConnection(HOST, port, timeout=_PATIENCE_SECONDS)

    def send(self, messages):
        (message,) = messages
        if self.book.source == "put":
            request = "PUT", "/", message.payload, {"dbms": message.dbms, "table": f"{message.name}_1"}
        else:
            request = "POST", f"/data/{message.topic}", message.payload
        self.book.offers[message.n] += 1
        try:
            self._connection.request(*request)
            reply = self._connection.getresponse()
            text = reply.read()
        except (OSError, http.client.HTTPException):
            self.close()
            time.sleep(0.1)
            return []
        if reply.status == 503:
            self.book.offers[message.n] -= 1
            return messages
        assert reply.status == 200, f"{request[:2]} got {reply.status}: {text!r}"
        self.book.acknowledged[message.n] = 1
        return []

    def close(self):
        self._connection.close()


class MqttSender:
    """MQTT 3.1.1 at QoS 1. Like a device, it sends again whatever had no PUBACK."""

    burst = 500

    def __init__(self, book, port, to_node):
        self.book, self._port, self._to_node = book, port, to_node
        self._socket = self._replies = None

    def send(self, messages):
        waiting = dict(enumerate(messages, 1))
        try:
            if not self._socket:
                self._connect()
            for message in messages if self._to_node else ():
                self.book.offers[message.n] += 1
            packets = (_packet(0x32, _text(m.topic) + struct.pack(">H", id) + m.payload) for id, m in waiting.items())
            self._socket.sendall(b"".join(packets))
            while waiting:
                self.book.acknowledged[waiting.pop(self._reply(0x40)).n] = 1
        except OSError:
            self.close()
        return list(waiting.values())

    def close(self):
        if self._socket:
            self._replies.close()
            self._socket.close()
        self._socket = None

    def _connect(self):
        self._socket = socket.create_connection((HOST, self._port), _PATIENCE_SECONDS)
        self._replies = self._socket.makefile("rb")
        self._socket.sendall(_packet(0x10, _text("MQTT") + b"\x04\x02\0\0" + _text("device")))
        assert self._reply(0x20) == 0, "the connection was refused"

    def _reply(self, kind):
        if len(packet := self._replies.read(4)) < 4:
            raise ConnectionError
        assert packet[:2] == bytes((kind, 2)), packet
        return int.from_bytes(packet[2:])


def _text(text):
    return struct.pack(">H", len(text)) + text.encode()


def _packet(kind, body):
    size = len(body)
    return bytes((kind, size) if size < 128 else (kind, size % 128 + 128, size // 128)) + body


def count_deliveries(book):
    """A tap between the broker and the node. A repeat is the broker's only if the broker really sent it again."""
    rest = b""

    def show(data):
        nonlocal rest
        *found, rest = re.split(rb'"n":(\d+),', rest + data)
        for n in found[1::2]:
            book.offers[int(n)] += 1

    return show


class KafkaSender:
    burst = 2000

    def __init__(self, book, kafka):
        self.book, self._producer = book, kafka.producer

    def send(self, messages):
        topic = KAFKA_TOPICS[messages[0].n % 1009 % len(KAFKA_TOPICS)]
        for message in messages:
            self._producer.produce(topic, message.payload, message.topic, partition=message.n % 4)
        assert self._producer.flush(_PATIENCE_SECONDS) == 0
        for message in messages:
            self.book.offers[message.n] = self.book.acknowledged[message.n] = 1
        return []

    def close(self):
        """The producer is the cluster, and outlives the load."""


class Load:
    """Runs each sender at its share of `rate` messages a second. One that was held up catches up."""

    def __init__(self, shares, rate):
        self.rate = rate
        self._errors = []
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=share, daemon=True) for share in shares.items()]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        self.check()

    def check(self):
        if self._errors:
            raise self._errors[0]

    def _run(self, sender, share):
        due, last, again = 0.0, time.monotonic(), []
        try:
            while not self._stopping.wait(0.05 if again or due < sender.burst else 0):
                now = time.monotonic()
                due, last = due + (now - last) * self.rate * share, now
                if not again:
                    again = sender.book.take(min(int(due), sender.burst))
                    due -= len(again)
                again = again and sender.send(again)
        except Exception as error:
            self._errors.append(error)
        finally:
            sender.close()
