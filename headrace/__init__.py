"""Headrace: the command line, the supervisor, the command language, the HTTP service and the Python client."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bytewax.dataflow import Dataflow


def flow(script: str | None = None, data: str | None = None) -> "Dataflow":
    """Run a script, then give the ingest dataflow: `python -m bytewax.run "headrace:flow('plant.al', data='DIR')"`."""
    from headrace.scripted_flow import scripted_flow

    return scripted_flow(script, data)
