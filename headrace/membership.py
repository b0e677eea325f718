"""Keeps a node registered with its master, and its copy of the ledger up to date."""

import logging
import threading

from storage.config.store import ConfigStore
from storage.errors import HeadraceError, UnavailableError
from storage.ledger.ledger import Ledger

SYNC_SECONDS = 1.0

log = logging.getLogger(__name__)


class Membership:
    def __init__(self, ledger: Ledger, config: ConfigStore) -> None:
        self.error: str | None = None  # Why the last try failed: empty if it worked, and None before the first.
        self._ledger = ledger
        self._config = config
        self._joined = False
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="ledger-sync", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def renew(self) -> None:
        """Join if that has not worked yet, and sync. A failure is kept in `error`, since a node runs on without it."""
        try:
            if not self._joined:
                self._ledger.join()
                self._joined = True
            self._ledger.sync()
        except (HeadraceError, UnavailableError) as error:
            if not self.error:
                log.warning("the ledger is not in sync: %s", error)
            self.error = str(error)
        else:
            if self.error:
                log.info("the ledger is in sync again")
            self.error = ""

    def catch_up(self) -> None:
        """Sync before a read that should show the whole network, unless the master is known to be away."""
        if not self.error:
            self.renew()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self.renew()
            except Exception as error:
                log.exception("ledger sync failed")
                self.error = f"ledger sync failed: {error!r}"
            if self._config.read().identity.master is None and not self.error:
                return
            self._stopping.wait(SYNC_SECONDS)
