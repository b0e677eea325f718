"""PostgreSQL: ordinary typed tables and native partitions, written with COPY."""

import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache

import adbc_driver_manager as adbc
import msgspec
import polars as pl

from storage.clock import to_iso
from storage.databases import postgres_session, postgres_sql
from storage.databases.connection import (
    OWN_MARK,
    AlteredError,
    Connection,
    Conversion,
    LockedError,
    NewRelation,
    RefusedError,
    Run,
    Shape,
    literal,
    literals,
    places_of,
)
from storage.databases.periods import END_OF_DATED, FIRST_DATED, UNDATED
from storage.errors import HeadraceError
from storage.names import fit, quote
from storage.types import ROW_TIME, ColumnType

_DECLARED = {
    ColumnType.NUMBER: "double precision",
    ColumnType.BIGINT: "bigint",
    ColumnType.TEXT: "text",
    ColumnType.BOOL: "boolean",
    ColumnType.TIME: "timestamp with time zone",
}
# COPY sends bytes and no types, so a column of any other type would take them for something else.
_WRITABLE: dict[ColumnType, tuple[str, ...]] = {type: (declared,) for type, declared in _DECLARED.items()}
_WRITABLE[ColumnType.TEXT] += ("character varying",)
_READABLE = {
    **_WRITABLE,
    ColumnType.NUMBER: ("double precision", "real", "numeric", "integer", "smallint"),
    ColumnType.BIGINT: ("bigint", "integer", "smallint"),
}
# Classes of SQLSTATE that blame the statement or its rows. Any other failure may pass.
_REFUSALS = ("09", "0A", "21", "22", "23", "27", "2B", "2F", "38", "39", "42", "44", "54", "P0")
_NO_PRIVILEGE = "42501"
_LOCKED = ("55P03", "40P01")
_SHORT_RUN = 200
_RUNS_WORTH_STAGING = 8
_MOST_STAGES = 16  # Every commit empties them all.
_TIME = pl.Datetime("us", "UTC")
_EARLIEST, _LATEST = -62_135_596_800_000_000, 253_402_300_799_999_999  # The years 1 to 9999.


