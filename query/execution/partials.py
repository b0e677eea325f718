"""What a coordinator asks of an operator, and the operator's answer."""

from collections.abc import Iterator
from typing import IO, Literal

import msgspec
import polars as pl
from msgspec import Struct

from query.execution.indexes import index_walks
from query.execution.operator import run_fragment
from query.execution.reading import Databases, Reader, readers
from query.execution.spool import from_arrow, to_arrow
from query.frames import Failure, Kind, frame, read_frame
from query.plans import Fragment
from storage.config.store import Config
from storage.errors import HeadraceError, UnavailableError

Mode = Literal["", "explain", "explain analyze"]
Numbered = tuple[int, pl.DataFrame]  # Rows, and the place in `Task.fragments` of the fragment that gave them.

_MOST_NAMES = 200


class Task(Struct):
    operator: str  # Its id. Another node may have taken over its address.
    fragments: list[Fragment]
    mode: Mode = ""


def run_task(task: Task, databases: Databases, config: Config) -> Iterator[Numbered]:
    for number, fragment in enumerate(task.fragments):
        batches = _run(fragment, task.mode, databases, config)
        try:
            yield number, next(batches)
        except UnavailableError:
            # A connection kept from an earlier query does not survive a restart of its database.
            if not databases.close():
                raise
            batches = _run(fragment, task.mode, databases, config)
        yield from ((number, rows) for rows in batches)


def _run(fragment: Fragment, mode: Mode, databases: Databases, config: Config) -> Iterator[pl.DataFrame]:
    opened = readers(fragment, databases, config)
    if not mode:
        yield from run_fragment(fragment, opened)
        return
    lines = [line for reader in opened for line in _explain(fragment, reader)]
    if mode == "explain analyze":
        lines.append(f"rows sent: {sum(rows.height for rows in run_fragment(fragment, opened))}")
    yield pl.DataFrame({"line": lines}, {"line": pl.String})


def _explain(fragment: Fragment, reader: Reader) -> Iterator[str]:
    for column, descending, _ in index_walks(fragment, reader):
        yield f"by index: the {'highest' if descending else 'lowest'} {column} first"
    scan = reader.scan()
    for verb, names in (("read", scan.read), ("skipped", scan.skipped)):
        more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
        yield f"{verb} ({len(names)}): {', '.join(names[:_MOST_NAMES])}{more}".strip()


def serve(body: bytes, databases: Databases, config: Config) -> Iterator[bytes]:
    """The body of the reply to `POST /node/query`."""
    try:
        task = msgspec.json.decode(body, type=Task)
    except msgspec.DecodeError as error:
        raise HeadraceError(f"not a coordinator's request: {error}") from None
    try:
        if task.operator != config.identity.folder_id:
            raise UnavailableError("another node has taken its address")
        for number, rows in run_task(task, databases, config):
            yield frame(Kind.DATA, number.to_bytes(4) + to_arrow(rows))
    except HeadraceError as error:
        yield frame(Kind.FAILURE, msgspec.msgpack.encode(Failure.of(error)))
    else:
        yield frame(Kind.END)


def check_reply(reply: IO[bytes]) -> None:
    """Raises the operator's error, if it sent one or stopped short."""
    reply.seek(0)
    try:
        while (message := read_frame(reply))[0] != Kind.END:
            if message[0] == Kind.FAILURE:
                raise msgspec.msgpack.decode(message[1], type=Failure).rebuild()
    except EOFError:
        raise UnavailableError("its reply was cut short") from None


def read_reply(reply: IO[bytes]) -> Iterator[Numbered]:
    reply.seek(0)
    while (message := read_frame(reply))[0] == Kind.DATA:
        yield int.from_bytes(message[1][:4]), from_arrow(message[1][4:])
