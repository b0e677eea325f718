"""Inserts runs of rows into SQLite in few steps, and with few returns to Python."""

from collections.abc import Sequence

import polars as pl

from storage.databases.connection import Connection, Run, in_groups, limited, literal, places_of
from storage.names import quote

_ROWS_A_STEP = 4
_NARROW = 16  # With more columns, laying rows side by side costs more than it saves.
_MANY_ROWS = 200
_SHORT_CELLS = 8000  # A longer run is not worth copying twice.
_RUNS_WORTH_STAGING = 8
_STAGED_CELLS, _STAGED_RUNS = 500_000, 250
_STAGE = "_headrace_stage"


def insert_runs(connection: Connection, frame: pl.DataFrame, runs: Sequence[Run], member: str, plain: bool) -> None:
    """`plain` says that no trigger of a user's can fire."""
    short = [run for run in runs if run.length * frame.width < _SHORT_CELLS]
    if len(short) >= _RUNS_WORTH_STAGING:
        runs = [run for run in runs if run.length * frame.width >= _SHORT_CELLS]
        for some in limited(short, lambda run: run.length * frame.width, _STAGED_CELLS):
            for group in in_groups(some, _STAGED_RUNS):
                _deal_out(connection, frame, group, member, plain)
    alike: dict[tuple[str, ...], list[Run]] = {}
    for run in runs:
        alike.setdefault(run.slots, []).append(run)
    for slots, its_runs in alike.items():
        _insert_each(connection, frame[list(slots)], its_runs, member)


def _deal_out(connection: Connection, frame: pl.DataFrame, runs: Sequence[Run], member: str, plain: bool) -> None:
    """After each statement the writer waits behind mapping for the GIL, which takes longer than a short run does.

    So the rows go to a temporary table, and a trigger there holds the inserts of all the runs.
    """
    rows, together = frame[places_of(runs)], _together(frame)
    staged = {slot: f"c{place}" for place, slot in enumerate(frame.columns)}
    inserts, done = [], 0
    for run in runs:
        values = ", ".join(map(staged.__getitem__, run.slots))
        its_rows = f"rowid between {done + 1} and {done + run.length}"
        inserts.append(f"{_into(run, run.names)} select {literal(member)}, {values} from {_STAGE} where {its_rows};")
        done += run.length
    steps = ", ".join([f"({', '.join('?' * frame.width)})"] * together)
    firsts = pl.int_range(0, done, together, dtype=pl.UInt32, eager=True)
    connection.execute(f"create temp table {_STAGE} ({', '.join(staged.values())})")
    connection.execute(f"insert into {_STAGE} values {steps}", _side_by_side(rows, firsts, together))
    connection.execute(f"create temp trigger {_STAGE} after update on {_STAGE} begin {' '.join(inserts)} end")
    # OR FAIL spares SQLite a copy of each page for undoing the statement, but would overrule a trigger's own OR.
    connection.execute(f"update {'or fail' * plain} {_STAGE} set c0 = c0 where rowid = 1")
    connection.execute(f"drop table {_STAGE}")


def _insert_each(connection: Connection, frame: pl.DataFrame, runs: Sequence[Run], member: str) -> None:
    """In a long run, all but the first few rows go several to a step, and SQLite counts on from their id."""

    def insert(run: Run, names: Sequence[str], rows: int) -> str:
        row = f"({literal(member)}{', ?' * len(names)})"
        return f"{_into(run, names)} values {', '.join([row] * rows)}"

    values, together = frame.drop("row_id"), _together(frame)
    steps = [(run.length - 1) // together if run.ends_table and run.length >= _MANY_ROWS else 0 for run in runs]
    heads = [run.length - count * together for run, count in zip(runs, steps, strict=True)]
    if together > 1 and any(steps):
        ends = zip(runs, heads, strict=True)
        tails = [run._replace(offset=run.offset + head, length=run.length - head) for run, head in ends]
        values = _side_by_side(values, places_of(tails, together), together)
    done = 0
    for run, head, count in zip(runs, heads, steps, strict=True):
        connection.execute(insert(run, run.names, 1), frame.slice(run.offset, head))
        if count:
            sql = insert(run, [name for name in run.names if name != "row_id"], together)
            connection.execute(sql, values.slice(done if together > 1 else run.offset + head, count))
            done += count


def _into(run: Run, names: Sequence[str]) -> str:
    return f"insert into {quote(run.relation)} (tsd_name, {', '.join(map(quote, names))})"


def _together(frame: pl.DataFrame) -> int:
    return _ROWS_A_STEP if frame.width <= _NARROW else 1


def _side_by_side(frame: pl.DataFrame, firsts: pl.Series, together: int) -> pl.DataFrame:
    """Each row holds so many adjacent ones. Past the frame's end, its last row is repeated."""
    if together == 1:
        return frame
    parts = [frame[(firsts + place).clip(upper_bound=frame.height - 1)] for place in range(together)]
    return pl.DataFrame([column.alias(f"{column.name} {place}") for place, part in enumerate(parts) for column in part])
