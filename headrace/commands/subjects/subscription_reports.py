"""What subscriptions have met

Counters start again when the ingest process does. As in AnyLog, `Messages` counts each element of an array: `Success`
is rows and empty messages, and `Errors` is rejects. `Received`, and `messages` in JSON, count whole payloads.
"""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from headrace.commands.errors import CommandError
from headrace.commands.explicit_mapping import explicit_commands
from headrace.commands.kinds import COUNT, TEXT
from headrace.commands.reply import Reply, json_reply, text_reply, text_table
from headrace.commands.session import Session
from headrace.commands.spec import FORMAT, Arguments, Option, command
from headrace.commands.stored_topics import stored_topics
from headrace.commands.words import show
from storage import clock, names, topics
from storage.config.rules import TopicRule
from storage.config.sources import REST, KafkaSource, MqttSource, Source, Subscription
from storage.config.store import Config
from storage.expressions.bring import is_bring
from storage.ledger.catalog import Catalog
from storage.status import FilterCounts, IngestStatus, SourceStatus
from storage.terminal import many_lines, one_line

Tables = dict[str, list[dict[str, str]]]  # By filter.

_COUNTERS = ("Messages", "Success", "Errors", "Last message time", "Last error time", "Last Error")
_TOPICS = ("Topic", "Dynamic", "QOS", "DBMS", "Table", "Column name", "Column Type", "Mapping Function", "Optional")


@command(
    "get msg client",
    Option("id", COUNT, "Only this subscription"),
    Option("topic", TEXT, "Only those with this filter, or one that matches this topic"),
    Option("broker", TEXT, "Only those of this broker"),
    FORMAT,
    aliases=("get msg clients",),
)
def get_msg_client(session: Session, arguments: Arguments) -> Reply:
    """Show subscriptions: their connection, counters and notes, and each topic that became a table."""
    session.apply_subscriptions()
    config, status = session.node.config.read(), session.node.status()
    chosen = [each for each in config.subscriptions if _is_chosen(each, arguments)]
    with session.node.ledger.view() as catalog:
        rules = config.mapping().rules
        tables = {key: _tables(catalog, rules[key]) for key in {each.source.key for each in chosen}}
    reports = [(each, _report(each, config, status, tables[each.source.key])) for each in chosen]
    if arguments["format"] == "json":
        return json_reply([report for _, report in reports])
    return text_reply("".join(_text(*pair) for pair in reports) or "No message client subscriptions")


@command(
    "get mapping",
    Option("topic", TEXT, "A topic, or a filter for several", required=True),
    example="get mapping where topic = plant/line1/temperature",
)
def get_mapping(session: Session, arguments: Arguments) -> Reply:
    """Print the explicit subscription that matches what a topic has been sending, ready to edit and run.

    Running it keeps the topic's namespace, its table and its earlier rows.
    """
    topics.check_filter(arguments["topic"])
    config = session.node.config.read()
    with session.node.ledger.view() as catalog:
        commands = explicit_commands(config, catalog, arguments["topic"])
    if not commands:
        raise CommandError(f"no subscription has stored a topic like {show(arguments['topic'])}: see `get msg client`")
    return text_reply(many_lines("\n".join(commands)))


def _broker(source: Source) -> str:
    return f"{source.host}:{source.port}" if isinstance(source, MqttSource) else source.key


def _is_chosen(subscription: Subscription, arguments: Arguments) -> bool:
    topic, broker = arguments["topic"], _broker(subscription.source)
    return (
        arguments["id"] in (None, subscription.id)
        and (arguments["broker"] or broker).lower() in (broker, broker.rpartition(":")[0])
        and (
            not topic or any(topic == rule.filter or topics.matches(rule.filter, topic) for rule in subscription.topics)
        )
    )


def _connection(source: Source, status: IngestStatus) -> str:
    if source.key == REST:
        return "Connected to local Message Server"
    if not status.alive:
        return "Not connected: the ingest process is not running"
    state = status.sources.get(source.key, SourceStatus())
    if state.connected:
        return f"Connected: {state.detail}" if state.detail else "Connected"
    return f"Not connected: {state.detail or 'connecting'}"


