"""The node's configuration: one document that every process reads, and the mappings it has had."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec import Struct, field

from storage.config.databases import DEFAULT_DBMS, DatabaseSpec, PartitionRule, RetentionRule
from storage.config.identity import Identity
from storage.config.rules import TopicRule
from storage.config.schedules import Schedule
from storage.config.settings import Buffer, Limits
from storage.config.sources import Listener, Subscription
from storage.config.users import User
from storage.folder import DataFolder
from storage.sqlite_file import SqliteFile

_SCHEMA = (
    "create table config (revision integer not null, body blob not null) strict",
    "create table mappings (version integer primary key, body blob not null) strict",
)


class Mapping(Struct):
    """All that decides what a message becomes. A journal entry names the version it was accepted under."""

    rules: dict[str, list[TopicRule]]  # By source key.
    databases: list[str]
    limits: Limits


class Config(Struct):
    identity: Identity
    revision: int = 0  # Rises with every change.
    mapping_version: int = 0
    databases: dict[str, DatabaseSpec] = field(default_factory=lambda: {DEFAULT_DBMS: DatabaseSpec(DEFAULT_DBMS)})
    subscriptions: list[Subscription] = []
    last_subscription_id: int = 0
    listener: Listener | None = None
    partitions: list[PartitionRule] = []
    retention: list[RetentionRule] = []
    schedules: list[Schedule] = []
    variables: dict[str, str] = {}
    users: dict[str, User] = {}
    authentication: bool = False  # Ask for credentials on loopback too.
    limits: Limits = field(default_factory=Limits)
    buffer: Buffer = field(default_factory=Buffer)

    def mapping(self) -> Mapping:
        rules: dict[str, list[TopicRule]] = {}
        for subscription in self.subscriptions:
            rules.setdefault(subscription.source.key, []).extend(subscription.topics)
        return Mapping(rules, sorted(self.databases), self.limits)


class ConfigStore:
    def __init__(self, folder: DataFolder) -> None:
        self.file = SqliteFile(folder.config, _SCHEMA)
        self._config = Config(Identity(uuid.uuid4().hex), revision=-1)
        if not self.file.read("select 1 from config"):
            with self.file.transaction() as connection:
                first = msgspec.json.encode(Config(self._config.identity))
                connection.execute("insert into config select 0, ? where not exists (select 1 from config)", (first,))
                mapping = msgspec.json.encode(self._config.mapping())
                connection.execute("insert or ignore into mappings values (0, ?)", (mapping,))

    def read(self) -> Config:
        """Today's configuration, in a few microseconds. It is shared: change it only through `edit`."""
        for (body,) in self.file.read("select body from config where revision != ?", self._config.revision):
            self._config = msgspec.json.decode(body, type=Config)
        return self._config

    @contextmanager
    def edit(self) -> Iterator[Config]:
        """Change the configuration atomically. Edits do not nest, and one that changes nothing writes nothing."""
        with self.file.transaction() as connection:
            before = self.read()
            config = msgspec.json.decode(msgspec.json.encode(before), type=Config)
            yield config
            if config == before:
                return
            config.revision += 1
            if (mapping := config.mapping()) != before.mapping():
                config.mapping_version += 1
                connection.execute(
                    "insert into mappings values (?, ?)", (config.mapping_version, msgspec.json.encode(mapping))
                )
            connection.execute(
                "update config set revision = ?, body = ?", (config.revision, msgspec.json.encode(config))
            )

    def mapping_at(self, version: int) -> Mapping:
        ((body,),) = self.file.read("select body from mappings where version = ?", version)
        return msgspec.json.decode(body, type=Mapping)
