"""Arrow and Parquet. Their types come first, so all rows are spooled and seen before any is sent."""

import io
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from query.execution.spool import Spool, scratch_file
from query.output.values import Result, integers
from query.terms import Type
from storage.config.settings import MB

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def _typed(result: Result, folder: Path) -> Iterator[pl.DataFrame]:
    whole = {term.value for term in result.columns}
    with closing(Spool(folder)) as spool:
        for rows in result.chunks():
            whole &= integers(rows, result.columns)
            spool.add(rows)
        changes = []
        for term in result.columns:
            column = pl.col(term.value)
            if term.value in whole:
                changes.append(column.cast(pl.Int64))
            elif term.type == Type.HUGE:
                changes.append(column.cast(pl.Decimal(38, 0)))
            elif term.type == Type.DATE:
                changes.append(column.cast(pl.Date))
            elif term.type == Type.CLOCK:
                changes.append((column.cast(pl.Int64) * 1000).cast(pl.Time))
            elif term.type in (Type.TIME, Type.INSTANT):
                changes.append(column.dt.convert_time_zone(result.zone))
        for rows in spool.read():
            yield result.named(rows.with_columns(changes))


def write_arrow(result: Result, folder: Path) -> Iterator[bytes]:
    """Polars writes only whole streams. One stream is the first one's schema, every one's batches, and an end mark."""
    for number, rows in enumerate(_typed(result, folder)):
        buffer = io.BytesIO()
        rows.write_ipc_stream(buffer, compat_level=pl.CompatLevel.oldest())
        stream = buffer.getvalue().removesuffix(_END_OF_STREAM)
        yield stream[8 + int.from_bytes(stream[4:8], "little") :] if number else stream
    yield _END_OF_STREAM


def write_parquet(result: Result, folder: Path) -> Iterator[bytes]:
    batches = _typed(result, folder)
    first = next(batches)

    def source(*_: object) -> Iterator[pl.DataFrame]:
        yield first
        yield from batches

    with scratch_file(folder) as file:
        register_io_source(source, schema=first.schema).sink_parquet(file)
        file.seek(0)
        while chunk := file.read(MB):
            yield chunk
