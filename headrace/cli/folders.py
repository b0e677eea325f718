"""`check`, `backup` and `restore`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from headrace import backup as backups
from headrace.cli import options, printing
from storage.terminal import many_lines, one_line


def check(script: Annotated[Path, Argument(help="A script of commands.")]) -> None:
    """Find a script's mistakes without running it."""
    from headrace.commands.check import check_script

    problems = check_script(script)
    for problem in problems:
        print(many_lines(problem), file=sys.stderr)
    if problems:
        raise Exit(1)
    print(one_line(f"{script}: no problems found"))


def backup(
    target: Annotated[Path, Argument(help="A new or empty folder.")],
    data: options.Data = options.FOLDER,
    no_dump: Annotated[bool, Option("--no-dump", help="Leave PostgreSQL databases out: do not run pg_dump.")] = False,
) -> None:
    """Copy a node's data folder, while the node runs or not.

    The copy has every message that was acknowledged before it began.
    """
    notes = backups.back_up(backups.existing_folder(data), target.expanduser(), dump_postgres=not no_dump)
    printing.show(map(one_line, [f"Backed up {data} to {target}.", *notes]))


def restore(
    backup: Annotated[Path, Argument(help="What `backup` wrote.")], data: options.Data = options.FOLDER
) -> None:
    """Make a new data folder from a backup.

    It takes the old node's place in its network, so the two must never run side by side.
    """
    notes = backups.restore(backups.existing_folder(backup), data.expanduser())
    printing.show(
        map(one_line, [f"Restored {backup} to {data}. Start it with the old node's script and flags.", *notes])
    )
