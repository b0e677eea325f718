"""Logical databases, and how their tables are partitioned and aged out."""

from collections.abc import Iterable
from typing import TypeVar
from urllib.parse import quote, urlsplit

from msgspec import Struct

from storage.errors import HeadraceError

DEFAULT_DBMS = "mydb"
LOCAL_STORE = "_local"  # Holds the rejects that belong to no database.
PARTITION_UNITS = ("hour", "day", "week", "month", "year")


class DatabaseSpec(Struct, frozen=True):
    name: str
    url: str | None = None  # `postgresql://...`; without one it is a SQLite file in the data folder.

    @property
    def location(self) -> str:
        """Where it is, with no password."""
        if self.url is None:
            return f"databases/{self.name}.db"
        url = urlsplit(self.url)
        return f"postgresql://{url.netloc.rpartition('@')[2]}{url.path}"


class PartitionRule(Struct, frozen=True):
    dbms: str
    table: str  # A name or `*`. A name wins.
    column: str
    count: int
    unit: str

    def __post_init__(self) -> None:
        if self.unit not in PARTITION_UNITS:
            raise HeadraceError(f"cannot partition by {self.unit!r}: expected one of {', '.join(PARTITION_UNITS)}")
        if not 1 <= self.count <= 999:
            raise HeadraceError(f"a partition spans 1 to 999 {self.unit}s, not {self.count}")


class RetentionRule(Struct, frozen=True):
    dbms: str
    table: str  # A name or `*`. A name wins.
    keep_seconds: int

    def __post_init__(self) -> None:
        if self.keep_seconds < 1:
            raise HeadraceError("retention must keep at least one second")


Rule = TypeVar("Rule", PartitionRule, RetentionRule)


def rules_by_table(rules: Iterable[Rule], dbms: str) -> dict[str, Rule]:
    return {rule.table: rule for rule in rules if rule.dbms == dbms}


def rule_for(rules: dict[str, Rule], table: str) -> Rule | None:
    return rules.get(table) or rules.get("*")


def postgres_url(host: str, port: int, user: str | None, password: str | None, database: str) -> str:
    login = quote(user or "", safe="") + (f":{quote(password, safe='')}" if password else "")
    address = f"[{host}]" if ":" in host else quote(host, safe="")
    return f"postgresql://{login + '@' if login else ''}{address}:{port}/{quote(database, safe='')}"


def check_url(url: str) -> None:
    """The message never repeats the URL, which may hold a password."""
    expected = "expected postgresql://user:password@host:port/database, with @ / ? # in a password percent-encoded"
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        raise HeadraceError(f"bad database address: {expected}") from None
    if not url.startswith(("postgresql://", "postgres://")) or url.count("@") > 1 or "@" in parts.path or "#" in url:
        raise HeadraceError(f"bad database address: {expected}")
