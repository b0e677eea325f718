"""Partitions and retention

Rows are deleted only by `drop partition` and `set retention`. A rule for a named table wins over one for `*`.
"""

import re
from collections.abc import Sequence

from headrace.commands.effect import await_database
from headrace.commands.errors import BAD_SYNTAX, CommandError
from headrace.commands.kinds import (
    DBMS,
    DURATION,
    TABLE_OR_ALL,
    TEXT,
    Kind,
    phrase,
    seconds,
    show_seconds,
    time_unit,
    whole_number,
)
from headrace.commands.lookups import ANY_DBMS, ANY_TABLE, connected, matching_tables, named_tables
from headrace.commands.reply import Reply, json_reply, listing, show_time, text_reply, text_table
from headrace.commands.session import Session
from headrace.commands.spec import FORMAT, Arguments, Option, command
from storage.config.databases import PARTITION_UNITS, PartitionRule, RetentionRule, Rule
from storage.ledger.tables import Table
from storage.names import column_stem, fit
from storage.types import ColumnType

_PLACE = (
    Option("dbms", DBMS, "The database", required=True),
    Option("table", TABLE_OR_ALL, "A table, or `*` for all", required=True),
)


def _period(text: str) -> tuple[int, str]:
    found = re.fullmatch(r"([1-9][0-9]{0,2})?\s*([a-z]+)", text.lower())
    if not found or (unit := time_unit(found[2])) not in PARTITION_UNITS:
        raise ValueError
    return int(found[1] or 1), unit


def _age(text: str) -> int:
    """A bare number is refused: `keep = 3` counts partitions in `drop partition`, and must not mean 3 seconds here."""
    if (age := int(seconds(text, default_unit="none"))) < 1:
        raise ValueError
    return age


@command(
    "partition",
    positional=(
        *_PLACE,
        "using",
        Option("column", Kind("a time column", lambda text: fit(column_stem(text))), required=True),
        "by",
        Option("period", Kind("[n] hours, days, weeks, months or years", _period, phrase), required=True),
    ),
    access="admin",
    example="partition mydb * using timestamp by 14 days",
)
def partition(session: Session, arguments: Arguments) -> None:
    """Partition a table, or with `*` all of a database's tables, by time. Rows already stored are moved."""
    node, column = session.node, arguments["column"]
    dbms = connected(node.config.read(), arguments["dbms"])
    with node.ledger.view() as catalog:
        table: Table | None = catalog.tables.get(dbms, {}).get(arguments["table"])
        if table and table.types().get(column) is not ColumnType.TIME:
            times = ", ".join(name for name, type in table.types().items() if type is ColumnType.TIME)
            raise CommandError(f"expected a time column of {table.name} ({times}), found {column!r}", BAD_SYNTAX)
    with node.config.edit() as config:
        config.partitions = _with(
            config.partitions, PartitionRule(dbms, arguments["table"], column, *arguments["period"])
        )
    await_database(session.node, dbms)


@command("get partitions", ANY_DBMS, ANY_TABLE, FORMAT, example="get partitions where dbms = mydb and table = *")
def get_partitions(session: Session, arguments: Arguments) -> Reply:
    """List the partition rules, or with `dbms` or `table` the partitions themselves."""
    config = session.node.config.read()
    if arguments["dbms"] == arguments["table"] == "*":
        rules = {f"{each.dbms}.{each.table}": (each.count, f"{each.unit}s", each.column) for each in config.partitions}
        if arguments["format"] == "json":
            return json_reply(rules)
        return text_reply(
            text_table(("Table", "Count", "Unit", "Column"), [(key, *rule) for key, rule in rules.items()])
        )
    with session.node.ledger.view() as catalog:
        tables = named_tables(config, catalog, arguments["dbms"], arguments["table"])
    rows = []
    for dbms in config.databases.keys() & {table.dbms for table in tables}:
        with session.node.database(dbms) as database:
            parts = [part for table in tables if table.dbms == dbms for part in database.partitions(table.name)]
        rows += [(dbms, part.table, part.name, show_time(part.start), show_time(part.end)) for part in parts]
    return listing(arguments["format"], ("dbms", "table", "partition", "start", "end"), rows)


@command(
    "drop partition",
    *_PLACE,
    Option("keep", whole_number(1), "Drop all but this many of each table's newest partitions"),
    positional=(Option("name", TEXT),),
    access="admin",
    chore=True,
    example="drop partition where dbms = mydb and table = * and keep = 3",
)
def drop_partition(session: Session, arguments: Arguments) -> None:
    """Delete the named partition and its rows, or all but the newest `keep`, or else each table's oldest."""
    config, name = session.node.config.read(), arguments["name"]
    if name and arguments["keep"]:
        raise CommandError("expected a partition's name or keep, found both", BAD_SYNTAX)
    dbms = connected(config, arguments["dbms"])
    with session.node.ledger.view() as catalog:
        if session.trusted and not matching_tables(catalog, dbms, arguments["table"]):
            return
        named_tables(config, catalog, dbms, arguments["table"])
    with session.node.database(dbms) as database:
        database.drop_partitions(arguments["table"], name and name.lower(), arguments["keep"])


@command("drop partition rule", *_PLACE, access="admin", example="drop partition rule where dbms = mydb and table = *")
def drop_partition_rule(session: Session, arguments: Arguments) -> None:
    """Remove what `partition` set. No row is deleted."""
    with session.node.config.edit() as config:
        config.partitions = _without(session, config.partitions, arguments)
    await_database(session.node, arguments["dbms"])


@command(
    "set retention",
    *_PLACE,
    Option("keep", Kind("an age such as 90 days", _age, DURATION.take), "Older rows are deleted", required=True),
    access="admin",
    example="set retention where dbms = mydb and table = * and keep = 90 days",
)
def set_retention(session: Session, arguments: Arguments) -> None:
    """Keep deleting rows past an age, with or without partitions. A month is 31 days here, and a year 366."""
    with session.node.config.edit() as config:
        rule = RetentionRule(connected(config, arguments["dbms"]), arguments["table"], arguments["keep"])
        config.retention = _with(config.retention, rule)
    await_database(session.node, rule.dbms)


@command("get retention", FORMAT)
def get_retention(session: Session, arguments: Arguments) -> Reply:
    """List the retention rules."""
    rows = [(each.dbms, each.table, show_seconds(each.keep_seconds)) for each in session.node.config.read().retention]
    return listing(arguments["format"], ("dbms", "table", "keep"), rows)


@command("drop retention", *_PLACE, access="admin", example="drop retention where dbms = mydb and table = *")
def drop_retention(session: Session, arguments: Arguments) -> None:
    """Remove what `set retention` set, so that rows are kept for good."""
    with session.node.config.edit() as config:
        config.retention = _without(session, config.retention, arguments)
    await_database(session.node, arguments["dbms"])


def _with(rules: Sequence[Rule], rule: Rule) -> list[Rule]:
    return list(({(each.dbms, each.table): each for each in rules} | {(rule.dbms, rule.table): rule}).values())


def _without(session: Session, rules: Sequence[Rule], arguments: Arguments) -> list[Rule]:
    kept = [each for each in rules if (each.dbms, each.table) != (arguments["dbms"], arguments["table"])]
    if len(kept) == len(rules) and not session.trusted:
        raise CommandError(f"there is no such rule for {arguments['dbms']}.{arguments['table']}")
    return kept
