"""Segments: Parquet copies of ranges of a relation's row ids. The database stays the truth, and lists the good ones."""

import os
import secrets
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import msgspec
import polars as pl
from msgspec import Struct

from storage.databases.catalog import TEXT, Catalog
from storage.databases.connection import Shape, literal, literals
from storage.databases.periods import Partition
from storage.rows import WRITE_DTYPES
from storage.types import ColumnType

LOWEST_ID, HIGHEST_ID = -(2**63) + 1, 2**63 - 1
READ_DTYPES = {**WRITE_DTYPES, ColumnType.TIME: pl.Datetime("us")}

ROW_GROUP = 100_000
_WIDE_ROW_BYTES = 200
# A change that PostgreSQL's triggers have logged. SQLite's triggers delete the segment themselves.
_SPOILED = """exists (select 1 from _headrace_changes change
    where change.relation in (_headrace_segments.relation, table_name)
    and low <= last_row_id and high >= first_row_id)"""

_checked: dict[str, tuple[int, ...]] = {}  # For each file found intact, its state at the time.


class Segment(Struct, frozen=True):
    table: str
    relation: str
    first: int  # It holds every row from this id
    last: int  # to this one.
    rows: int
    memory: int
    file: str
    size: int
    checksum: int
    stamp: str
    width: int  # How many columns the relation had.
    columns: dict[str, ColumnType]
    bounds: dict[str, tuple[int, int]]  # Of the time columns that have values.

    def is_current(self, shape: Shape) -> bool:
        """Columns added since then are NULL in its rows, unless they came with a default."""
        later = list(shape.columns)[self.width :]
        return shape.guarded and shape.stamp.startswith(self.stamp) and shape.defaults.isdisjoint(later)


class Segments:
    def __init__(self, catalog: Catalog, folder: Path) -> None:
        self._catalog, self._connection = catalog, catalog.connection
        self.folder = folder

    def listed(self, relations: Collection[str] | None = None) -> dict[str, list[Segment]]:
        """Those with unchanged rows, in order. Check each against its relation's shape."""
        ours = f"table_name in (select name from _headrace_tables where {self._catalog.owned})"
        where = ours if relations is None else f"relation in {literals(relations)}"
        sql = f"select body from _headrace_segments where {where} and not {_SPOILED}"
        found: dict[str, list[Segment]] = {}
        for segment in sorted(map(_decode, self._connection.select(sql, {"body": TEXT})["body"]), key=lambda s: s.last):
            found.setdefault(segment.relation, []).append(segment)
        return found

    def changed(self) -> list[str]:
        """Our tables and partitions that have changes logged."""
        ours = f"(select name from _headrace_tables where {self._catalog.owned})"
        parts = f"(select name from _headrace_partitions where table_name in {ours})"
        sql = f"select distinct relation from _headrace_changes where relation in {ours} or relation in {parts}"
        return self._connection.select(sql, {"relation": TEXT})["relation"].to_list()

    def settle(self, relations: Collection[str]) -> None:
        """In one snapshot: delete spoiled segments with the changes that spoiled them. Later changes stay logged."""
        names = literals(relations)
        theirs = f"(relation in {names} or table_name in {names})"
        self._connection.execute(f"delete from _headrace_segments where {theirs} and {_SPOILED}")
        self._connection.execute(f"delete from _headrace_changes where relation in {names}")

    def add(
        self,
        partition: Partition,
        shape: Shape,
        columns: Mapping[str, ColumnType],
        span: tuple[int, int],
        rows: pl.DataFrame,
    ) -> Segment:
        """The file is not synced: after a power cut its checksum fails, and it is made again."""
        relation, table = partition.name, partition.table
        times = [name for name, type in columns.items() if type is ColumnType.TIME and rows[name].count()]
        lows, highs = (extreme.cast(pl.Int64) for extreme in (rows[times].min(), rows[times].max()))
        memory, content = int(rows.estimated_size()), BytesIO()
        # Decompressing takes as long as the rest of a typical query, so only long text is worth it.
        narrow = memory <= _WIDE_ROW_BYTES * rows.height
        rows.write_parquet(content, compression="uncompressed" if narrow else "zstd", row_group_size=ROW_GROUP)
        data = content.getbuffer()
        segment = Segment(
            table,
            relation,
            *span,
            rows=rows.height,
            memory=memory,
            file=f"{relation}.{span[1]}.{secrets.token_hex(4)}.parquet",
            size=len(data),
            checksum=zlib.crc32(data),
            stamp=shape.stamp,
            width=len(shape.columns),
            columns=dict(columns),
            bounds={name: (lows[name].item(), highs[name].item()) for name in times},
        )
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / segment.file).write_bytes(data)
        body = literal(msgspec.json.encode(segment).decode())
        values = f"{literal(relation)}, {literal(table)}, {span[0]}, {span[1]}, {body}"
        self._connection.execute(f"insert into _headrace_segments values ({values})")
        return segment

    def remove(self, segments: Collection[Segment]) -> None:
        for segment in segments:
            where = f"relation = {literal(segment.relation)} and last_row_id = {segment.last}"
            self._connection.execute(f"delete from _headrace_segments where {where}")

    def files(self) -> dict[str, int]:
        """Sizes by name."""
        sizes = {}
        with suppress(OSError), os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(OSError):
                    sizes[entry.name] = entry.stat().st_size
        return sizes

    def delete_file(self, name: str) -> None:
        with suppress(OSError):
            (self.folder / name).unlink()

    def open(self, segment: Segment) -> BinaryIO | None:
        """An open file stays readable whoever deletes it. A damaged one is deleted, so that it is made again."""
        try:
            file = (self.folder / segment.file).open("rb")
        except OSError:
            return None
        with suppress(OSError):
            status = os.fstat(file.fileno())
            state = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if _checked.get(segment.file) == state:
                return file
            if status.st_size == segment.size and zlib.crc32(file.read()) == segment.checksum:
                if len(_checked) > 50_000:
                    _checked.clear()
                _checked[segment.file] = state
                file.seek(0)
                return file
        file.close()
        self.delete_file(segment.file)
        return None


@lru_cache(maxsize=4096)
def _decode(body: str) -> Segment:
    return msgspec.json.decode(body, type=Segment)
