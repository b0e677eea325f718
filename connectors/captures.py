"""Captures: messages in a file, one to a line, written from a broker and read back as journal batches."""

import codecs
import math
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from connectors.arrivals import Arrivals
from connectors.capture_lines import add_json_line, add_plain_block, continues, format_line, split_verbose_line
from connectors.journal import Batch
from connectors.mqtt.cover import asked_for, cover
from connectors.mqtt.link import Link
from connectors.mqtt.subscriptions import Subscriptions
from storage.config.settings import MB
from storage.config.sources import CAPTURE, MqttSource
from storage.errors import HeadraceError, LimitError

_BLOCK_BYTES = MB
_LINE_BYTES = 128 * MB


def read_capture(path: str | Path) -> Iterator[tuple[Batch, int]]:
    """Batches, each with the bytes read so far. A bad line raises, after the messages before it have been given."""
    reader, done = _Reader(), 0
    try:
        with open(path, "rb") as file:
            while block := file.read(_BLOCK_BYTES):
                end = file.readline(_LINE_BYTES)
                done += len(block) + len(end)
                reader.add(block + end, cut_short=len(end) == _LINE_BYTES)
                yield from reader.take(done)
    except OSError as error:
        raise HeadraceError(f"cannot read {path}: {error.strerror}") from error
    except HeadraceError as error:
        yield from reader.take(done, last=True)
        raise type(error)(f"{path}, line {reader.line_number}: {error}") from None
    yield from reader.take(done, last=True)


class _Reader:
    """The first line decides the format, so that a damaged JSON line is never taken for a `-v` one."""

    def __init__(self) -> None:
        self.line_number = 0
        self._arrivals = Arrivals()
        self._is_json: bool | None = None
        self._topic = ""  # Of the last `-v` message, which may go on in the next line.
        self._lines: list[bytes] = []
        self._size = 0

    def add(self, block: bytes, cut_short: bool) -> None:
        if self._is_json is None:
            block = block.removeprefix(codecs.BOM_UTF8)
            if b"\0" in block[:4]:
                self.line_number += 1
                raise HeadraceError("this is not UTF-8 text: save the capture as UTF-8")
            if first := next(filter(_has_message, block.splitlines()), None):
                self._is_json = first.lstrip().startswith(b"{")
        if self._is_json and not cut_short and add_plain_block(block, self._arrivals):
            self.line_number += block.count(b"\n")
            return
        lines = block.splitlines()
        for line in lines[:-1] if cut_short else lines:
            self.line_number += 1
            if not _has_message(line):
                continue
            if self._is_json:
                add_json_line(line.removeprefix(codecs.BOM_UTF8), self._arrivals)
            else:
                self._add_verbose(line)
        if cut_short or self._size > _LINE_BYTES:
            self.line_number += cut_short
            raise LimitError(f"a message in a capture may take at most {_LINE_BYTES // MB} MB")

    def take(self, done: int, last: bool = False) -> list[tuple[Batch, int]]:
        if last:
            self._end_verbose()
        self._arrivals.stamp()
        batches = self._arrivals.batches(CAPTURE, 0)
        self._arrivals.clear()
        return [(batch, done) for batch in batches]

    def _add_verbose(self, line: bytes) -> None:
        if self._lines and continues(line, self._lines[0]):
            self._lines.append(line)
            self._size += len(line)
        else:
            self._end_verbose()
            self._topic, payload = split_verbose_line(line)
            self._lines, self._size = [payload], 0

    def _end_verbose(self) -> None:
        if self._lines:
            self._arrivals.add(self._topic, b"\n".join(self._lines))
            self._lines = []


def _has_message(line: bytes) -> bool:
    return line.lstrip()[:1] not in b"#"  # Neither blank nor a comment. No topic starts with `#`.


def record(
    source: MqttSource, filters: Sequence[str], out: BinaryIO, count: int | None = None, seconds: float | None = None
) -> int:
    """Write a broker's messages as JSON lines until `count` or `seconds` is reached, and return how many."""
    covering = cover(dict.fromkeys(filters, 1))
    wanted = asked_for(filters, covering)
    deadline = math.inf if seconds is None else time.monotonic() + seconds
    written = 0
    link = Link.connect(source, source.client_id or "headrace" + uuid.uuid4().hex[:14], persistent=False)
    try:
        subscriptions = Subscriptions(link)
        subscriptions.want(covering)
        while written != count and time.monotonic() < deadline:
            subscriptions.advance()
            if subscriptions.refusals:
                raise HeadraceError(subscriptions.refusal)
            link.receive(0.1)
            arrivals = link.arrivals
            if wanted is not None:
                arrivals.keep(wanted)
            lines = list(map(format_line, arrivals.topics, arrivals.payloads, arrivals.times))
            lines = lines if count is None else lines[: count - written]
            out.write(b"".join(lines))
            out.flush()
            written += len(lines)
            arrivals.clear()
            link.acknowledge()
    finally:
        link.close()
    return written
