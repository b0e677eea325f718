"""`python -m bytewax.run "flows.replay:flow('capture.jsonl', data='DIR')"`: a capture through the real dataflow.

It uses the folder's subscriptions for their mappings, and connects to no broker.
"""

import itertools
import math
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bytewax.dataflow import Dataflow
from bytewax.testing import run_main

from connectors.captures import read_capture
from connectors.journal import Batch, Journal, JournalFullError, decode_batch
from flows.dataflow import build, drain_on_signals
from flows.ingest import folder_at, tune_process
from flows.pipeline import Pipeline
from storage.clock import SECOND
from storage.config.databases import DEFAULT_DBMS
from storage.config.rules import TopicRule
from storage.config.sources import RestSource, Subscription
from storage.config.store import Config, ConfigStore
from storage.errors import HeadraceError, UnavailableError
from storage.folder import DataFolder
from storage.status import SourceStatus
from storage.terminal import start_logging

Batches = Iterator[tuple[bytes, int]]  # Encoded, each with the bytes of the capture that it completes.

# How far reading may run ahead of storing: several windows, or mapping and writing would take turns.
_AHEAD_BYTES = 256 << 20


@dataclass(frozen=True, slots=True)
class Summary:
    messages: int
    rows: int
    rejects: int
    empty: int

    def __str__(self) -> str:
        return f"{self.messages} messages: {self.rows} rows, {self.rejects} rejects, {self.empty} empty"


class _CaptureFeed(threading.Thread):
    def __init__(self, journal: Journal, batches: Batches, pace: bool, progress: Callable[[int], None]) -> None:
        super().__init__(name="capture", daemon=True)
        self.error: Exception | None = None
        self.pipeline: Pipeline
        self._journal, self._batches, self._pace, self._progress = journal, batches, pace, progress
        self._stopping = threading.Event()

    def reconcile(self, config: Config) -> None:
        """A capture is mapped as the folder stood when it was read."""

    def status(self) -> dict[str, SourceStatus]:
        return {}

    def stop(self) -> None:
        self._stopping.set()
        self.join()

    def run(self) -> None:
        try:
            for body, done in self._at_recorded_pace() if self._pace else self._batches:
                self._append(body)
                self._progress(done)
                if self._stopping.is_set():
                    raise HeadraceError("stopped before the end of the capture")
        except Exception as error:
            self.error = error
        self.pipeline.stop(seconds=math.inf)

    def _append(self, body: bytes) -> None:
        while True:
            try:
                self._journal.append_encoded([body], _AHEAD_BYTES)
                return
            except JournalFullError:
                _check_stores(self.pipeline)
                if self._stopping.wait(0.02):
                    return

    def _at_recorded_pace(self) -> Batches:
        offset = None
        for body, done in self._batches:
            batch = decode_batch(body)
            messages = zip(batch.topics, batch.payloads, batch.times, strict=True)
            for _, run in itertools.groupby(messages, key=lambda message: message[2] // (SECOND // 50)):
                topics, payloads, times = map(list, zip(*run, strict=True))
                offset = time.monotonic() - times[0] / SECOND if offset is None else offset
                self._stopping.wait(times[0] / SECOND + offset - time.monotonic())
                yield Batch(batch.source, batch.mapping_version, topics, payloads, times).encode(), done


def _read_ahead(path: Path, folder: DataFolder, mapping_version: int) -> Batches:
    """Read it all first: a bad line must not leave half of the capture stored, to be stored again after the fix."""
    spool = tempfile.TemporaryFile(dir=folder.path)  # noqa: SIM115  It lives as long as the result.
    sizes = []
    try:
        for batch, done in read_capture(path):
            batch.mapping_version = mapping_version
            sizes.append((spool.write(batch.encode()), done))
        spool.seek(0)
    except OSError as error:
        raise UnavailableError(f"cannot copy the capture into {folder.path}: {error.strerror}") from None
    return ((spool.read(size), done) for size, done in sizes)


def _check_stores(pipeline: Pipeline) -> None:
    for name, error in pipeline.outages().items():
        raise UnavailableError(f"database {name} is down, so rows wait in the journal until a node runs: {error}")


def _start(
    folder: DataFolder, path: Path, pace: bool, progress: Callable[[int], None]
) -> tuple[Pipeline, _CaptureFeed]:
    store = ConfigStore(folder)
    with store.edit() as config:
        if not config.last_subscription_id:  # No node has run here, so do as one with no script would.
            everything = TopicRule("#", DEFAULT_DBMS, dynamic=True)
            config.subscriptions.append(Subscription(1, RestSource(), [everything], from_startup=True))
            config.last_subscription_id = 1
    batches = _read_ahead(path, folder, store.read().mapping_version)
    feeds: list[_CaptureFeed] = []

    def make_feed(config: ConfigStore, journal: Journal) -> _CaptureFeed:
        feeds.append(_CaptureFeed(journal, batches, pace, progress))
        return feeds[0]

    pipeline = Pipeline(folder, make_feed)
    feeds[0].pipeline = pipeline
    feeds[0].start()
    return pipeline, feeds[0]


def _summary(pipeline: Pipeline, feed: _CaptureFeed) -> Summary:
    if feed.error:
        raise feed.error
    _check_stores(pipeline)
    counts = [count for by_filter in pipeline.extractor.counts.values() for count in by_filter.values()]
    stores = pipeline.status().stores.values()
    return Summary(
        sum(count.messages for count in counts),
        sum(store.rows for store in stores),
        sum(count.rejects + count.rows for count in counts) - sum(store.rows for store in stores),
        sum(count.empty for count in counts),
    )


def replay(
    folder: DataFolder, path: str | Path, pace: bool = False, progress: Callable[[int], None] = lambda done: None
) -> Summary:
    """Returns when every message is stored. `progress` is told how many bytes of the file have been read."""
    pipeline, feed = _start(folder, Path(path), pace, progress)
    run_main(build("replay", pipeline))  # type: ignore[no-untyped-call]
    return _summary(pipeline, feed)


def flow(capture: str, data: str | None = None, pace: bool = False) -> Dataflow:
    start_logging("replay")
    tune_process()
    try:
        pipeline, feed = _start(folder_at(data), Path(capture), pace, lambda done: None)
    except HeadraceError as error:
        sys.exit(f"headrace: {error}")

    def report() -> None:
        try:
            print(_summary(pipeline, feed), flush=True)
        except HeadraceError as error:
            print(f"headrace: {error}", file=sys.stderr, flush=True)
            os._exit(1)  # An exception raised inside Bytewax would come out as a traceback.

    pipeline.on_end = report
    drain_on_signals(pipeline)
    return build("replay", pipeline)