def _report(subscription: Subscription, config: Config, status: IngestStatus, tables: Tables) -> dict[str, Any]:
    source = subscription.source
    by_filter = status.filters.get(source.key, {})
    counts = [by_filter.get(rule.filter, FilterCounts()) for rule in subscription.topics]
    failed = max(counts, key=lambda each: each.last_error_time or 0)
    last_message = max(each.last_message or 0 for each in counts)
    return {
        "id": subscription.id,
        "user": source.user if isinstance(source, MqttSource | KafkaSource) else None,
        "broker": _broker(source),
        "connection": _connection(source, status),
        **{name: sum(getattr(each, name) for each in counts) for name in ("messages", "rows", "rejects", "empty")},
        "skipped_retained": status.sources.get(source.key, SourceStatus()).skipped_retained,
        "last_message": clock.to_iso(last_message) if last_message else None,
        "last_error_time": clock.to_iso(failed.last_error_time) if failed.last_error_time else None,
        "last_error": failed.last_error,
        "notes": [*_missing_databases(subscription, config), *(note for each in counts for note in each.notes)],
        "topics": [{"name": rule.filter, "tables": tables.get(rule.filter, [])} for rule in subscription.topics],
    }


def _tables(catalog: Catalog, rules: list[TopicRule]) -> Tables:
    tables: Tables = {}
    for rule, _, level in stored_topics(catalog, rules):
        for table, _ in level.bindings:
            met = {"topic": "/".join(level.path), "dbms": table.dbms, "table": table.name}
            tables.setdefault(rule.filter, []).append(met)
    return tables


def _missing_databases(subscription: Subscription, config: Config) -> Iterator[str]:
    for rule in subscription.topics:
        if rule.dbms and not is_bring(rule.dbms) and names.database_name(rule.dbms) not in config.databases:
            yield f"database {rule.dbms} is not connected, so messages on {rule.filter} become rejects"


def _text(subscription: Subscription, report: dict[str, Any]) -> str:
    head = {
        "Subscription ID:": f"{subscription.id:04}",
        "User:": report["user"] or "unused",
        "Broker:": report["broker"],
        "Connection:": report["connection"],
    }
    times = [(report[name] or "")[:19].replace("T", " ") for name in ("last_message", "last_error_time")]
    good, errors = report["rows"] + report["empty"], report["rejects"]
    counters = [f"{count:10}" for count in (max(report["messages"], good + errors), good, errors)]
    widths = (10, 10, 10, 19, 19, 34)
    rows = (_COUNTERS, ["-" * width for width in widths], [*counters, *times, one_line(report["last_error"])])
    body = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    body += [
        "",
        f"Received: {report['messages']}, rows: {report['rows']}, rejects: {errors}, empty messages: {report['empty']},"
        f" retained repeats skipped: {report['skipped_retained']}",
        *(f"Note: {one_line(note)}" for note in report["notes"]),
        text_table((*_TOPICS, "Policies"), _topic_rows(subscription, report), "Subscribed Topics:"),
    ]
    lines = [f"{title:13} {one_line(value)}" for title, value in head.items()]
    return "\n".join(["", *lines, "", textwrap.indent("\n".join(body), " " * 5)])


def _topic_rows(subscription: Subscription, report: dict[str, Any]) -> Iterator[Sequence[object]]:
    no_column = [""] * 4
    for rule, topic in zip(subscription.topics, report["topics"], strict=True):
        columns = [[each.name, each.type, each.value, str(each.optional)] for each in rule.columns] or [no_column]
        policies = ", ".join(str(policy["id"]) for policy in rule.policies)
        yield [rule.filter, str(rule.dynamic), rule.qos, rule.dbms, rule.table, *columns[0], policies]
        yield from (["", "", "", "", "", *column, ""] for column in columns[1:])
        yield from (
            [met["topic"], "True", rule.qos, met["dbms"], met["table"], *no_column, ""] for met in topic["tables"]
        )
