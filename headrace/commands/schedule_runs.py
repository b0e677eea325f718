"""How each scheduled task last went, in a small file, so that recording it does not change the configuration."""

import msgspec
from msgspec import Struct

from storage.folder import DataFolder

_FILE = "schedules.json"


class Run(Struct):
    count: int = 0  # Since the node started.
    time: int | None = None
    error: str = ""


def write_runs(folder: DataFolder, runs: dict[str, Run]) -> None:
    draft = folder.path / f"{_FILE}.new"
    draft.write_bytes(msgspec.json.encode(runs))
    draft.replace(folder.path / _FILE)


def read_runs(folder: DataFolder) -> dict[str, Run]:
    try:
        return msgspec.json.decode((folder.path / _FILE).read_bytes(), type=dict[str, Run])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}
