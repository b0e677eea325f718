"""Runs a node's two processes, restarts one that dies or hangs, and stops them in order."""

import ctypes
import itertools
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from headrace.launch import Place, Setup, announce, apply_setup, claim, ensure_admin, listen, take_place
from headrace.node import Node
from storage.folder import DataFolder
from storage.process import fit_address_limit
from storage.status import read_status

STUCK_SECONDS = 30.0
_TICK = 0.1
_TICKS_A_PULSE = 5
_START_SECONDS = 60  # For a process's first sign of life.
_STALL_FACTOR = 4  # A dataflow that reports but does not move gets longer than a process that is silent.
_DRAIN_SECONDS = 30
_LONGEST_PAUSE = 10.0
_PR_SET_PDEATHSIG = 1
# `bytewax.run` imports from its working directory, where a user's own `flows` or `storage` must not be.
_PACKAGES = Path(__file__).parent.parent

log = logging.getLogger(__name__)


class Child:
    """`pulse(pid)` says whether the process has shown life since it was last asked. `tidy` runs before each start."""

    _process: subprocess.Popen[bytes]

    def __init__(
        self,
        name: str,
        arguments: Sequence[str],
        pulse: Callable[[int], bool],
        fds: Sequence[int] = (),
        tidy: Callable[[], None] = lambda: None,
    ) -> None:
        self._name, self._arguments, self._pulse, self._fds, self._tidy = name, arguments, pulse, fds, tidy
        self._pause = 0.0
        self._ticks = itertools.cycle(range(_TICKS_A_PULSE))
        self._restart_at: float | None = None
        self._spawn()

    def watch(self, stuck_seconds: float) -> None:
        now = time.monotonic()
        if self._restart_at is not None:
            if now >= self._restart_at:
                self._spawn()
        elif (code := self._process.poll()) is not None:
            # One that was killed comes back at once. One that keeps failing by itself comes back more slowly.
            failing = code > 0 and now - self._started < _LONGEST_PAUSE
            self._pause = min(_LONGEST_PAUSE, self._pause * 2 + 0.25) if failing else 0
            self._restart_at = now + self._pause
            cause = f"signal {-code}" if code < 0 else f"exit code {code}"
            log.warning("the %s process ended with %s: restarting it", self._name, cause)
        elif next(self._ticks) == 0:
            self._take_pulse(stuck_seconds)

    def _take_pulse(self, stuck_seconds: float) -> None:
        if self._pulse(self._process.pid):
            self._silent, self._seen = 0.0, True
            return
        # Ticks are counted, not the clock, so a pause of the whole machine kills nothing.
        self._silent += _TICK * _TICKS_A_PULSE
        if self._silent > (stuck_seconds if self._seen else max(stuck_seconds, _START_SECONDS)):
            log.warning("the %s process has been stuck for %.0f s: killing it", self._name, self._silent)
            self._process.kill()

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(_DRAIN_SECONDS)
        except subprocess.TimeoutExpired:
            log.warning("the %s process did not stop in %d s: killing it", self._name, _DRAIN_SECONDS)
            self._process.kill()
            self._process.wait()

    def _spawn(self) -> None:
        self._started, self._restart_at, self._silent, self._seen = time.monotonic(), None, 0.0, False
        self._tidy()
        self._process = subprocess.Popen(
            [sys.executable, "-m", *self._arguments],
            stdin=subprocess.DEVNULL,
            cwd=_PACKAGES,
            # Bytewax's own variables would open an unprotected port, or look for a cluster.
            env={name: value for name, value in os.environ.items() if not name.startswith("BYTEWAX_")},
            pass_fds=self._fds,
            process_group=0,  # Ctrl-C reaches only the supervisor, which stops the two in order.
            preexec_fn=_dying_with(os.getpid()),
        )


def _dying_with(parent: int) -> Callable[[], None] | None:
    """Have the kernel kill a child whose supervisor is gone. A node loses nothing by that."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl

    def arrange() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)

    return arrange


def start(
    folder: DataFolder,
    place: Place,
    setup: Setup,
    stuck_seconds: float = STUCK_SECONDS,
    on_start: Callable[[str], None] = lambda url: None,
) -> None:
    """Run a node until SIGTERM or SIGINT. Nothing is changed unless the folder and the port are free."""
    fit_address_limit()
    folder.lock("node")
    halves = [claim(folder, "http"), claim(folder, "ingest")]
    listener = listen(place.host, place.port)
    stopping: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    node = Node(folder)
    take_place(node, place, listener)
    apply_setup(node, setup, place)
    ensure_admin(node, listener)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: stopping.append(received))
    for lock in halves:
        os.close(lock)

    identity = node.config.read().identity
    announce(node)
    node.close()
    ingest = _ingest(folder, stuck_seconds) if identity.ingests else None
    http = _http(folder, listener, place)
    on_start(identity.url)
    try:
        while not stopping:
            time.sleep(_TICK)
            for child in filter(None, (http, ingest)):
                child.watch(stuck_seconds)
    finally:
        listener.close()
        # HTTP first, so that ingest stores all that was acknowledged.
        for child in filter(None, (http, ingest)):
            child.stop()
    log.info("stopped")


def _http(folder: DataFolder, listener: socket.socket, place: Place) -> Child:
    """The supervisor keeps the listening socket, so clients wait through a restart and are not refused."""
    beats, heart = os.pipe()
    for end in (beats, heart):
        os.set_blocking(end, False)

    def pulse(pid: int) -> bool:
        try:
            return bool(os.read(beats, 4096))
        except BlockingIOError:
            return False

    fds = (listener.fileno(), heart)
    tls = filter(None, (place.tls_cert, place.tls_key))
    return Child("HTTP", ["headrace.serve", str(folder.path), *map(str, fds), *tls], pulse, fds)


def _ingest(folder: DataFolder, stuck_seconds: float) -> Child:
    def pulse(pid: int) -> bool:
        status = read_status(folder)
        return status.pid == pid and status.alive and status.stalled_seconds < stuck_seconds * _STALL_FACTOR

    # A killed process that nobody has reaped yet still seems alive, and its last status would pass for ready.
    forget = partial(folder.status.unlink, missing_ok=True)
    return Child("ingest", ["bytewax.run", f"flows.ingest:flow(data={str(folder.path)!r})"], pulse, tidy=forget)
