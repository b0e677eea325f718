"""Chores beside the dataflow: telling the other processes how it is, trimming the journal, and watching the master."""

import logging
import os
import threading
from collections.abc import Callable

from connectors.journal import Journal
from flows.mapping.schema import Schema
from storage.errors import HeadraceError
from storage.folder import DataFolder
from storage.ledger.ledger import Ledger
from storage.status import IngestStatus, write_status

_ROUND_SECONDS = 0.5

log = logging.getLogger(__name__)


class Keeper:
    def __init__(
        self, folder: DataFolder, journal: Journal, ledger: Ledger, schema: Schema, status: Callable[[], IngestStatus]
    ) -> None:
        self._folder, self._journal, self._ledger, self._schema, self._status = folder, journal, ledger, schema, status
        self._trimmed = 0
        self._news = threading.Event()
        self._stopping = threading.Event()
        # Each chore can block, on the disk or the network, so each has a thread.
        chores = ((self._publish, self._news), (self._trim, self._stopping), (self._watch_master, self._stopping))
        self._threads = [
            threading.Thread(target=self._repeat, args=chore, name=chore[0].__name__, daemon=True) for chore in chores
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def report(self) -> None:
        """Publish the status now: someone may be waiting for it."""
        self._news.set()

    def stop(self) -> None:
        self._stopping.set()
        self._news.set()
        for thread in self._threads:
            thread.join()
        self._folder.status.unlink(missing_ok=True)

    def _repeat(self, chore: Callable[[], None], wake: threading.Event) -> None:
        complaint, last_round = "", False
        while not last_round:
            wake.wait(_ROUND_SECONDS)
            last_round = self._stopping.is_set()
            try:
                chore()
            except Exception as error:
                if str(error) != complaint:
                    log.error("%s: %s", chore.__name__, error, exc_info=not isinstance(error, HeadraceError | OSError))
                complaint = str(error)

    def _publish(self) -> None:
        self._news.clear()
        write_status(self._folder, self._status())

    def _trim(self) -> None:
        lowest = min(store.position for store in self._status().stores.values())
        if lowest <= self._trimmed:
            return
        try:
            lock = self._folder.lock("trim")
        except HeadraceError:
            return  # A backup is copying the journal.
        try:
            self._journal.trim(lowest)
            self._trimmed = lowest
        finally:
            os.close(lock)

    def _watch_master(self) -> None:
        if self._schema.master_error and not self._stopping.is_set():
            self._ledger.probe()
            self._schema.master_error = ""
