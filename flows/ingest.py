"""`python -m bytewax.run "flows.ingest:flow(data='DIR')"`: ingest on a data folder's subscriptions."""

import os
import sys

from bytewax.dataflow import Dataflow

from connectors.intake import Intake
from flows.dataflow import build, drain_on_signals
from flows.pipeline import Pipeline
from storage.errors import HeadraceError
from storage.folder import DEFAULT_FOLDER, DataFolder
from storage.process import allow_many_open_files, collect_garbage_rarely, keep_freed_memory
from storage.terminal import start_logging


def folder_at(data: str | None) -> DataFolder:
    return DataFolder(data or os.environ.get("HEADRACE_DATA") or DEFAULT_FOLDER)


def tune_process() -> None:
    # Connectors and writers give up the GIL at every system call, and wait this long behind mapping to get it back.
    sys.setswitchinterval(0.00005)
    collect_garbage_rarely()
    allow_many_open_files()
    keep_freed_memory()


def flow(data: str | None = None) -> Dataflow:
    start_logging("ingest")
    tune_process()
    try:
        pipeline = Pipeline(folder_at(data), Intake)
    except HeadraceError as error:
        sys.exit(f"headrace: {error}")
    drain_on_signals(pipeline)
    return build("ingest", pipeline)
