"""Connectors and a journal, without the rest of a node."""

import socket
import subprocess
from contextlib import contextmanager

from connectors.intake import Intake
from connectors.journal import Journal
from connectors.mqtt.packets import Packet, read_length
from storage.config.rules import TopicRule
from storage.config.sources import Subscription
from storage.config.store import ConfigStore
from storage.folder import DataFolder
from tests.support.tools import require, wait_for


class Rig:
    def __init__(self, path):
        self.folder = DataFolder(path)
        self.config = ConfigStore(self.folder)
        self.journal = Journal(self.folder)
        self.start()

    def start(self):
        self.intake = Intake(self.config, self.journal)
        self.intake.reconcile(self.config.read())

    def stop(self):
        self.intake.stop()

    @contextmanager
    def edit(self):
        with self.config.edit() as config:
            yield config
        self.intake.reconcile(self.config.read())

    def subscribe(self, source, *filters, wait=True):
        with self.edit() as config:
            config.subscriptions = subscriptions(source, *filters)
        if wait:
            self.connected(source.key)

    def limit(self, **limits):
        with self.edit() as config:
            for name, value in limits.items():
                setattr(config.limits, name, value)

    def status(self, key):
        return self.intake.status()[key]

    def connected(self, key):
        wait_for(lambda: self.status(key).connected)

    def trouble(self, key, words):
        wait_for(lambda: words in self.status(key).detail)

    def batches(self):
        return [batch for _, batch in self.journal.read(0, self.journal.head(), 2**40)]

    def messages(self):
        return [pair for batch in self.batches() for pair in zip(batch.topics, batch.payloads, strict=True)]

    def payloads_until(self, last):
        """Every payload journalled, once this one is there. Delivery is in order, so no earlier one can follow."""
        wait_for(lambda: any(last in batch.payloads for batch in self.batches()))
        return [payload for _, payload in self.messages()]


def subscriptions(source, *filters):
    return [Subscription(1, source, [TopicRule(name, dynamic=True) for name in filters])]


def certificate(folder):
    """A self-signed certificate for 127.0.0.1, and its key."""
    cert, key = str(folder / "cert.pem"), str(folder / "key.pem")
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([require("openssl"), *options.split(), *names], check=True, capture_output=True)
    return cert, key


def string(text):
    raw = text.encode() if isinstance(text, str) else text
    return len(raw).to_bytes(2) + raw


def connect_packet(client_id="device", v5=False, clean=True, keep_alive=60, will=None, login=None, will_delay=0):
    flags = clean << 1 | (4 if will else 0) | (0xC0 if login else 0)
    body = string("MQTT") + bytes([5 if v5 else 4, flags]) + keep_alive.to_bytes(2)
    if v5:
        body += b"\0" if clean else b"\x05\x11" + (3600).to_bytes(4)
    body += string(client_id)
    if will:
        body += (b"\x05\x18" + will_delay.to_bytes(4)) * v5 + string(will[0]) + string(will[1])
    return Packet(0x10, body + b"".join(map(string, login or ()))).encode()


def publish_packet(topic, payload, qos=1, number=1, v5=False, flags=0, properties=b""):
    body = string(topic) + (number.to_bytes(2) if qos else b"") + (bytes([len(properties)]) + properties) * v5
    return Packet(0x30 | qos << 1 | flags, body + payload).encode()


class Wire:
    """One end of an MQTT connection that sends exactly what a test tells it to."""

    def __init__(self, connection):
        self.socket = connection
        self.socket.settimeout(30)
        self.send = self.socket.sendall
        self._data = b""

    @classmethod
    def to(cls, port):
        return cls(socket.create_connection(("127.0.0.1", port)))

    def read(self):
        """The next packet, or None once the other end has closed."""
        while not ((found := read_length(self._data, 1)) and sum(found) <= len(self._data)):
            try:
                chunk = self.socket.recv(65536)
            except ConnectionResetError:
                return None
            if not chunk:
                return None
            self._data += chunk
        packet, self._data = Packet(self._data[0], self._data[found[1] : sum(found)]), self._data[sum(found) :]
        return packet

    def ask(self, data):
        self.send(data)
        return self.read()

    def close(self):
        self.socket.close()
