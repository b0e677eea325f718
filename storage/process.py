"""What a process asks of the system: its limits, its priority, and how its memory is kept."""

import ctypes
import gc
import os
import platform
import resource
from contextlib import suppress
from functools import cache

from storage.config.settings import MB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_OPEN_FILES = 10_240  # Where the system states no limit. macOS refuses more.


@cache
def allow_many_open_files() -> None:
    """Clients and segments each hold one, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = max(soft, _OPEN_FILES) if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def fit_address_limit() -> None:
    """glibc reserves 64 MB of addresses for each thread's heap, which alone can use up `ulimit -v`.

    Under such a limit, the threads of this process and of its children share one heap.
    """
    if _GLIBC and resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
        os.environ["MALLOC_ARENA_MAX"] = "1"


def lower_thread_priority() -> None:
    """To a third of an ordinary thread's share of a busy core. Only Linux has niceness by thread."""
    if platform.system() == "Linux":
        with suppress(PermissionError):  # A sandbox may forbid it.
            os.nice(5)


def collect_garbage_rarely() -> None:
    """For work that makes many short-lived objects and few cycles: a full collection walks the whole catalog."""
    gc.freeze()
    gc.set_threshold(100_000, 20, 100)


def keep_freed_memory() -> None:
    """Left alone, glibc gives each batch's buffers back to the system, and the next batch faults them in again."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 16 * MB)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 64 * MB)


def give_back_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
