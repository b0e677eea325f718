"""Living within the system's limit on a process's memory."""

import ctypes
import os
import platform
import resource

_M_ARENA_MAX = -8


def fit_address_limit() -> None:
    """glibc reserves 64 MB of addresses for each thread's heap, which alone can use up `ulimit -v`.

    Under such a limit, the threads of this process and of its children share one heap.
    """
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
        os.environ["MALLOC_ARENA_MAX"] = "1"
