"""Checks a topic's options and turns them into plans."""

from dataclasses import replace
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from flows.mapping.conversions import TYPE_WORDS, convert
from flows.mapping.plans import (
    Fixed,
    Getter,
    MappedColumn,
    Plan,
    fixed_value,
    key_or_getter,
    literal_or_getter,
    mapped_name,
    mapped_type,
    readings_path,
)
from flows.mapping.policy import policy_plan
from storage import topics
from storage.config.databases import DEFAULT_DBMS
from storage.config.rules import ColumnRule, TopicRule
from storage.errors import HeadraceError
from storage.types import ColumnType


def check_rule(rule: TopicRule) -> None:
    topics.check_filter(topics.without_share(rule.filter))
    try:
        b"a".decode(rule.encoding, errors="ignore")
    except (LookupError, ValueError):
        raise HeadraceError(f"{rule.encoding!r} is not a text encoding: expected one such as latin-1") from None
    plans_for(rule)


def plans_for(rule: TopicRule) -> list[Plan]:
    """Each plan is applied to every message."""
    if rule.policies and rule.columns:
        raise HeadraceError("it has both policy and column.*: use one of them")
    base = Plan(
        dbms=literal_or_getter(rule.dbms or DEFAULT_DBMS),
        table=literal_or_getter(rule.table) if rule.table else None,
        zone=_zone(rule.timezone),
        time=key_or_getter(rule.time) if rule.time else None,
        readings=readings_path(rule.readings) if rule.readings else None,
        columns=tuple(map(_column, rule.columns)),
    )
    if rule.columns and rule.dynamic and base.table is None:
        base = replace(base, table=Getter.parse("[table]"))
    plans = [policy_plan(body, base) for body in rule.policies] or [base]
    for plan in plans:
        if plan.table is None and not rule.dynamic:
            raise HeadraceError("it needs table = <name>, or dynamic = true to use the topic's")
        _check_columns(plan)
    return [_with_list_of_columns(plan) for plan in plans]


def _zone(name: str) -> tzinfo:
    if name.upper() == "UTC":
        return UTC
    if known := next((zone for zone in available_timezones() if zone.lower() == name.lower()), None):
        return ZoneInfo(known)
    raise HeadraceError(f"{name!r} is not a time zone: expected UTC or a name such as Europe/Berlin")


def _column(rule: ColumnRule) -> MappedColumn:
    value = literal_or_getter(rule.value)
    getter, constant = (value, None) if isinstance(value, Getter) else (None, fixed_value(value))
    return MappedColumn(mapped_name(rule.name), mapped_type(rule.type), getter, constant, not rule.optional)


def _check_columns(plan: Plan) -> None:
    seen = set()
    for column in plan.columns:
        if not plan.policy and column.name in seen:
            raise HeadraceError(f"column {column.name!r} is mapped twice")
        seen.add(column.name)
        if isinstance(column.type, ColumnType) and column.default not in (None, "", Fixed.ARRIVAL):
            try:
                convert(column.default, column.type, plan.zone, 0)
            except ValueError:
                kind = TYPE_WORDS[column.type]
                raise HeadraceError(f"column {column.name!r}: {column.default!r} is no {kind} and no bring") from None


def _with_list_of_columns(plan: Plan) -> Plan:
    """`[readings][][value]` makes a row for each entry of `readings`."""
    getters = [plan.dbms, plan.table, plan.time, *(column.getter for column in plan.columns)]
    lists = {getter.bring.list_path for getter in getters if isinstance(getter, Getter)} | {plan.readings}
    lists.discard(None)
    if len(lists) > 1:
        raise HeadraceError("a mapping can make rows from one list only, and this one names several")
    return replace(plan, readings=lists.pop()) if lists else plan
