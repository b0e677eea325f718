"""The framing of messages between a pool and its workers, and between operators and coordinators."""

import struct
from enum import IntEnum
from typing import IO

from msgspec import Struct

from query.errors import SqlError, Subject
from storage.errors import HeadraceError, LimitError, UnavailableError

_PREFIX = struct.Struct("<BQ")
OUT_OF_MEMORY = 71  # A worker's exit status.


class Kind(IntEnum):
    REQUEST = 0
    HEAD = 1
    DATA = 2
    END = 3  # Without this, a reply is not complete.
    FAILURE = 4


class Head(Struct):
    content_type: str
    headers: dict[str, str] = {}


class Failure(Struct):
    """An error on its way out of a worker."""

    error: str
    text: str
    position: int | None = None
    unknown: Subject = "sql"

    @classmethod
    def of(cls, error: HeadraceError) -> "Failure":
        if isinstance(error, SqlError):
            return cls("SqlError", str(error), error.position, error.unknown)
        return cls(type(error).__name__, str(error))

    def rebuild(self) -> HeadraceError:
        known = {kind.__name__: kind for kind in (LimitError, UnavailableError)}
        if self.error in known:
            return known[self.error](self.text)
        return SqlError(self.text, self.position, self.unknown)


def frame(kind: Kind, body: bytes = b"") -> bytes:
    return _PREFIX.pack(kind, len(body)) + body


def read_frame(stream: IO[bytes]) -> tuple[int, bytes]:
    """Raises EOFError if the stream ends first."""
    prefix = stream.read(_PREFIX.size)
    if len(prefix) < _PREFIX.size or prefix[0] > max(Kind):
        raise EOFError
    kind, size = _PREFIX.unpack(prefix)
    body = stream.read(size)
    if len(body) < size:
        raise EOFError
    return kind, body
