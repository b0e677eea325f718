"""A folder whose disk can be made full: a tmpfs where mounting is allowed, or else a limit on the size of files."""

import resource
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_ROOM = "size=8g"


class Disk:
    def __init__(self, path, mount=True):
        self.path = Path(path)
        self.path.mkdir()
        self.mounted = mount and _succeeds("mount", "-t", "tmpfs", "-o", _ROOM, "tmpfs", self.path)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.mounted:
            subprocess.run(["umount", "--lazy", self.path], check=True)

    def full(self, node):
        return self._shrunk() if self.mounted else _files_limited(node)

    @contextmanager
    def _shrunk(self):
        # A tmpfs cannot shrink below what it holds, which is changing. So it keeps some room, and ballast takes that.
        ballast = self.path / "ballast"
        self._resize(f"size={shutil.disk_usage(self.path).used + (64 << 20)}")
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass
        try:
            yield
        finally:
            ballast.unlink()
            self._resize(_ROOM)

    def _resize(self, size):
        subprocess.run(["mount", "-o", f"remount,{size}", self.path], check=True)


@contextmanager
def _files_limited(node):
    def limit(size):
        supervisor = psutil.Process(node.process.pid)
        for process in (supervisor, *supervisor.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit(8192)
    try:
        yield
    finally:
        limit(resource.RLIM_INFINITY)


def _succeeds(*command):
    return bool(shutil.which(command[0])) and subprocess.run(command, capture_output=True).returncode == 0
