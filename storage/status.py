"""What the ingest process tells the others about itself, through one small file."""

import os
import time
from contextlib import suppress

import msgspec
from msgspec import Struct

from storage.folder import DataFolder

STALE_SECONDS = 3.0
_SPARE_BYTES = 8192


class SourceStatus(Struct):
    connected: bool = False
    detail: str = ""  # Why it is not connected, or why it is holding back.
    received: int = 0
    skipped_retained: int = 0


class FilterCounts(Struct):
    """For one topic filter of one source, since the ingest process started."""

    messages: int = 0
    rows: int = 0
    rejects: int = 0
    empty: int = 0
    last_message: int | None = None
    last_error_time: int | None = None
    last_error: str = ""
    notes: list[str] = []  # Such as a mapped column that went to a sibling.


class StoreStatus(Struct):
    up: bool = False
    error: str = ""
    position: int = 0  # Every journal batch up to this one is queryable.
    config_revision: int = -1  # The configuration whose partition and retention rules are applied.
    rows: int = 0
    rejects: int = 0
    parked: int = 0
    busy_seconds: float = 0  # How long the present transaction has run.


class IngestStatus(Struct):
    pid: int = 0
    written: float = 0  # On the monotonic clock, which processes share and which does not jump.
    stalled_seconds: float = 0  # Since the dataflow last came round to read the journal.
    config_revision: int = -1
    master_error: str = ""
    sources: dict[str, SourceStatus] = {}
    filters: dict[str, dict[str, FilterCounts]] = {}  # By source key, then filter.
    stores: dict[str, StoreStatus] = {}  # By database name, and LOCAL_STORE.

    @property
    def alive(self) -> bool:
        if not self.pid or not 0 <= time.monotonic() - self.written < STALE_SECONDS:
            return False
        try:
            os.kill(self.pid, 0)
        except OSError:
            return False
        return True


def write_status(folder: DataFolder, status: IngestStatus) -> None:
    body, draft = msgspec.json.encode(status), folder.status.with_suffix(".new")
    try:
        draft.write_bytes(body + b" " * _SPARE_BYTES)
        draft.replace(folder.status)
    except OSError:  # A full disk is when the status matters most, and writing over the old one takes no room.
        with folder.status.open("r+b") as file:
            file.write(body.ljust(os.fstat(file.fileno()).st_size))


def read_status(folder: DataFolder) -> IngestStatus:
    for _ in range(2):  # On a full disk the first read can meet a write.
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(folder.status.read_bytes(), type=IngestStatus)
    return IngestStatus()
