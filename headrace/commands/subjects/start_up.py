"""AnyLog's start-up commands

These succeed and do nothing, because a node starts these parts itself. Its name, address and folder come from
`headrace start`.
"""

from headrace.commands.errors import CommandError
from headrace.commands.kinds import DBMS, REST, TEXT
from headrace.commands.session import Session
from headrace.commands.spec import Arguments, Option, command
from headrace.commands.subjects.databases import SYSTEM_DATABASES


@command(
    "run streamer",
    tail=Option("anything", REST),
    changes=True,
    aliases=(
        *("run scheduler", "run operator", "run tcp server", "run rest server", "run blobs archiver"),
        *("create work directories", "set debug", "set echo queue", "set anylog home", "set node name"),
        *("set query pool", "set threads pool"),
    ),
)
def needs_no_work(session: Session, arguments: Arguments) -> None:
    """Accepted with any options."""


@command(
    "create table",
    Option("dbms", DBMS, "`almgm` or `blockchain`", required=True),
    positional=(Option("name", TEXT, required=True),),
    changes=True,
    example="create table tsd_info where dbms = almgm",
)
def create_table(session: Session, arguments: Arguments) -> None:
    """Accepted for AnyLog's own tables, `tsd_info` and `ledger`. Other tables are made by their first row."""
    if arguments["dbms"] not in SYSTEM_DATABASES:
        raise CommandError("a table is made by its first row: map its columns with column.* in `run msg client`")
