"""The layout of a data folder."""

import fcntl
import os
from pathlib import Path

from storage.errors import HeadraceError

DEFAULT_FOLDER = "headrace-data"


class DataFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.config = self.path / "config.db"
        self.journal = self.path / "journal.db"
        self.ledger = self.path / "ledger.db"
        self.local_store = self.path / "local.db"
        self.status = self.path / "status.json"
        self.databases = self.path / "databases"
        self.segments = self.path / "segments"
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.databases.mkdir(exist_ok=True)
        except OSError as error:
            raise HeadraceError(f"cannot use {self.path} as a data folder: {error.strerror}") from error

    def lock(self, holder: str) -> int:
        """Claim the folder for one kind of process, until it ends or closes the descriptor returned."""
        descriptor = os.open(self.path / f"{holder}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise HeadraceError(f"another {holder} process is using the data folder {self.path}") from None
        return descriptor
