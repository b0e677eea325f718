"""Finding the databases and tables that a command names."""

from contextlib import suppress
from typing import TYPE_CHECKING

from headrace.commands.errors import NO_DATABASE, NO_OPERATOR, CommandError
from headrace.commands.kinds import DBMS_OR_ALL, TABLE_OR_ALL
from headrace.commands.spec import Option
from query.errors import nearest
from storage.config.store import Config
from storage.errors import UnavailableError
from storage.ledger.catalog import Catalog
from storage.ledger.tables import Table

if TYPE_CHECKING:
    from headrace.node import Node

ANY_DBMS = Option("dbms", DBMS_OR_ALL, "Only this database", default="*")
ANY_TABLE = Option("table", TABLE_OR_ALL, "Only this table", default="*")


def connected(config: Config, dbms: str) -> str:
    if dbms not in config.databases:
        known = ", ".join(config.databases)
        raise CommandError(f"database {dbms!r} is not connected: this node has {known}", NO_DATABASE)
    return dbms


def refresh_ledger(node: "Node") -> None:
    """Catch up with the master, unless it is known to be down: the local copy then serves, without a wait."""
    if not node.membership.error:
        with suppress(UnavailableError):
            node.ledger.sync()


def matching_tables(catalog: Catalog, dbms: str, table: str) -> list[Table]:
    """Either name can be `*`."""
    found = [each for each in catalog.numbered_tables if dbms in ("*", each.dbms) and table in ("*", each.name)]
    return sorted(found, key=lambda each: (each.dbms, each.name))


def named_tables(config: Config, catalog: Catalog, dbms: str, table: str) -> list[Table]:
    """As `matching_tables`, but a name that matches nothing is an error."""
    if dbms != "*" and dbms not in catalog.tables:
        connected(config, dbms)
    if not (found := matching_tables(catalog, dbms, table)) and table != "*":
        hint = nearest(table, (each.name for each in matching_tables(catalog, dbms, "*")))
        raise CommandError(f"there is no table {table!r}{'' if dbms == '*' else f' in {dbms}'}{hint}", NO_OPERATOR)
    return found
