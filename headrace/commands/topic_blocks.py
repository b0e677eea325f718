"""`topic = (...)`: its options, the rule that they make, and the text that makes a rule."""

from collections.abc import Callable, Mapping
from typing import Any

from flows.mapping.rules import check_rule
from headrace.commands.errors import BAD_SYNTAX, CommandError
from headrace.commands.kinds import BOOLEAN, EXPRESSION, OFF, TEXT, Kind, expression, whole_number
from headrace.commands.spec import Arguments, Option
from headrace.commands.words import quote, show
from storage.config.databases import DEFAULT_DBMS
from storage.config.rules import ColumnRule, TopicRule
from storage.errors import HeadraceError

_COLUMN = (
    Option("type", EXPRESSION, "The column's type, or a `bring` that gives one", required=True),
    Option("value", EXPRESSION, "A `bring`, `now()` or a constant", required=True),
    Option("optional", BOOLEAN, "With false, a row that lacks the value is a reject", default="true"),
)
_BLOCK = (
    Option("name", TEXT, "The topic filter, with `+` and `#`", required=True),
    Option("dbms", EXPRESSION, "The database: a name or a `bring`. By default `!default_dbms`"),
    Option("table", EXPRESSION, "The table: a name or a `bring`"),
    Option("dynamic", BOOLEAN, "Name tables after topics, and add them to the namespace", default="false"),
    Option(
        "column.*",
        EXPRESSION,
        "`column.<name>.<type> = <value>`, or `column.<name> = (...)`. Only mapped columns are stored",
        repeats=True,
        block=_COLUMN,
    ),
    Option("policy", TEXT, "The id of a mapping policy, which is copied now", repeats=True),
    Option("readings", EXPRESSION, "The key of a list whose elements are the rows"),
    Option("time", EXPRESSION, "A `bring` for the row's time"),
    Option("timezone", TEXT, "The zone of times that state none", default="UTC"),
    Option("encoding", TEXT, "The payload's character encoding", default="utf-8"),
    Option("table_prefix", TEXT, "Goes before each table name that `dynamic` makes"),
    Option("table_name_as_topic", BOOLEAN, "Name each table after its whole topic", default="false"),
    Option("qos", whole_number(0, 2), "The QoS to subscribe with", default="1"),
    Option("persist", OFF, "Messages are always mapped"),
)
TOPIC = Option(
    "topic",
    Kind("a block, or a filter to map generically", take=expression),
    "What to take and how to map it. Naming a filter again replaces its mapping",
    required=True,
    repeats=True,
    block=_BLOCK,
)
_AS_TYPED = tuple(option.name for option in _BLOCK if option.name not in ("name", "column.*", "policy", "persist"))


def make_rules(
    blocks: list[Arguments | str],
    find_policy: Callable[[str], dict[str, Any]],
    default_dbms: Callable[[], str] = lambda: DEFAULT_DBMS,
    to_filter: Callable[[str], str] = str,
) -> list[TopicRule]:
    rules: dict[str, TopicRule] = {}
    for block in blocks:
        if isinstance(block, str):
            block = Arguments(name=block, dynamic=True)
        settings = {name: block[name] for name in _AS_TYPED if name in block}
        if not block["dbms"] and not block["policy"]:
            settings["dbms"] = default_dbms()
        try:
            rule = TopicRule(
                to_filter(block["name"]),
                columns=tuple(_column(key, value) for key, value in block["column.*"] or ()),
                policies=tuple(map(find_policy, block["policy"] or ())),
                **settings,
            )
            check_rule(rule)
        except HeadraceError as error:
            raise CommandError(f"topic {show(block['name'])}: {error}", BAD_SYNTAX) from None
        if rules.setdefault(rule.filter, rule) != rule:
            raise CommandError(f"expected the topic {show(block['name'])} once, found it twice", BAD_SYNTAX)
    return list(rules.values())


def check_topics(arguments: Arguments, to_filter: Callable[[str], str] = str) -> None:
    """Offline, policies and variables are not known, so blocks that use them are passed over."""
    blocks = arguments["topic"] or ()
    known = [each for each in blocks if isinstance(each, str) or not (each.partial or each["policy"])]
    make_rules(known, lambda _: {}, to_filter=to_filter)


def _column(key: str, value: Arguments | str) -> ColumnRule:
    name = key.partition(".")[2]
    if isinstance(value, Arguments) and name:
        return ColumnRule(name, value["type"], value["value"], value["optional"])
    name, _, type = name.rpartition(".")
    if not name or not isinstance(value, str):
        raise HeadraceError(f"expected column.<name>.<type> = <value> or column.<name> = (...), found {show(key)}")
    return ColumnRule(name, type.lower(), value)


def option_texts(values: Mapping[str, object]) -> list[str]:
    texts = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in values.items()}
    return [f"{name} = {quote(text)}" for name, text in texts.items() if values[name] is not None]


def block_text(rule: TopicRule, separator: str = "/") -> str:
    """What `make_rules` reads back as this rule."""
    plain = TopicRule("")
    settings = {name: value for name in _AS_TYPED if (value := getattr(rule, name)) != getattr(plain, name)}
    lines = [" and ".join(option_texts({"name": rule.filter.replace("/", separator), **settings}))]
    lines += (f"policy = {quote(policy['id'])}" for policy in rule.policies)
    for column in rule.columns:
        if column.optional and column.type.isalnum():
            lines.append(f"column.{column.name}.{column.type} = {quote(column.value)}")
        else:
            inner = {"type": column.type, "value": column.value, "optional": None if column.optional else False}
            lines.append(f"column.{column.name} = ({' and '.join(option_texts(inner))})")
    return "topic = (" + " and\n        ".join(lines) + ")"
