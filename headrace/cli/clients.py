"""`sql`, `tree` and `status`."""

import codecs
import itertools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from typer import Argument, Exit, Option

from headrace.cli import printing
from headrace.cli.connecting import with_client
from headrace.client import Client
from headrace.health import Health
from storage.config.databases import DEFAULT_DBMS
from storage.errors import HeadraceError
from storage.terminal import many_lines, one_line

Format = Literal["table", "csv", "csv:raw", "json", "parquet", "arrow"]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

_BY_SUFFIX: dict[str, Format] = {".csv": "csv", ".json": "json", ".parquet": "parquet", ".arrow": "arrow"}


@with_client
def sql(
    client: Client,
    statement: Annotated[str, Argument(help="One read-only statement, or - to read it from standard input.")],
    dbms: Annotated[str, Option(metavar="NAME", help="The database whose tables it names.")] = DEFAULT_DBMS,
    format: Annotated[
        Format | None, Option(case_sensitive=False, help="Default: by the suffix of --output, or else table.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", dir_okay=False, metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    subset: Annotated[bool, Option("--subset", help="Answer without the operators that fail.")] = False,
) -> None:
    """Run a query over the whole network."""
    format = format or _BY_SUFFIX.get(output.suffix.lower() if output else "", "table")
    on_terminal = output is None and sys.stdout.isatty()
    if on_terminal and format in ("parquet", "arrow"):
        raise HeadraceError(f"{format} is not text: give --output FILE, or redirect the output")
    if statement == "-":
        statement = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    chunks = client.export(statement, dbms, "json" if format == "table" else format, subset=subset)
    if format == "table":
        chunks = (f"{line}\n".encode() for line in printing.result(chunks))
    if output:
        _save(chunks, output)
    elif on_terminal:
        for text in codecs.iterdecode(chunks, "utf-8"):
            print(many_lines(text), end="")
        print(end="\n" if format == "json" else "")
    else:
        sys.stdout.buffer.writelines(chunks)


@with_client
def tree(
    client: Client,
    path: Annotated[str | None, Argument(help="Show only this level and what is under it.")] = None,
    depth: Annotated[int | None, Option(min=1, metavar="N", help="Show this many levels.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the namespace, with each leaf's table."""
    levels = client.tree()
    for name in path.strip("/").split("/") if path else ():
        levels = [level for level in levels if name in (level.name, level.original)]
        if not levels:
            raise HeadraceError(f"{path!r} is not in the namespace")
        found, levels = levels, [child for level in levels for child in level.children]
    if path:
        levels = found
    if as_json:
        _print_json(levels)
    elif levels:
        printing.show(printing.tree(levels, depth))
    else:
        print("The namespace is empty: nothing has been published yet.", file=sys.stderr)


@with_client
def status(
    client: Client,
    as_json: AsJson = False,
) -> None:
    """Show a node's health. Exits 1 unless it is ready."""
    health = client.health()
    if as_json:
        _print_json(health)
    else:
        printing.show(map(one_line, _status_lines(health, client.url)))
    raise Exit(0 if health.ready else 1)


def _status_lines(health: Health, url: str) -> Iterator[str]:
    yield f"{health.name} at {url}: {health.status}"
    yield f"  role      {health.role}" + (f", with its master at {health.master}" if health.master else "")
    if health.ingest != "none":
        yield f"  ingest    {health.ingest}, with a backlog of {health.backlog.batches} batches"
    for key, source in health.sources.items():
        yield f"  source    {key} {'connected' if source.connected else 'disconnected'}"
    for name, database in health.databases.items():
        yield f"  database  {name} {'up' if database.up else 'down'}"
    for problem in health.problems:
        yield f"  problem   {problem}"


def _print_json(value: object) -> None:
    print(many_lines(msgspec.json.format(msgspec.json.encode(value)).decode()))


def _save(chunks: Iterator[bytes], output: Path) -> None:
    """A query that is refused leaves the file as it was, and one that breaks off leaves no half of a result."""
    whole: Iterable[bytes] = itertools.chain([next(chunks, b"")], chunks)
    with output.open("wb") as file:
        try:
            file.writelines(whole)
        except BaseException:
            if output.is_file() and not output.is_symlink():
                output.unlink()
            raise
