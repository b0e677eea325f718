"""Tables and columns"""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from headrace.commands.kinds import BOOLEAN, DBMS, MOMENT, TABLE, choice
from headrace.commands.lookups import ANY_DBMS, ANY_TABLE, named_tables, refresh_ledger
from headrace.commands.reply import Reply, json_reply, listing, text_reply, text_table
from headrace.commands.session import Session
from headrace.commands.spec import FORMAT, Arguments, Option, command
from storage import clock
from storage.databases.periods import UNDATED
from storage.ledger.tables import Table, spelling
from storage.types import SQL_TYPES, SYSTEM_COLUMNS

# The keys in JSON, each with its title of two lines in text. AnyLog's table has an empty column after the third.
_STREAMING = {
    "table": "\nDBMS-Table",
    "File Put": "Put\nfiles",
    "File Rows": "Put\nRows",
    "Streaming Put": "Streaming\nCalls",
    "Streaming Rows": "Streaming\nRows",
    "Streaming Cached": "Cached\nRows",
    "Immediate": "Counter\nImmediate",
    "Threshold Volume": "Threshold\nVolume(KB)",
    "% Buffer Fill": "Buffer\nFill(%)",
    "Threshold Time": "Threshold\nTime(sec)",
    "Time Left": "Time Left\n(Sec)",
    "Last Process": "Last Process\nHH:MM:SS",
}


@command("get tables", ANY_DBMS, FORMAT, example="get tables where dbms = mydb")
def get_tables(session: Session, arguments: Arguments) -> Reply:
    """List the tables in the ledger, and whether this node holds rows of each."""
    me = session.node.config.read().identity.folder_id
    tables = [(each.dbms, each.name, me in each.holders) for each in _tables(session, arguments["dbms"], "*")]
    if arguments["format"] == "table":
        rows = [(dbms, name, " V" if local else " -", " V") for dbms, name, local in tables]
        return text_reply(text_table(("Database", "Table name", "Local DBMS", "Blockchain"), rows))
    databases: dict[str, dict[str, object]] = {} if arguments["dbms"] == "*" else {arguments["dbms"]: {}}
    for dbms, name, local in tables:
        databases.setdefault(dbms, {})[name] = {"local": local, "blockchain": True}
    return json_reply(databases)


@command(
    "get columns",
    Option("dbms", DBMS, "The database", required=True),
    Option("table", TABLE, "The table", required=True),
    Option("sys_col", BOOLEAN, "Show the four system columns", default="true"),
    FORMAT,
    example="get columns where dbms = mydb and table = temperature_1",
)
def get_columns(session: Session, arguments: Arguments) -> Reply:
    """List a table's columns and their types, as the ledger has them."""
    (table,) = _tables(session, arguments["dbms"], arguments["table"])
    with session.node.ledger.view():
        types = {
            name: type for name, type in table.sql_types().items() if arguments["sys_col"] or name not in SYSTEM_COLUMNS
        }
    if arguments["format"] == "json":
        return json_reply(types)
    heading = f"Schema for DBMS: '{table.dbms}' and Table: '{table.name}'"
    return text_reply(text_table(("Column Name", "Column Type"), types.items(), heading))


@command(
    "get schema changes",
    ANY_DBMS,
    ANY_TABLE,
    Option("since", MOMENT, "Only changes made at this time or later"),
    FORMAT,
    example="get schema changes where table = temperature_1",
)
def get_schema_changes(session: Session, arguments: Arguments) -> Reply:
    """List when each column was added, got its type or got a sibling, and the payload key behind it."""
    since = clock.to_iso(max(arguments["since"] or 0, 0))
    tables = _tables(session, arguments["dbms"], arguments["table"])
    with session.node.ledger.view():
        rows = [
            (
                each.date,
                table.dbms,
                table.name,
                each.column,
                each.what,
                each.type and SQL_TYPES[each.type],
                spelling(each.key),
            )
            for table in tables
            for each in table.changes
            if each.date >= since
        ]
    rows.sort(key=lambda row: row[0])
    return listing(arguments["format"], ("time", "dbms", "table", "column", "change", "type", "key"), rows)


@command(
    "get rows count",
    ANY_DBMS,
    ANY_TABLE,
    Option("group", choice("partition", "table"), "Count each partition, or whole tables", default="partition"),
    FORMAT,
    example="get rows count where dbms = mydb and group = table",
)
def get_rows_count(session: Session, arguments: Arguments) -> Reply:
    """Count the rows that this node holds."""
    counts: Counter[tuple[str, str]] = Counter()
    for dbms, names in _held_here(session, arguments):
        with session.node.database(dbms) as database:
            parts = {
                part: count for part, count in database.count_each(names).items() if count or part.start != UNDATED
            }
        for part, count in parts.items():
            counts[dbms, part.name if arguments["group"] == "partition" else part.table] += count
        counted = {part.table for part in parts}
        counts.update({(dbms, name): 0 for name in names if name not in counted})
    if arguments["format"] == "json":
        return json_reply({f"{dbms}.{name}": count for (dbms, name), count in counts.items()})
    return text_reply(text_table(("DBMS Name", "Table Name", "Rows Count"), [(*key, n) for key, n in counts.items()]))


@command("get streaming", ANY_DBMS, ANY_TABLE, FORMAT)
def get_streaming(session: Session, arguments: Arguments) -> Reply:
    """Show the rows written to each table, the buffer's thresholds, and the time since the last write.

    Every message is streamed, and a call is one write to the table. All tables share one buffer, so while rows wait in
    it, its three counters are null.
    """
    buffer, rows = session.node.config.read().buffer, []
    cached, fill, left = (None, None, None) if session.node.health().backlog.batches else (0, 0.0, buffer.seconds)
    for dbms, names in _held_here(session, arguments):
        with session.node.database(dbms) as database:
            stats = database.table_stats()
        for name in filter(stats.__contains__, names):
            written = [stats[name].writes, stats[name].rows_written]
            waiting = [cached, 0, buffer.volume // 1024, fill, buffer.seconds, left]
            rows.append([f"{dbms}.{name}", 0, 0, *written, *waiting, _time_since(stats[name].last_write)])
    if arguments["format"] == "json":
        return listing("json", list(_STREAMING), rows)
    titles = list(_STREAMING.values())
    cells = [[*row[:3], "", *row[3:]] for row in rows]
    return text_reply(text_table([*titles[:3], " ", *titles[3:]], cells, "Statistics"))


def _time_since(moment: int | None) -> str | None:
    if moment is None:
        return None
    idle = max(clock.now() - moment, 0) // clock.SECOND
    return f"{idle // 3600:02}:{idle // 60 % 60:02}:{idle % 60:02}"


def _tables(session: Session, dbms: str, table: str) -> list[Table]:
    refresh_ledger(session.node)
    with session.node.ledger.view() as catalog:
        return named_tables(session.node.config.read(), catalog, dbms, table)


def _held_here(session: Session, arguments: Arguments) -> Iterator[tuple[str, list[str]]]:
    config = session.node.config.read()
    tables = _tables(session, arguments["dbms"], arguments["table"])
    held = (each for each in tables if config.identity.folder_id in each.holders and each.dbms in config.databases)
    for dbms, group in groupby(held, lambda each: each.dbms):
        yield dbms, [each.name for each in group]
