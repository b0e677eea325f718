"""Tables and columns"""

from collections.abc import Iterator
from itertools import groupby

from headrace.commands.kinds import BOOLEAN, DBMS, MOMENT, TABLE, choice
from headrace.commands.lookups import ANY_DBMS, ANY_TABLE, named_tables, refresh_ledger
from headrace.commands.reply import Reply, json_reply, listing, text_reply, text_table
from headrace.commands.session import Session
from headrace.commands.spec import FORMAT, Arguments, Option, command
from storage import clock
from storage.ledger.tables import Table, spelling
from storage.types import SQL_TYPES, SYSTEM_COLUMNS

_STREAMING = (
    "table",
    "File Put",
    "File Rows",
    "Streaming Put",
    "Streaming Rows",
    "Streaming Cached",
    "Immediate",
    "Threshold Volume",
    "% Buffer Fill",
    "Threshold Time",
    "Time Left",
    "Last Process",
)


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
    counts: dict[tuple[str, str], int] = {}
    for dbms, names in _held_here(session, arguments):
        with session.node.database(dbms) as database:
            for name in names:
                parts = database.partitions(name) if arguments["group"] == "partition" else []
                counts |= {(dbms, each): database.count_rows(each) for each in [part.name for part in parts] or [name]}
    if arguments["format"] == "json":
        return json_reply({f"{dbms}.{name}": count for (dbms, name), count in counts.items()})
    return text_reply(text_table(("DBMS Name", "Table Name", "Rows Count"), [(*key, n) for key, n in counts.items()]))


@command("get streaming", ANY_DBMS, ANY_TABLE, FORMAT)
def get_streaming(session: Session, arguments: Arguments) -> Reply:
    """Show the rows written to each table, the buffer's thresholds, and the time since the last write.

    All tables share one buffer and every message is streamed, so AnyLog's other counters are null.
    """
    buffer, rows = session.node.config.read().buffer, []
    for dbms, names in _held_here(session, arguments):
        with session.node.database(dbms) as database:
            stats = database.table_stats()
        for name in filter(stats.__contains__, names):
            idle = max(clock.now() - (stats[name].last_write or 0), 0) // clock.SECOND
            known = {
                "table": f"{dbms}.{name}",
                "Streaming Rows": stats[name].rows_written,
                "Threshold Volume": buffer.volume // 1024,
                "Threshold Time": buffer.seconds,
                "Last Process": stats[name].last_write and f"{idle // 3600:02}:{idle // 60 % 60:02}:{idle % 60:02}",
            }
            rows.append([known.get(title) for title in _STREAMING])
    titles = _STREAMING if arguments["format"] == "json" else ("DBMS-Table", *_STREAMING[1:])
    return listing(arguments["format"], titles, rows, "Statistics")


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
