"""A real Mosquitto on a free loopback port."""

import getpass
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.tools import free_port, require, wait_for


class Mosquitto:
    """With `users` (name to password) logins are required. Without, any login is let in."""

    host = "127.0.0.1"

    def __init__(self, folder, users=None, settings=()):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.log = self.folder / "mosquitto.log"
        lines = [
            f"user {getpass.getuser()}",
            f"listener {self.port} {self.host}",
            f"allow_anonymous {'false' if users else 'true'}",
            "max_queued_messages 1000000",
            "persistence true",
            f"persistence_location {self.folder}/",
            *(f"log_type {kind}" for kind in ("error", "warning", "notice", "subscribe", "unsubscribe")),
            *settings,
        ]
        if users:
            passwords = self.folder / "passwords"
            passwords.write_text("".join(f"{name}:{password}\n" for name, password in users.items()))
            subprocess.run([require("mosquitto_passwd"), "-U", passwords], check=True, capture_output=True)
            lines.append(f"password_file {passwords}")
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with self.log.open("ab") as log:
            command = [require("mosquitto"), "-c", self.folder / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(self._is_listening)

    def stop(self):
        """Sessions and their queues are saved for the next `start`."""
        self.process.terminate()
        self.process.wait()

    def publish(self, topic, payload, *options, qos=1):
        publish(self.port, topic, payload, *options, qos=qos)

    def _is_listening(self):
        assert self.process.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0


def publish(port, topic, payload, *options, qos=1):
    """Run mosquitto_pub against any MQTT port. A list of payloads goes out over one connection."""
    if isinstance(payload, list):
        mode, data = "-l", "".join(f"{line}\n" for line in payload).encode()
    else:
        data = payload.encode() if isinstance(payload, str) else payload
        mode = "-s" if data else "-n"
    command = [require("mosquitto_pub"), "-h", "127.0.0.1", "-p", str(port), "-t", topic, "-q", str(qos), mode]
    subprocess.run([*command, *map(str, options)], input=data, check=True, capture_output=True, timeout=60)


@pytest.fixture(scope="session")
def mosquitto(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("mosquitto")) as broker:
        yield broker
