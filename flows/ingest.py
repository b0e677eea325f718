"""`python -m bytewax.run "flows.ingest:flow(data='DIR')"`: ingest on a data folder's subscriptions."""

import os
import sys

from bytewax.dataflow import Dataflow

from connectors.intake import Intake
from flows.dataflow import build, drain_on_signals
from flows.pipeline import Pipeline
from storage.errors import HeadraceError
from storage.folder import DEFAULT_FOLDER, DataFolder


def folder_at(data: str | None) -> DataFolder:
    return DataFolder(data or os.environ.get("HEADRACE_DATA") or DEFAULT_FOLDER)


def flow(data: str | None = None) -> Dataflow:
    try:
        pipeline = Pipeline(folder_at(data), Intake)
    except HeadraceError as error:
        sys.exit(f"headrace: {error}")
    drain_on_signals(pipeline)
    return build("ingest", pipeline)
