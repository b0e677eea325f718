"""One ADBC connection, and all that differs between the back ends. The rest of this package is shared by both."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import adbc_driver_manager as adbc
import polars as pl

from storage.databases.periods import Partition, Scheme
from storage.errors import HeadraceError, LimitError, UnavailableError
from storage.names import quote
from storage.rows import WRITE_DTYPES
from storage.types import ColumnType

Item = TypeVar("Item")

OWN_MARK = "_headrace_table"  # A constraint by this name tells our tables from a user's.
LOCKS_TO_CREATE = 6  # A table's indexes, types and TOAST table are locked with it.
UNION_TERMS = 200  # SQLite takes 500 in one statement.


class RefusedError(HeadraceError):
    """The database is up, and will not do this statement."""


class LockedError(UnavailableError):
    """A user holds a lock on one table. The rest of the database works."""


class AlteredError(UnavailableError):
    """A table may no longer be as we remember it. No row is to blame, and a second try looks afresh."""


@dataclass(frozen=True, slots=True)
class Shape:
    """What a name really stands for in the database, whatever users have done to it."""

    ours: bool
    columns: dict[str, str]  # Declared types, in order.
    defaults: frozenset[str]  # The columns that have a default.
    stamp: str  # Changes with whatever can alter rows unseen by the triggers. A new column only appends to it.
    guarded: bool = False  # The triggers that invalidate segments are in place.
    guardable: bool = True
    attached: bool = True  # If it was made as a partition, it still is one.


class Run(NamedTuple):
    """Adjacent rows of a frame that go to one table or partition."""

    relation: str
    offset: int
    length: int
    slots: tuple[str, ...]  # The frame's columns that it takes,
    names: tuple[str, ...]  # and what the relation calls them.
    ends_table: bool = False  # Its row ids are consecutive, and above all others of its table.


class NewRelation(NamedTuple):
    table: str
    columns: Mapping[str, str]  # Declared types.
    scheme: Scheme | None = None
    partition: Partition | None = None  # Without one it is the table itself, or the parent of its partitions.


class Conversion(NamedTuple):
    parent: NewRelation
    old: Sequence[str]
    partitions: Sequence[Partition]

    def new_relations(self) -> list[NewRelation]:
        return [self.parent, *(self.parent._replace(partition=partition) for partition in self.partitions)]


def storable(text: str) -> str:
    """PostgreSQL takes no NUL, and Arrow no half of a surrogate pair."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


def literal(text: str) -> str:
    return "'" + text.replace("\0", "\ufffd").replace("'", "''") + "'"


def literals(texts: Iterable[str]) -> str:
    return f"({', '.join(map(literal, texts)) or 'null'})"


