"""Holds more rows than memory should, in a file that has no name and so cannot be left behind."""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from storage.config.settings import MB

IN_MEMORY_BYTES = 16 * MB


def scratch_file(folder: Path) -> "tempfile.SpooledTemporaryFile[bytes]":
    """In the data folder, because /tmp is often memory itself."""
    return tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES, dir=str(folder))


def to_arrow(rows: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    rows.write_ipc_stream(buffer)
    return buffer.getvalue()


def from_arrow(data: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(io.BytesIO(data))


class Spool:
    """Frames in numbered piles."""

    def __init__(self, folder: Path) -> None:
        self._file = scratch_file(folder)
        self._piles: dict[int, list[tuple[int, int]]] = {}

    def add(self, rows: pl.DataFrame, pile: int = 0) -> None:
        start = self._file.seek(0, io.SEEK_END)
        self._piles.setdefault(pile, []).append((start, self._file.write(to_arrow(rows))))

    def piles(self) -> list[int]:
        return sorted(self._piles)

    def read(self, pile: int = 0) -> Iterator[pl.DataFrame]:
        for start, size in self._piles[pile]:
            self._file.seek(start)
            yield from_arrow(self._file.read(size))

    def close(self) -> None:
        self._file.close()
