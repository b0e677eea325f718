"""What every source's thread has in common: it follows a plan, reports its state, and tries again after a failure."""

import logging
import select
import socket
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from connectors.arrivals import Arrivals
from connectors.journal import Journal
from storage.config.store import Config
from storage.errors import HeadraceError, UnavailableError
from storage.status import SourceStatus

log = logging.getLogger(__name__)

S = TypeVar("S")

_FIRST_RETRY_SECONDS = 0.2
_LAST_RETRY_SECONDS = 3.0


@dataclass(frozen=True)
class Plan(Generic[S]):
    key: str  # Of the source, in the journal and in the status.
    source: S
    filters: dict[str, int]  # With the QoS of each.
    config: Config


class Bell:
    """Like threading.Event, but a thread can also wait for it among its sockets."""

    def __init__(self) -> None:
        self._heard, self._rung = socket.socketpair()
        self._heard.setblocking(False)
        self._rung.setblocking(False)

    def fileno(self) -> int:
        return self._heard.fileno()

    def ring(self) -> None:
        with suppress(BlockingIOError):
            self._rung.send(b"!")

    def clear(self) -> None:
        with suppress(BlockingIOError):
            self._heard.recv(65536)

    def wait(self, seconds: float) -> None:
        poll = select.poll()
        poll.register(self, select.POLLIN)
        poll.poll(seconds * 1000)


class Connector(ABC, Generic[S]):
    """`follow`, `retire`, `stop` and `status` are called from another thread, and never block."""

    def __init__(self, journal: Journal, plan: Plan[S]) -> None:
        self.journal = journal
        self.plan = plan
        self.retired = False
        self.stopping = False
        self.skipped_retained = 0
        self.changed = Bell()  # Rung by a new plan or a stop.
        self._received = 0
        self._confirmed: tuple[S, dict[str, int]] | None = None
        self._trouble = ""
        self._holding_back = ""
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    @abstractmethod
    def run_session(self, source: S) -> None:
        """Connect and take messages while `wants(source)`. Raise HeadraceError or OSError to be called again."""

    def has_work(self) -> bool:
        return not self.retired

    def wants(self, source: S) -> bool:
        return not self.stopping and self.has_work() and self.plan.source == source

    def follow(self, plan: Plan[S]) -> None:
        with self._lock:
            if (plan.source, plan.filters) != (self.plan.source, self.plan.filters):
                self._trouble = ""  # It was about another plan.
            self.plan, self.retired = plan, False
            self._wake()

    def retire(self, config: Config) -> None:
        """The source is no longer configured."""
        with self._lock:
            self.plan, self.retired = Plan(self.plan.key, self.plan.source, {}, config), True
            self._wake()

    def stop(self) -> None:
        self.stopping = True
        self.changed.ring()

    def join(self, seconds: float) -> None:
        if thread := self._thread:
            thread.join(seconds)

    def status(self) -> SourceStatus:
        connected = self._confirmed == (self.plan.source, self.plan.filters)
        return SourceStatus(connected, self._holding_back or self._trouble, self._received, self.skipped_retained)

    def confirm(self, plan: Plan[S]) -> None:
        """Whatever is published under the plan's filters from now on will be received."""
        if self._trouble:
            log.info("%s: connected", plan.key)
        self._confirmed, self._trouble = (plan.source, plan.filters), ""

    def report(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("%s: %s", self.plan.key, trouble)
        self._confirmed, self._trouble = None, trouble

    def store(self, arrivals: Arrivals, marks: dict[str, bytes]) -> bool:
        """Sync to the journal and empty `arrivals`. If this returns False, nothing may be acknowledged."""
        plan = self.plan
        batches = arrivals.batches(plan.key, plan.config.mapping_version)
        try:
            if batches or marks:
                self.journal.append(batches, plan.config.limits.journal_bytes if batches else None, marks)
        except UnavailableError as error:
            if not self._holding_back:
                log.warning("%s: holding back: %s", plan.key, error)
            self._holding_back = f"holding back: {error}"
            return False
        self._holding_back = ""
        self._received += len(arrivals)
        arrivals.clear()
        return True

    def pause(self, seconds: float) -> None:
        """Wait, but not past a change of plan or a stop."""
        if not self.stopping:
            self.changed.wait(seconds)
            self.changed.clear()

    def _wake(self) -> None:
        self.changed.ring()
        if self._thread is None and self.has_work():
            self._thread = threading.Thread(target=self._run, name=self.plan.key, daemon=True)
            self._thread.start()

    def _goes_on(self) -> bool:
        with self._lock:
            if self.stopping or not self.has_work():
                self._thread = None
            return self._thread is not None

    def _run(self) -> None:
        delay = _FIRST_RETRY_SECONDS
        while self._goes_on():
            self.changed.clear()
            started = time.monotonic()
            try:
                self.run_session(self.plan.source)
                self._confirmed, self._trouble = None, ""
                continue
            except (HeadraceError, OSError) as error:
                self.report(str(error))
            except Exception as error:
                log.exception("%s failed", self.plan.key)
                self.report(f"internal error: {error!r}")
            finally:
                self._holding_back = ""
            lasted = time.monotonic() - started > _LAST_RETRY_SECONDS
            delay = _FIRST_RETRY_SECONDS if lasted else min(delay * 2, _LAST_RETRY_SECONDS)
            self.pause(delay)
