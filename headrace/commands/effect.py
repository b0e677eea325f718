"""Waiting until the ingest process follows a change, so that what a caller does next can rely on it.

With no ingest process, as at start-up, there is nothing to wait for.
"""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from storage.status import IngestStatus

if TYPE_CHECKING:
    from headrace.node import Node

_CONNECT_SECONDS = 15.0  # A Kafka group can take several to form.
_RULES_SECONDS = 120.0  # Partitioning a table moves its rows.
_STALE_TROUBLE_SECONDS = 1.0  # The last failure shows until the next try ends.


def await_source(node: "Node", key: str | None = None) -> str:
    """Returns why the source takes no messages, or nothing once it does. The ingest process goes on trying."""
    revision = node.config.read().revision
    for status, waited in _statuses(node):
        trouble = ""
        if status.config_revision >= revision:
            source = status.sources.get(key or "")
            if source is None or source.connected:
                break
            trouble = source.detail
        if waited > (_STALE_TROUBLE_SECONDS if trouble else _CONNECT_SECONDS):
            return trouble or "it is still connecting"
    return ""


def await_database(node: "Node", name: str) -> None:
    """Until it is open and has today's rules, or is seen to be down."""
    config = node.config.read()
    for status, waited in _statuses(node) if name in config.databases else ():
        store = status.stores.get(name)
        if store and store.up and store.config_revision >= config.revision:
            return
        if waited > (_STALE_TROUBLE_SECONDS if store and store.error else _RULES_SECONDS):
            return


def _statuses(node: "Node") -> Iterator[tuple[IngestStatus, float]]:
    started = time.monotonic()
    while (status := node.status()).alive:
        yield status, time.monotonic() - started
        time.sleep(0.01)