class PostgresConnection(Connection):
    declared = _DECLARED
    writable = _WRITABLE
    readable = _READABLE
    bytes_type = "bytea"
    most_columns = 1664
    row_lock = " for update"

    def __init__(self, name: str, url: str) -> None:
        self.name = name
        self._url = url
        self._shapes: dict[str, Shape] = {}
        self._schema: str
        self._stages: dict[tuple[str, ...], str] = {}  # Temporary tables, by their types.
        try:
            super().__init__(name, postgres_session.connect(url, name))
        except adbc.Error as error:
            raise self._unavailable(postgres_session.reason(error, url)) from None
        try:
            self.execute(postgres_session.SETTINGS)
            self._schema, self.lock_capacity, may_stage = self._fetch(postgres_sql.SERVER_FACTS).row(0)
            self._most_stages = _MOST_STAGES if may_stage else 0
        except HeadraceError:
            self.close()
            raise

    def ref(self, relation: str) -> str:
        # Unqualified, a table called `pg_settings` would be the server's own.
        return f"{quote(self._schema)}.{quote(relation)}"

    def time(self, micros: int) -> str:
        return f"'{to_iso(min(max(micros, _EARLIEST), _LATEST))}'"

    def micros(self, column: str) -> str:
        return f"(extract(epoch from {quote(column)}) * 1000000)::bigint"

    def read_as(self, column: str | None, declared: str | None, type: ColumnType) -> str:
        value = "null" if column is None else quote(column)
        return value if declared == _DECLARED[type] else f"{value}::{_DECLARED[type]}"

    def has_table(self, name: str) -> bool:
        return name in self.describe([name])

    def create_own_tables(self, tables: Mapping[str, str], indexes: Sequence[str]) -> None:
        self.execute(f"select pg_advisory_xact_lock(hashtext('{OWN_MARK}'))")
        creates = [f"create table if not exists {name} ({columns})" for name, columns in tables.items()]
        self.execute(";".join([*creates, *indexes, postgres_sql.functions(quote(self._schema))]))

    def describe(self, names: Collection[str], trust_cache: bool = False) -> Mapping[str, Shape]:
        if asked := [name for name in names if name not in self._shapes] if trust_cache else names:
            for name in asked:
                self._shapes.pop(name, None)
            for name, *facts in self._fetch(postgres_sql.describe(self._schema, asked)).iter_rows():
                ours, attached, file, guards, columns = facts
                declared, defaults = _parse_columns(columns)
                guarded = guards.count(",") + 1 == (6 if attached else 3)
                stamp = f"{file} {guards} {columns.removesuffix(']')}"
                self._shapes[name] = Shape(ours, declared, defaults, stamp, guarded, ours, attached)
        return self._shapes

    def confirm(self, shapes: Mapping[str, Shape]) -> None:
        """Only now do our locks keep a user from changing a column's type."""
        now = self.describe(shapes)
        for name, shape in shapes.items():
            if name not in now or (now[name].ours, now[name].columns) != (shape.ours, shape.columns):
                raise AlteredError(f"database {self.name}: table {name} was altered while it was being written")

    def forget_shapes(self) -> None:
        self._shapes = {}

    def unseen_inserts(self, tables: Collection[str]) -> Collection[str]:
        taken = "delete from _headrace_inserts where table_name in {} returning table_name"
        return set(self._fetch(taken.format(literals(tables))).to_series())

    def create(self, relations: Sequence[NewRelation]) -> None:
        if relations:
            self.execute(";".join(self._create_sql(relation, relation.table) for relation in relations))
            for relation in relations:
                self._shapes.pop(relation.partition.name if relation.partition else relation.table, None)

    def drop(self, relations: Sequence[str]) -> None:
        if relations:
            self.execute(f"drop table {', '.join(map(self.ref, relations))}")
            self.forget_shapes()

    def add_columns(self, columns: Mapping[str, Mapping[str, ColumnType]]) -> None:
        for table, added in columns.items():
            adds = ", ".join(f"add column {quote(name)} {_DECLARED[type]}" for name, type in added.items())
            self.execute(f"alter table {self.ref(table)} {adds}")
        self.forget_shapes()

    def column_holders(self, table: str, partitions: Sequence[str]) -> Sequence[str]:
        return [table]

    def publish(self, partitions: Mapping[str, Sequence[str]]) -> None:
        """A native parent always reads its partitions."""

    def repartition(self, conversions: Sequence[Conversion]) -> None:
        for conversion in conversions:
            name, draft = conversion.parent.table, f"_headrace_draft_{secrets.token_hex(6)}"
            table, columns = self.ref(name), ", ".join(map(quote, conversion.parent.columns))
            statements = [
                f"lock table {table} in exclusive mode",
                *(self._create_sql(relation, draft) for relation in conversion.new_relations()),
                f"insert into {self.ref(draft)} ({columns}) select {columns} from {table}",
                f"drop table {table}",
                f"alter table {self.ref(draft)} rename to {quote(name)}",
                *self._fetch(postgres_sql.grants(table)).to_series(),
            ]
            self.execute(";".join(statements))
        self.forget_shapes()

    def append(self, frame: pl.DataFrame, types: Sequence[ColumnType], runs: Sequence[Run], member: str) -> None:
        columns = [
            column.cast(_TIME) if type is ColumnType.TIME else column for column, type in zip(frame, types, strict=True)
        ]
        frame = pl.DataFrame([*columns, pl.Series("tsd_name", [member]).new_from_index(0, frame.height)])
        short = [run for run in runs if run.length < _SHORT_RUN]
        if len(short) >= _RUNS_WORTH_STAGING and self._stage(frame, [*types, ColumnType.TEXT], short):
            runs = [run for run in runs if run.length >= _SHORT_RUN]
        for run in runs:
            rows = frame.slice(run.offset, run.length)[[*run.slots, "tsd_name"]]
            rows.columns = [*run.names, "tsd_name"]
            self.insert(run.relation, rows)

    def insert(self, table: str, frame: pl.DataFrame) -> None:
        self._copy(self._schema, table, frame)

    def _stage(self, frame: pl.DataFrame, types: Sequence[ColumnType], runs: Sequence[Run]) -> bool:
        """One COPY into a temporary table, which the server deals out: a tenth of the cost of a COPY for each run."""
        declared = tuple(_DECLARED[type] for type in types)
        if declared not in self._stages and len(self._stages) >= self._most_stages:
            return False
        stage = self._stages.setdefault(declared, f"_headrace_stage_{len(self._stages)}")
        rows, staged = frame[places_of(runs)], {slot: f"c{place}" for place, slot in enumerate(frame.columns)}
        rows.columns = list(staged.values())
        numbers = pl.Series("run", range(1, len(runs) + 1), dtype=pl.Int32)
        numbers = numbers.repeat_by(pl.Series([run.length for run in runs])).explode(empty_as_null=False)
        inserts = [
            f"insert into {self.ref(run.relation)} (tsd_name, {', '.join(map(quote, run.names))}) "
            f"select {', '.join(map(staged.__getitem__, ('tsd_name', *run.slots)))}"
            for run in runs
        ]
        self.execute(postgres_sql.create_stage(stage, declared))
        self._copy("pg_temp", stage, rows.hstack([numbers]))
        self.execute(postgres_sql.deal_out(stage, inserts, staged["row_id"]))
        return True

    def _copy(self, schema: str, table: str, frame: pl.DataFrame) -> None:
        statement = adbc.AdbcStatement(self._adbc)
        try:
            statement.set_options(
                **{
                    adbc.INGEST_OPTION_TARGET_TABLE: table,
                    adbc.INGEST_OPTION_MODE: adbc.INGEST_OPTION_MODE_APPEND,
                    "adbc.ingest.target_db_schema": schema,
                }
            )
            statement.bind_stream(frame.__arrow_c_stream__())
            statement.execute_update()
        except adbc.Error as error:
            # The driver looks the table up before it copies, and a failure there has no SQLSTATE.
            failure = self._explain(error)
            raise (failure if error.sqlstate else AlteredError(str(failure))) from None
        finally:
            statement.close()

    def guard(self, relation: str) -> None:
        """A statement fires only the triggers of the relation it names, which may be a partition's parent."""
        root = f"select pg_partition_root({literal(self.ref(relation))})::text"
        parent = self._fetch(root).item()
        if self.numbers(postgres_sql.vacuum_locks(self.ref(relation))):
            # Autovacuum can take minutes, but gives way to a session that has waited `deadlock_timeout`: a second.
            self.execute("set local lock_timeout = '1500ms'")
        self.execute(postgres_sql.guards(self.ref(relation)))
        if parent and self._fetch(postgres_sql.count_guards(parent)).item() != 3:
            self.execute(postgres_sql.guards(parent))

    @contextmanager
    def impatient(self) -> Iterator[None]:
        self.execute("set lock_timeout = '100ms'")
        try:
            yield
        finally:
            self.execute(postgres_session.PATIENCE)

    def hold(self, relation: str) -> None:
        self.execute(f"lock table {self.ref(relation)} in access share mode")

    def _create_sql(self, relation: NewRelation, parent: str) -> str:
        table, columns, scheme, partition = relation
        name = partition.name if partition else parent
        if partition and scheme:
            create = f"create table {self.ref(name)} partition of {self.ref(parent)}"
            if partition.start == UNDATED:
                # The check also spares PostgreSQL a scan of this partition whenever another is added.
                column, first, end = quote(scheme.column), self.time(FIRST_DATED), self.time(END_OF_DATED)
                create += f" (check ({column} is null or {column} < {first} or {column} >= {end})) default"
            else:
                create += f" for values from ({self.time(partition.start)}) to ({self.time(partition.end)})"
            return f"{create}; {postgres_sql.insert_trigger(self.ref(name), table)}"
        token = secrets.token_hex(4)
        by_id, by_time = (quote(fit(f"_headrace_{table}", f"_{token}_{key}")) for key in ("id", "time"))
        others = "".join(f", {quote(column)} {declared}" for column, declared in columns.items() if column != "row_id")
        return (
            f"create table {self.ref(name)} (row_id bigint not null default _headrace_next_row_id({literal(table)})"
            f"{others}, constraint {OWN_MARK} check (true)"
            + (
                f") partition by range ({quote(scheme.column)}); create index {by_id} on {self.ref(name)} (row_id);"
                if scheme
                else f", constraint {by_id} primary key (row_id));"
            )
            + f"create index {by_time} on {self.ref(name)} ({quote(ROW_TIME)});"
            + postgres_sql.insert_trigger(self.ref(name), table)
        )

    def _begin(self, one_snapshot: bool) -> None:
        self.execute(
            f"begin{' isolation level repeatable read' if one_snapshot else ''}; set constraints all immediate"
        )

    def _select(self, sql: str, types: Sequence[ColumnType | None]) -> pl.DataFrame:
        # The driver and Polars both want columns with different names.
        return self._fetch(f"select * from ({sql}) as result ({', '.join(f'c{n}' for n in range(len(types)))})")

    def _explain(self, error: Exception) -> HeadraceError:
        reason = postgres_session.reason(error, self._url)
        state = (error.sqlstate if isinstance(error, adbc.Error) else None) or ""
        if state.startswith(_REFUSALS) and state != _NO_PRIVILEGE:
            return RefusedError(reason)
        if state in _LOCKED or "lock timeout" in reason:  # An error in the middle of a result has no SQLSTATE.
            return LockedError(str(self._unavailable(reason)))
        return self._unavailable(reason)


@lru_cache(maxsize=1024)
def _parse_columns(text: str) -> tuple[dict[str, str], frozenset[str]]:
    columns = msgspec.json.decode(text, type=list[tuple[int, str, str, bool]])
    declared = {name: type for _, name, type, _ in columns}
    return declared, frozenset(name for _, name, _, has_default in columns if has_default)
