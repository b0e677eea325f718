"""The buffer and limits"""

import msgspec

from headrace.commands.effect import await_source
from headrace.commands.errors import BAD_SYNTAX, CommandError
from headrace.commands.kinds import BOOLEAN, DURATION, SIZE, Kind, seconds, whole_number
from headrace.commands.reply import Reply, json_reply, text_reply, text_table
from headrace.commands.session import Session
from headrace.commands.spec import FORMAT, Arguments, Option, command
from storage.config.settings import Buffer


def _whole_seconds(text: str) -> int:
    if not 1 <= (value := seconds(text)) <= 86_400:
        raise ValueError
    return round(value)


_SECONDS = Kind("a duration from 1 second to 1 day", _whole_seconds, DURATION.take)
_LIMITS = (
    Option("message_bytes", SIZE, "The largest message"),
    Option("message_rows", whole_number(1, 50_000_000), "The most rows from one message"),
    Option("nesting", whole_number(1, 200), "How deep a payload may nest"),
    Option("topic_levels", whole_number(1, 200), "The most levels in a topic"),
    Option("tables", whole_number(1), "The most tables in a database"),
    Option("columns", whole_number(1, 1500), "Keys past this many columns go into `extra`"),
    Option("journal_bytes", SIZE, "The backlog at which messages are refused"),
    Option("connections", whole_number(1), "The most connections at once"),
    Option("client_seconds", _SECONDS, "How long a slow client may take"),
    Option("query_seconds", _SECONDS, "How long a query may run"),
    Option("query_bytes", SIZE, "The memory that a query may use"),
)


@command(
    "set buffer threshold",
    Option("time", DURATION, "Write this long after the buffer's first row"),
    Option("rows", whole_number(1), "Or at this many rows"),
    Option("volume", SIZE, "Or at this size"),
    Option("write_immediate", BOOLEAN, "With true, wait no longer than the default time, whatever `time` says"),
    access="admin",
    example="set buffer threshold where time = 1 second and rows = 50000",
)
def set_buffer_threshold(session: Session, arguments: Arguments) -> None:
    """Say when buffered rows are written. One buffer serves all tables. Its rows are already in the journal."""
    _require_any(arguments, "time, rows or volume")
    with session.node.config.edit() as config:
        buffer = config.buffer
        buffer.seconds = arguments.get("time", buffer.seconds)
        buffer.rows = arguments.get("rows", buffer.rows)
        buffer.volume = arguments.get("volume", buffer.volume)
        if arguments["write_immediate"]:
            buffer.seconds = min(buffer.seconds, Buffer().seconds)
    await_source(session.node)


@command("get buffer threshold", FORMAT)
def get_buffer_threshold(session: Session, arguments: Arguments) -> Reply:
    """Show the buffer's thresholds, in seconds, rows and bytes."""
    return _settings(session.node.config.read().buffer, arguments)


@command("set limit", *_LIMITS, access="admin", aliases=("set limits",), example="set limit where message_bytes = 1MB")
def set_limit(session: Session, arguments: Arguments) -> None:
    """Change one limit or several. A refusal names the limit that caused it."""
    _require_any(arguments, "a limit and its value")
    with session.node.config.edit() as config:
        config.limits = msgspec.structs.replace(config.limits, **arguments)
    await_source(session.node)


@command("get limits", FORMAT)
def get_limits(session: Session, arguments: Arguments) -> Reply:
    """Show the limits."""
    return _settings(session.node.config.read().limits, arguments)


def _require_any(arguments: Arguments, what: str) -> None:
    if not arguments:
        raise CommandError(f"expected {what} after where, found nothing", BAD_SYNTAX)


def _settings(settings: msgspec.Struct, arguments: Arguments) -> Reply:
    values = msgspec.structs.asdict(settings)
    if arguments["format"] == "json":
        return json_reply(values)
    return text_reply(text_table(("Setting", "Value"), values.items()))
