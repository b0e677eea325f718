"""One database on either back end, with its writer, a reader and a user who has direct access."""

import itertools
import json
import subprocess
import sys
from datetime import UTC, datetime

import polars as pl

from storage.clock import to_iso, to_micros
from storage.config.databases import DatabaseSpec, PartitionRule, RetentionRule
from storage.databases.database import open_database
from storage.folder import DataFolder
from storage.rejects import Reject
from storage.rows import ORDER, TABLE, WRITE_DTYPES, StoredColumn, TableLayout, Write
from storage.types import ColumnType

NUMBER, BIGINT, TEXT, BOOL, TIME = ColumnType
TYPES = {"timestamp": TIME, "seen": TIME, "value": NUMBER, "other": NUMBER, "big": BIGINT, "tag": TEXT, "on": BOOL}
HOUR = 3_600_000_000
DAY = 24 * HOUR

# In a process of its own: closing the file here would drop ADBC's locks.
SQLITE_CLIENT = """
import json, sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=20)
print(json.dumps([row for sql in sys.argv[2:] for row in connection.execute(sql)]))
"""


def at(*date):
    return to_micros(datetime(*date, tzinfo=UTC))


START = at(2026, 4, 17)


def layout(name, types):
    return TableLayout(name, tuple(StoredColumn(*column) for column in types.items()))


class Site:
    def __init__(self, path, server=None, url=None, folder_id="a" * 32):
        self.folder, self.server, self.folder_id = DataFolder(path), server, folder_id
        self.spec = DatabaseSpec("mydb", url or (server and server.new_database_url()))
        self.layouts, self.numbers, self.orders = {}, {}, itertools.count()
        self.db, self.reader = self.open(), self.open()
        self.position = self.db.position()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.db.close()
        self.reader.close()

    def open(self):
        return open_database(self.folder, self.spec, self.folder_id)

    def reopen(self):
        self.db.close()
        self.db = self.open()
        return self.db.position()

    def frame(self, table, **columns):
        """Rows for one table, or for a list of tables with one entry a row. Times default to a second apart."""
        count = len(next(iter(columns.values())))
        tables = [table] * count if isinstance(table, str) else table
        orders = list(itertools.islice(self.orders, count))
        columns = {"timestamp": [START + order * 1_000_000 for order in orders], **columns}
        for name in dict.fromkeys(tables):
            self.numbers.setdefault(name, len(self.numbers))
            self.layouts.setdefault(name, {}).update({column: TYPES[column] for column in columns})
        fixed = {TABLE: [self.numbers[name] for name in tables], ORDER: orders}
        series = [pl.Series(name, list(values), WRITE_DTYPES[TYPES[name]]) for name, values in columns.items()]
        return pl.DataFrame(fixed).with_columns(
            *series, insert_timestamp=pl.lit(START, pl.Int64), tsd_id=pl.lit(self.position + 1, pl.Int64)
        )

    def next_write(self, *frames, **more):
        self.position += 1
        tables = {self.numbers[name]: layout(name, types) for name, types in self.layouts.items()}
        return Write(self.position, "7", reject_row, list(frames), tables, **more)

    def write(self, *frames, **more):
        return self.db.write(self.next_write(*frames, **more))

    def add(self, table, **columns):
        return self.write(self.frame(table, **columns))

    def rules(self, *, partition=None, keep_days=None, table="*"):
        partitions = [PartitionRule("mydb", table, *partition)] if partition else []
        return self.db.apply_rules(partitions, [RetentionRule("mydb", table, keep_days * 86400)] if keep_days else [])

    def settle(self):
        while self.db.maintain(lambda: False):
            pass

    def scan(self, table, *names, **more):
        return self.reader.scan(table, {name: TYPES.get(name, BIGINT) for name in names}, **more)

    def rows(self, table, *names, **more):
        frame = self.scan(table, *names, **more).lazy().collect()
        return frame.with_columns(pl.col(pl.Datetime).cast(pl.Int64)).rows()

    def column(self, table, name, **more):
        return [value for (value,) in self.rows(table, name, **more)]

    def segment_files(self):
        return sorted((self.folder.segments / "mydb").glob("*.parquet"))

    def sql(self, *statements):
        """As a user would. Gives lines of values joined by `|`."""
        if self.server:
            return self.server.psql(self.spec.url, ";".join(statements))
        path = self.folder.databases / "mydb.db"
        done = subprocess.run(
            [sys.executable, "-ISc", SQLITE_CLIENT, path, *statements], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return ["|".join("" if value is None else str(value) for value in row) for row in json.loads(done.stdout)]

    def time(self, micros):
        return f"'{to_iso(micros)}'" if self.server else micros


def reject_row(order, reason):
    return Reject(START, "rest", "plant/line", str(order).encode(), reason)