def in_groups(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def limited(items: Iterable[Item], size: Callable[[Item], int], most: int) -> Iterator[list[Item]]:
    """Groups whose sizes add up to no more than `most`. A larger item is alone."""
    group: list[Item] = []
    total = 0
    for item in items:
        if group and total + size(item) > most:
            yield group
            group, total = [], 0
        group.append(item)
        total += size(item)
    if group:
        yield group


def places_of(runs: Sequence[Run], step: int = 1) -> pl.Series:
    """Of the runs' rows in their frame."""
    starts, ends = pl.Series([run.offset for run in runs]), pl.Series([run.offset + run.length for run in runs])
    return pl.int_ranges(starts, ends, step, dtype=pl.UInt32, eager=True).explode(empty_as_null=False)


class Connection(ABC):
    """Statements commit by themselves outside `transaction`. They raise RefusedError or UnavailableError."""

    declared: Mapping[ColumnType, str]  # How we declare each type.
    writable: Mapping[ColumnType, Collection[str]]  # The declared types that hold our values unchanged.
    readable: Mapping[ColumnType, Collection[str]]
    bytes_type: str
    most_columns: int  # In a statement's result.
    row_lock: str  # Follows a select whose rows must not change before we commit.
    lock_capacity: int | None = None  # How many relations all sessions together can lock.

    def __init__(self, name: str, database: adbc.AdbcDatabase) -> None:
        self.name = name
        self._database = database
        try:
            self._adbc = adbc.AdbcConnection(database)
        except adbc.Error:
            database.close()
            raise

    def execute(self, sql: str, parameters: pl.DataFrame | None = None) -> int:
        """Run one statement, once for each row of parameters, and count the rows it changed."""
        statement = adbc.AdbcStatement(self._adbc)
        try:
            statement.set_sql_query(sql)
            if parameters is not None:
                statement.bind_stream(parameters.__arrow_c_stream__())
            return int(statement.execute_update())
        except adbc.Error as error:
            raise self._explain(error) from None
        finally:
            statement.close()

    def select(self, sql: str, types: Mapping[str, ColumnType | None]) -> pl.DataFrame:
        """The result under these names, with times as integers. A type of None is bytes."""
        frame = self._select(sql, list(types.values()))
        frame.columns = list(types)
        wanted = [WRITE_DTYPES[type] if type else pl.Binary() for type in types.values()]
        if frame.dtypes == wanted:
            return frame
        return pl.DataFrame([column.cast(dtype) for column, dtype in zip(frame, wanted, strict=True)])

    def numbers(self, sql: str, count: int = 1) -> list[tuple[int, ...]]:
        return self._select(sql, [ColumnType.BIGINT] * count).rows()

    def numbers_from_each(self, selects: Sequence[str], count: int = 1) -> list[tuple[int, ...]]:
        groups = in_groups(selects, UNION_TERMS)
        return [row for group in groups for row in self.numbers(" union all ".join(group), count)]

    @contextmanager
    def transaction(self, one_snapshot: bool = False) -> Iterator[None]:
        """Any error rolls back: PostgreSQL would answer a commit after one with success, and store nothing."""
        try:
            self._begin(one_snapshot)
            yield
            self.execute("commit")
        except BaseException:
            with suppress(HeadraceError):
                self.execute("rollback")
            self.forget_shapes()
            raise

    def close(self) -> None:
        self._adbc.close()
        self._database.close()

    @contextmanager
    def impatient(self) -> Iterator[None]:
        """For work that can wait: a table that a user has locked soon raises LockedError."""
        yield

    def copy_to(self, target: Path) -> None:
        raise HeadraceError(f"database {self.name} is in PostgreSQL: back it up with pg_dump")

    def _fetch(self, sql: str) -> pl.DataFrame:
        statement = adbc.AdbcStatement(self._adbc)
        try:
            statement.set_sql_query(sql)
            stream, _ = statement.execute_query()
            return pl.DataFrame(stream)
        except (adbc.Error, pl.exceptions.ComputeError) as error:
            raise self._explain(error) from None
        finally:
            statement.close()

    def _unavailable(self, reason: str) -> UnavailableError:
        return UnavailableError(f"database {self.name}: {reason}")

    def can_read(self, declared: str, type: ColumnType) -> bool:
        return declared.partition("(")[0] in self.readable[type]

    def can_write(self, declared: str, type: ColumnType) -> bool:
        return declared.partition("(")[0] in self.writable[type]

    def check_locks(self, created: int, dropped: int) -> None:
        """Raise LimitError if one transaction cannot make and drop so many relations."""
        if self.lock_capacity is not None and (created + dropped) * LOCKS_TO_CREATE > self.lock_capacity:
            raise LimitError(
                f"{created} partitions are more than one transaction can make: "
                "choose a longer period, or raise PostgreSQL's max_locks_per_transaction"
            )

    def ref(self, relation: str) -> str:
        """How SQL names a user's table."""
        return quote(relation)

    @abstractmethod
    def time(self, micros: int) -> str:
        """A time as an SQL literal."""

    @abstractmethod
    def micros(self, column: str) -> str:
        """SQL for a time column's value in microseconds."""

    @abstractmethod
    def read_as(self, column: str | None, declared: str | None, type: ColumnType) -> str:
        """SQL that selects a column, or NULL, so that every term of a union has the same type."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def create_own_tables(self, tables: Mapping[str, str], indexes: Sequence[str]) -> None: ...

    @abstractmethod
    def describe(self, names: Collection[str], trust_cache: bool = False) -> Mapping[str, Shape]:
        """The shapes of those names that are taken, and perhaps of others. With `trust_cache`, call `confirm`."""

    @abstractmethod
    def confirm(self, shapes: Mapping[str, Shape]) -> None:
        """Before a commit: raise AlteredError unless the relations just written still have these shapes."""

    @abstractmethod
    def forget_shapes(self) -> None: ...

    @abstractmethod
    def unseen_inserts(self, tables: Collection[str]) -> Collection[str]:
        """Those tables to which a user may have added rows since this was last asked."""

    @abstractmethod
    def create(self, relations: Sequence[NewRelation]) -> None: ...

    @abstractmethod
    def drop(self, relations: Sequence[str]) -> None: ...

    @abstractmethod
    def add_columns(self, columns: Mapping[str, Mapping[str, ColumnType]]) -> None:
        """By the relations that `column_holders` names."""

    @abstractmethod
    def column_holders(self, table: str, partitions: Sequence[str]) -> Sequence[str]:
        """The relations of a partitioned table that get a new column. The first is the pattern for new partitions."""

    @abstractmethod
    def publish(self, partitions: Mapping[str, Sequence[str]]) -> None:
        """Make each table's plain name read exactly these partitions."""

    @abstractmethod
    def repartition(self, conversions: Sequence[Conversion]) -> None:
        """Move all rows from the old relations to new ones, and drop the old."""

    @abstractmethod
    def append(self, frame: pl.DataFrame, types: Sequence[ColumnType], runs: Sequence[Run], member: str) -> None:
        """Insert runs of the frame, with `member` as their `tsd_name`."""

    @abstractmethod
    def insert(self, table: str, frame: pl.DataFrame) -> None:
        """Insert into one of our own tables."""

    @abstractmethod
    def guard(self, relation: str) -> None:
        """Add the triggers that invalidate a relation's segments."""

    @abstractmethod
    def hold(self, relation: str) -> None:
        """First in a transaction with one snapshot: keep the relation from being altered or truncated."""

    @abstractmethod
    def _begin(self, one_snapshot: bool) -> None: ...

    @abstractmethod
    def _select(self, sql: str, types: Sequence[ColumnType | None]) -> pl.DataFrame: ...

    @abstractmethod
    def _explain(self, error: Exception) -> HeadraceError: ...
