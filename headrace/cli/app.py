"""Puts the commands together, and turns errors into messages and exit codes."""

import io
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer
from typer.core import TyperGroup

from headrace.cli import captures, clients, demo, folders, nodes, shell
from storage.errors import HeadraceError, UnavailableError
from storage.terminal import many_lines

REFUSED, UNAVAILABLE = 1, 3  # 2 is for wrong usage.

_COMMANDS = (
    *(nodes.start, nodes.serve, demo.demo),
    *(clients.sql, clients.tree, clients.status, shell.shell),
    *(folders.check, captures.record, captures.replay, folders.backup, folders.restore),
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"headrace {version('headrace')}")
        raise typer.Exit


def _headrace(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """MQTT, REST and Kafka topics as typed SQL tables and a Unified Namespace.

    Exit codes: 0 done, 1 refused or failed, 2 wrong usage, 3 a node or database is not available.
    """


def build() -> TyperGroup:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_headrace)
    for function in _COMMANDS:
        app.command()(function)
    group = typer.main.get_group(app)
    for command in group.commands.values():
        for parameter in command.params:
            if parameter.param_type_name == "option":
                parameter.envvar = "HEADRACE_" + parameter.opts[0].removeprefix("--").replace("-", "_").upper()
    return group


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build()(prog_name="headrace")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (HeadraceError, UnavailableError, OSError, UnicodeError) as error:
        print(f"headrace: {many_lines(str(error))}", file=sys.stderr)
        sys.exit(UNAVAILABLE if isinstance(error, UnavailableError) else REFUSED)
