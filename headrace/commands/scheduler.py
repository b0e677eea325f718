"""Runs the scheduled tasks, one at a time, on a thread of the HTTP process."""

import logging
import threading
import time

from headrace.commands import waiting
from headrace.commands.schedule_runs import Run, write_runs
from headrace.commands.session import Session
from headrace.node import Node
from storage import clock
from storage.config.schedules import Schedule
from storage.errors import HeadraceError
from storage.terminal import one_line

_TICK_SECONDS = 0.25
_RETRY_SECONDS = 60.0  # A daily task that met a database still starting must not wait a day.

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._due: dict[str, tuple[Schedule, float]] = {}  # On the monotonic clock, which does not jump.
        self._runs: dict[str, Run] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="scheduler", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(2)

    def _loop(self) -> None:
        while not self._stopping.wait(_TICK_SECONDS):
            try:
                self._tick()
                waiting.deliver(self._node)
            except Exception:
                log.exception("the scheduler failed, and tries again")
                self._stopping.wait(5)

    def _tick(self) -> None:
        schedules = self._node.config.read().schedules
        self._due = {name: entry for name, entry in self._due.items() if entry[0] in schedules}
        for schedule in schedules:
            _, due = self._due.get(schedule.name, (schedule, time.monotonic()))
            if due > time.monotonic() or self._stopping.is_set():
                continue
            error = self._attempt(schedule)
            interval = min(schedule.every_seconds, _RETRY_SECONDS) if error else schedule.every_seconds
            self._due[schedule.name] = schedule, max(due + interval, time.monotonic())
            last = self._runs.get(schedule.name, Run())
            if error and error != last.error:
                log.warning("task %r failed: %s", schedule.name, one_line(error))
            self._runs[schedule.name] = Run(last.count + 1, clock.now(), error)
            self._runs = {name: run for name, run in self._runs.items() if name in self._due}
            write_runs(self._node.folder, self._runs)

    def _attempt(self, schedule: Schedule) -> str:
        try:
            reply = Session(self._node, trusted=schedule.from_startup).run(schedule.command)
            try:
                for _ in reply.chunks:  # A query can still fail while it streams.
                    pass
            finally:
                reply.close()
        except HeadraceError as error:
            return str(error)
        except Exception as error:
            log.exception("task %r failed", schedule.name)
            return f"internal error: {type(error).__name__}"
        return ""
