"""Writes the `run msg client` block that states, column by column, what a generic mapping has found."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from flows.mapping.conversions import TYPE_WORDS
from headrace.commands.stored_topics import stored_topics
from headrace.commands.topic_blocks import block_text, option_texts
from storage import names, topics
from storage.config.rules import ColumnRule, TopicRule
from storage.config.sources import KafkaSource, MqttSource, Source
from storage.config.store import Config
from storage.expressions.bring import is_bring
from storage.ledger.catalog import Catalog
from storage.ledger.tables import EXTRA_KEY, NAMESPACE_KEY, PARENT, Key, Table
from storage.terminal import one_line
from storage.types import ROW_TIME, ColumnType


@dataclass
class _Topic:
    rule: TopicRule
    tables: list[Table] = field(default_factory=list)


def explicit_commands(config: Config, catalog: Catalog, wanted: str) -> list[str]:
    """One command for each source that takes topics under the filter `wanted`, with comments after it."""
    rules = config.mapping().rules
    sources = {each.source.key: each.source for each in config.subscriptions}
    found = {key: dict(_topics(rules[key], catalog, wanted)) for key in sources}
    return [_command(sources[key], met) for key, met in found.items() if met]


def _topics(rules: list[TopicRule], catalog: Catalog, wanted: str) -> Iterator[tuple[str, _Topic]]:
    for rule in rules:
        if not topics.matches(wanted, topics.without_share(rule.filter)) and not topics.matches(rule.filter, wanted):
            continue
        if rule.columns or rule.policies:
            yield rule.filter, _Topic(rule)
        elif not rule.dynamic and rule.table:
            in_database = catalog.tables.get(names.database_name(rule.dbms or ""), {})
            if not is_bring(rule.table) and (table := in_database.get(names.table_name(rule.table))):
                yield rule.filter, _Topic(rule, [table])
    met: dict[str, _Topic] = {}
    for rule, topic, level in stored_topics(catalog, rules):
        if not (rule.columns or rule.policies) and (topics.matches(wanted, topic) or wanted == level.namespace):
            share = rule.filter.removesuffix(topics.without_share(rule.filter))
            met.setdefault(share + topic, _Topic(rule)).tables.append(level.bindings[-1].table)
    yield from met.items()


def _command(source: Source, met: dict[str, _Topic]) -> str:
    name, options = _connection(source)
    separator = "." if isinstance(source, KafkaSource) and source.path_from == "topic" else "/"
    notes = (
        ["Add the password or TLS files if this goes into a start-up script."]
        if options.get("user") or options.get("tls")
        else []
    )
    blocks = []
    for topic, each in met.items():
        columns: dict[str, ColumnRule] = {}
        for table in reversed(each.tables):
            columns |= {column.name: column for column in _columns(table, each.rule, notes)}
        rule = replace(each.rule, filter=topic, columns=tuple(columns.values()), time=None) if columns else each.rule
        if columns and rule.dynamic and not rule.table and any(("table",) in table.by_key for table in each.tables):
            rule = replace(rule, table="bring ['']")
            notes.append(f"{topic}: table brings nothing, or the payload's `table` key would make new tables.")
        blocks.append(block_text(rule, separator))
    head = f"<{name} where {' and '.join(option_texts(options))}"
    return " and\n    ".join([head, *blocks]) + ">\n" + "".join(f"# {one_line(note)}\n" for note in notes)


def _connection(source: Source) -> tuple[str, dict[str, object]]:
    if not isinstance(source, MqttSource | KafkaSource):
        return "run msg client", {"broker": source.key}
    login: dict[str, object] = {"user": source.user, "tls": True if source.tls else None}
    if isinstance(source, MqttSource):
        protocol = None if source.protocol == "auto" else source.protocol
        place = {"broker": source.host, "port": source.port}
        return "run msg client", place | login | {"client_id": source.client_id, "protocol": protocol}
    plain = KafkaSource(source.servers)
    settings = ("group", "reset", "sasl_mechanism", "path_from", "kafka_topic")
    changed = {name: value for name in settings if (value := getattr(source, name)) != getattr(plain, name)}
    return "run kafka consumer", {"servers": source.servers, **changed, **login}


def _columns(table: Table, rule: TopicRule, notes: list[str]) -> Iterator[ColumnRule]:
    for column in table.columns.values():
        if column.name == ROW_TIME:
            if value := rule.time or (table.row_time_key and _bring(table.row_time_key)):
                yield ColumnRule(ROW_TIME, "timestamp", value)
        elif column.key == EXTRA_KEY:
            notes.append(f"{table.name}: the keys gathered in {column.name} are not mapped.")
        elif column.key[0] == PARENT:
            notes.append(f"{table.name}: {column.name} is not mapped, because each reading's own key hides it.")
        elif column.sibling_of:
            notes.append(f"{table.name}: values like those in {column.name} may not fit {column.sibling_of}'s type.")
        elif column.key != NAMESPACE_KEY:
            if column.type is None:
                notes.append(f"{table.name}: {column.name} has held only nulls, so its type is a guess.")
            yield ColumnRule(column.name, TYPE_WORDS[column.type or ColumnType.TEXT], _bring(column.key))


def _bring(key: Key) -> str:
    return "bring " + "".join(f"[{_step(part)}]" for part in key if part != PARENT)


def _step(part: str) -> str:
    if part.isidentifier():
        return part
    return f'"{part}"' if "'" in part else f"'{part}'"
