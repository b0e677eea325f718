"""Numbered messages, sent in the background while something happens to the node."""

import contextlib
import itertools
import threading

from headrace.client import Client
from storage.errors import UnavailableError
from tests.support.tools import wait_for


class Load:
    def __init__(self, node, topic):
        self.acknowledged = []
        self._url, self._topic = node.url, topic
        self._numbers = itertools.count()
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._send) for _ in range(3)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def let_through(self, count=50):
        target = len(self.acknowledged) + count
        wait_for(lambda: len(self.acknowledged) >= target, 60)

    def _send(self):
        with Client(self._url, timeout=30) as client:
            while not self._stopping.wait(0.003):
                with contextlib.suppress(UnavailableError):
                    client.publish(self._topic, {"n": (number := next(self._numbers))})
                    self.acknowledged.append(number)


def assert_stored_once(node, table, acknowledged, dbms="mydb"):
    node.flush()
    stored = [row["n"] for row in node.sql(f"select n from {table}", dbms)]
    assert len(stored) == len(set(stored))
    assert set(acknowledged) <= set(stored)
