"""The ingest process on its own, set up by a script."""

import os
from contextlib import closing
from pathlib import Path

from bytewax.dataflow import Dataflow

from flows import ingest
from headrace.launch import Place, Setup, apply_setup, claim
from headrace.node import Node
from storage.errors import HeadraceError
from storage.terminal import many_lines, start_logging


def scripted_flow(script: str | None, data: str | None) -> Dataflow:
    start_logging("ingest")
    script = script or os.environ.get("HEADRACE_SCRIPT")
    try:
        folder = ingest.folder_at(data)
        lock = claim(folder, "ingest")
        with closing(Node(folder)) as node:
            apply_setup(node, Setup(Path(script) if script else None), Place())
        os.close(lock)
        return ingest.flow(data=str(folder.path))
    except HeadraceError as error:
        raise SystemExit(f"headrace: {many_lines(str(error))}") from None
