"""Orders for `saboteur/sitecustomize.py`, which runs inside a node's processes. They travel as files."""

import os
import struct
from pathlib import Path


class Traps:
    """Start a node with `env`."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._folder.mkdir()
        (self._folder / "clock").write_bytes(bytes(8))
        paths = filter(None, (str(Path(__file__).parent / "saboteur"), os.environ.get("PYTHONPATH")))
        self.env = {"PYTHONPATH": os.pathsep.join(paths), "SABOTEUR_ORDERS": str(self._folder)}

    def arm(self, step, action="kill"):
        """The next thread to reach the step will `kill` its process, `raise`, or `hang` until `release`."""
        self.release(step)
        draft = self._folder / "draft"
        draft.write_text(action)
        draft.rename(self._folder / step)

    def victim(self, step):
        """The id of the process that sprang the trap, or None."""
        return next((int(path.suffix[1:]) for path in self._folder.glob(f"{step}.sprung.*")), None)

    def release(self, step):
        for path in self._folder.glob(f"{step}.sprung.*"):
            path.unlink()

    def shift_clock(self, seconds):
        with (self._folder / "clock").open("r+b") as file:
            file.write(struct.pack("q", seconds))
