"""Runs the mapping steps without Bytewax or a database, and keeps what they would write."""

import json
from collections import defaultdict
from datetime import UTC, datetime

from connectors.journal import Batch
from flows.mapping.extract import Extractor
from flows.mapping.schema import Schema
from flows.mapping.split import split_rows
from flows.mapping.work import Work
from storage.clock import to_iso, to_micros
from storage.config.databases import LOCAL_STORE, DatabaseSpec
from storage.config.rules import ColumnRule, TopicRule
from storage.config.sources import REST, RestSource, Subscription
from storage.config.store import ConfigStore
from storage.folder import DataFolder
from storage.ledger.ledger import Ledger
from storage.rows import ORDER, TABLE
from storage.types import ColumnType

ARRIVAL = to_micros(datetime(2026, 11, 3, 12, tzinfo=UTC))
GENERAL_ONLY, ALWAYS_FAST = None, 1


def generic(**options):
    return TopicRule("#", **{"dynamic": True, **options})


def mapped(*columns, **options):
    """Each column is `name.type=value`, with `!` in front if it is not optional."""
    rules = []
    for column in columns:
        head, value = column.lstrip("!").split("=", 1)
        rules.append(ColumnRule(*head.split("."), value, optional=not column.startswith("!")))
    return generic(columns=tuple(rules), **options)


class Mapper:
    def __init__(self, path, *rules, smallest_block=ALWAYS_FAST, **limits):
        self.folder = folder = DataFolder(path)
        self.config = ConfigStore(folder)
        self.ledger = Ledger(folder, self.config)
        for file in (self.config.file, self.ledger.file):
            file.read("pragma synchronous = off")
        with self.config.edit() as config:
            config.databases["other"] = DatabaseSpec("other")
            for name, value in limits.items():
                setattr(config.limits, name, value)
        self.subscribe(*rules or [generic()])
        self.extractor = Extractor(self.config, smallest_block)
        self.schema = Schema(self.ledger, self.config)
        self.rejects, self.fast_rows, self.frames = [], 0, 0
        self._rows = defaultdict(list)

    def subscribe(self, *rules):
        with self.config.edit() as config:
            config.subscriptions = [Subscription(1, RestSource(), list(rules))]

    def send(self, *payloads, topic="plant/t"):
        return self.send_all([(topic, payload) for payload in payloads])

    def send_all(self, messages, source=REST):
        topics, payloads = [topic for topic, _ in messages], [as_bytes(payload) for _, payload in messages]
        batch = Batch(source, self.config.read().mapping_version, topics, payloads, [ARRIVAL] * len(topics))
        work = self.extractor.extract_fields(Work([(1, batch)], dict.fromkeys(("mydb", "other", LOCAL_STORE), 1)))
        self.fast_rows += sum(block.frame.height for block in work.blocks)
        self.cells = sum(block.frame.height * block.frame.width for block in work.blocks)
        self.schema.emit_uns(self.schema.infer_schema(split_rows(work)))
        for output in work.outputs.values():
            self.rejects += output.rejects
            self.frames += len(output.frames)
            for frame in output.frames:
                for row in frame.iter_rows(named=True):
                    named = {name: row.get(slot) for name, _, slot in output.tables[row[TABLE]].columns}
                    self._rows[row[TABLE]].append({ORDER: row[ORDER], **named})
        return self

    def table(self, name="t_1", dbms="mydb"):
        with self.ledger.view() as catalog:
            return catalog.tables[dbms][name]

    def types(self, name="t_1"):
        return {column.name: column.type for column in self.table(name).columns.values()}

    def rows(self, name="t_1", dbms="mydb"):
        """Without nulls, and without `timestamp` where that is the arrival time."""
        table = self.table(name, dbms)
        return [
            {
                column.name: to_iso(value) if column.type is ColumnType.TIME else value
                for column in table.columns.values()
                if (value := row.get(column.name)) is not None and (column.name, value) != ("timestamp", ARRIVAL)
            }
            for row in sorted(self._rows[table.number], key=lambda row: row[ORDER])
        ]

    def counts(self):
        (counts,) = self.extractor.counts[REST].values()
        return counts

    def everything(self):
        with self.ledger.view() as catalog:
            tables = {
                (table.dbms, table.name): (
                    [(column.name, column.type, column.whole, column.key) for column in table.columns.values()],
                    self.rows(table.name, table.dbms),
                )
                for table in catalog.numbered_tables
            }
            namespaces = list(catalog.namespaces)
        counts = self.counts()
        rejects = sorted((reject.topic, reject.payload, reject.reason) for reject in self.rejects)
        return tables, namespaces, rejects, (counts.messages, counts.rows, counts.rejects, counts.empty)

    def close(self):
        self.config.file.close()
        self.ledger.close()


def as_bytes(payload):
    if isinstance(payload, bytes):
        return payload
    return (payload if isinstance(payload, str) else json.dumps(payload)).encode()
