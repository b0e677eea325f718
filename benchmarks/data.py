"""The rows that are sent: a time, a tag and three fields, encoded before any clock starts."""

from collections.abc import Iterator

import polars as pl

from storage import clock

PER_POST = 1000
STEP = 10_000  # Microseconds between rows.


def readings(count: int, step: int = STEP) -> pl.DataFrame:
    """They end at the last whole hour."""
    hour = 3600 * clock.SECOND
    number = pl.int_range(count)
    return pl.select(
        timestamp=(clock.now() // hour * hour - (count - number) * step).cast(pl.Datetime("us")),
        tag="tag" + (number % 50).cast(pl.String),
        temperature=(number.hash(1) % 10_000).cast(pl.Float64) / 100,
        pressure=(number.hash(2) % 100_000).cast(pl.Float64) / 1000,
        cycles=(number.hash(3) % 1_000_000).cast(pl.Int64),
    )


def with_text_times(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.Datetime).dt.strftime("%Y-%m-%dT%H:%M:%S%.6fZ"))


def json_arrays(frame: pl.DataFrame) -> Iterator[bytes]:
    return (with_text_times(part).write_json().encode() for part in frame.iter_slices(PER_POST))


def json_objects(frame: pl.DataFrame) -> list[bytes]:
    return with_text_times(frame).write_ndjson().encode().splitlines()


def line_protocol(frame: pl.DataFrame, tables: int, per_post: int = PER_POST) -> list[bytes]:
    """The same rows for InfluxDB, with a measurement for each table."""
    lines = frame.select(
        pl.format(
            "t{},tag={} temperature={},pressure={},cycles={}i {}",
            pl.int_range(pl.len()) // per_post % tables,
            "tag",
            "temperature",
            "pressure",
            "cycles",
            pl.col("timestamp").dt.epoch("ns"),
        )
    ).to_series()
    return ["\n".join(lines.slice(at, per_post)).encode() for at in range(0, len(lines), per_post)]


EXPLICIT = """column.timestamp.timestamp = "bring [timestamp]" and column.tag.str = "bring [tag]" and
    column.temperature.float = "bring [temperature]" and column.pressure.float = "bring [pressure]" and
    column.cycles.int = "bring [cycles]" """


def subscription(options: str = "", source: str = "broker = rest and user-agent = anylog") -> str:
    extra = f" and {options}" if options else ""
    return f"<run msg client where {source} and topic = (name = bench/# and dbms = mydb and dynamic = true{extra})>\n"
