"""The Bytewax wiring, and all of it. No step is keyed, so an item never leaves the worker that read it."""

import signal
import threading

import bytewax.operators as op
from bytewax.dataflow import Dataflow
from bytewax.inputs import DynamicSource, StatelessSourcePartition
from bytewax.outputs import DynamicSink, StatelessSinkPartition

from flows.mapping.split import split_rows
from flows.mapping.work import Work
from flows.pipeline import Pipeline


def build(name: str, pipeline: Pipeline) -> Dataflow:
    flow = Dataflow(name)
    batches = op.input("journal", flow, _JournalSource(pipeline))
    fields = op.map("extract_fields", batches, pipeline.extractor.extract_fields)
    rows = op.map("split_rows", fields, split_rows)
    typed = op.map("infer_schema", rows, pipeline.schema.infer_schema)
    named = op.map("emit_uns", typed, pipeline.schema.emit_uns)
    windows = op.flat_map("window", named, pipeline.window)
    op.output("write", windows, _DatabaseSink(pipeline))
    return flow


def drain_on_signals(pipeline: Pipeline) -> None:
    """Left alone, Bytewax would end at once, with the window unwritten."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: pipeline.stop())


class _JournalSource(DynamicSource[Work]):
    """The first worker of each process reads that process's journal. Nothing is snapshot: the databases say where
    a restart resumes."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._unclaimed = threading.Lock()

    def build(self, step_id: str, worker_index: int, worker_count: int) -> StatelessSourcePartition[Work]:
        return _Reading(self._pipeline) if self._unclaimed.acquire(blocking=False) else _Idle()


class _Reading(StatelessSourcePartition[Work]):
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def next_batch(self) -> list[Work]:
        return self._pipeline.next_items()


class _Idle(StatelessSourcePartition[Work]):
    def next_batch(self) -> list[Work]:
        raise StopIteration


class _DatabaseSink(DynamicSink[list[Work]], StatelessSinkPartition[list[Work]]):
    """Hands windows to the writer threads and returns. A crash loses them, and the journal gives them again."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def build(self, step_id: str, worker_index: int, worker_count: int) -> StatelessSinkPartition[list[Work]]:
        return self

    def write_batch(self, items: list[list[Work]]) -> None:
        for window in items:
            self._pipeline.write(window)
