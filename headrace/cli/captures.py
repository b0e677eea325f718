"""`record` and `replay`."""

import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Option

from headrace.cli import options, printing
from headrace.client import Level
from headrace.launch import Place, Setup, apply_setup, claim
from headrace.node import Node
from storage.config.databases import LOCAL_STORE, DatabaseSpec
from storage.config.store import ConfigStore
from storage.errors import HeadraceError
from storage.folder import DataFolder
from storage.ledger import namespace
from storage.ledger.tables import Column, Table, spelling
from storage.terminal import one_line, start_logging
from storage.types import ROW_TIME

_REJECTS_SHOWN = 20
_PAYLOAD_SHOWN = 60


def record(
    broker: Annotated[str | None, Argument(help="mqtt://[USER:PASSWORD@]HOST[:PORT]/FILTER")] = None,
    mqtt: Annotated[str | None, Option(metavar="URL", help="The same, as an option.")] = None,
    topic: Annotated[list[str] | None, Option(metavar="FILTER", help="In place of the URL's. Repeatable.")] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", dir_okay=False, metavar="FILE", help="Append here. Default: standard output."),
    ] = None,
    count: Annotated[int | None, Option(min=1, metavar="N", help="Stop after this many messages.")] = None,
    seconds: Annotated[float | None, Option(min=0, metavar="N", help="Stop after this long.")] = None,
) -> None:
    """Write a broker's messages as a capture, until Ctrl-C."""
    from connectors import captures
    from connectors.urls import parse_mqtt_url

    if not (url := broker or mqtt):
        raise HeadraceError("name a broker: headrace record mqtt://HOST/FILTER")
    source, in_url = parse_mqtt_url(url)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        out = stack.enter_context(output.open("ab")) if output else sys.stdout.buffer
        captures.record(source, topic or [in_url], out, count, seconds)


def replay(
    capture: Annotated[
        Path, Argument(exists=True, dir_okay=False, help="From `record`, or mosquitto_sub -v or -F %j.")
    ],
    data: options.Data = options.FOLDER,
    script: Annotated[
        Path | None, Option(metavar="FILE", help="Run this first. Default: the folder's mappings.")
    ] = None,
    pace: Annotated[bool, Option("--pace", help="Keep the recorded gaps between messages.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the tables, tree and rejects, and store nothing.")] = False,
) -> None:
    """Run a capture through the dataflow."""
    start_logging("replay")
    with ExitStack() as stack:
        folder = DataFolder(stack.enter_context(tempfile.TemporaryDirectory()) if dry_run else data)
        lock = claim(folder, "ingest")
        node = stack.enter_context(closing(Node(folder)))
        if dry_run and not script and (data / "config.db").is_file():
            _copy_mappings(DataFolder(data), node)
        elif script:
            apply_setup(node, Setup(script, dry_run=dry_run), Place())
        os.close(lock)
        summary = _replay(folder, capture, pace)
        if dry_run:
            printing.show(_report(node))
        print(summary + (". Nothing was stored." if dry_run else ""))


def _copy_mappings(folder: DataFolder, node: Node) -> None:
    real = ConfigStore(folder).read()
    with node.config.edit() as config:
        config.databases, config.limits = {name: DatabaseSpec(name) for name in real.databases}, real.limits
        config.subscriptions, config.last_subscription_id = real.subscriptions, real.last_subscription_id


def _replay(folder: DataFolder, capture: Path, pace: bool) -> str:
    from rich.console import Console
    from rich.progress import Progress

    from flows.ingest import tune_process
    from flows.replay import replay

    tune_process()
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Replaying", total=capture.stat().st_size)
        return str(replay(folder, capture, pace, progress=lambda position: bar.update(task, completed=position)))


def _report(node: Node) -> Iterator[str]:
    with node.ledger.view() as catalog:
        tables = [table for by_name in catalog.tables.values() for table in by_name.values()]
        levels = msgspec.convert(namespace.tree(catalog), list[Level])
    rejects, total = [], 0
    for name in (*node.config.read().databases, LOCAL_STORE):
        with node.database(name) as database:
            for table in (table for table in tables if table.dbms == name):
                types = table.sql_types()
                yield f"Table {name}.{table.name}: {database.count_rows(table.name)} rows"
                columns = [
                    {"column": column.name, "type": types[column.name], "from key": _source_key(table, column)}
                    for column in table.columns.values()
                ]
                yield from (f"  {line}" for line in printing.table(columns))
                yield ""
            rejects += database.rejects(limit=_REJECTS_SHOWN)
            total += database.count_rejects()
    if levels:
        yield from ("Namespace", *(f"  {line}" for line in printing.tree(levels)), "")
    if total:
        yield f"Rejects: {total}" + (f", of which the first {_REJECTS_SHOWN}" if total > _REJECTS_SHOWN else "")
        for reject in rejects[:_REJECTS_SHOWN]:
            payload = reject.payload[:_PAYLOAD_SHOWN].decode(errors="backslashreplace")
            yield one_line(f"  {reject.topic}: {reject.reason}: {payload}")
        yield ""


def _source_key(table: Table, column: Column) -> str:
    key = table.row_time_key if column.name == ROW_TIME else column.key
    return spelling(key) if key else ""
