"""`shell`: commands and SQL, typed or piped."""

import io
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from headrace.cli import printing
from headrace.cli.connecting import with_client
from headrace.client import Client
from headrace.commands.lines import is_complete
from storage.config.databases import DEFAULT_DBMS
from storage.errors import HeadraceError, UnavailableError
from storage.terminal import many_lines

_SQL = re.compile(r"(select|with|explain)\b", re.IGNORECASE)


@with_client
def shell(
    client: Client,
    dbms: Annotated[str, Option(metavar="NAME", help="The database for plain SQL.")] = DEFAULT_DBMS,
    history: Annotated[Path, Option(metavar="FILE", help="Where typed lines are kept.")] = Path("~/.headrace_history"),
) -> None:
    """Type commands and SQL, with history and Tab completion.

    A command between < and > can span lines. From a pipe it stops at the first error.
    """
    typed = sys.stdin.isatty()
    if typed:
        from headrace.cli.prompt import typed_entries

        print(f"Connected to {many_lines(client.command('get status'))}. Try `help`, or any select. Ctrl-D leaves.")
        entries = typed_entries(client, history.expanduser())
    else:
        entries = _piped_entries(io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "replace"))
    for entry in map(str.strip, entries):
        if entry.lower() in ("exit", "quit"):
            return
        try:
            _run(client, entry, dbms)
        except KeyboardInterrupt:
            if not typed:
                raise
        except (HeadraceError, UnavailableError) as error:
            if not typed:
                raise
            print(f"error: {many_lines(str(error))}", file=sys.stderr)


def _piped_entries(lines: Iterable[str]) -> Iterator[str]:
    entry = ""
    for line in lines:
        entry += line
        if is_complete(entry):
            yield entry
            entry = ""
    yield entry


def _run(client: Client, entry: str, dbms: str) -> None:
    if _SQL.match(entry):
        printing.show(printing.result(client.export(entry, dbms, "json")))
    elif entry and not entry.startswith("#") and (reply := client.command(entry).strip("\r\n")):
        print(many_lines(reply), flush=True)
