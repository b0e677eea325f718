"""Reads a mapping policy into a plan."""

from dataclasses import replace
from typing import Any

import msgspec
from msgspec import Struct

from flows.mapping.plans import (
    MESSAGE,
    READING,
    MappedColumn,
    Plan,
    fixed_value,
    key_or_getter,
    literal_or_getter,
    mapped_name,
    mapped_type,
    readings_path,
)
from storage import names
from storage.errors import HeadraceError
from storage.expressions.bring import is_bring
from storage.expressions.conditions import Condition, parse_if

_SKIP_ROW, _SKIP_COLUMN = "streaming data ignore event", "streaming data ignore attribute"
# The column's type already does what each of these asks for.
_APPLY = ("epoch_to_datetime", "json_dump")


class _Entry(Struct, forbid_unknown_fields=True):
    type: str | None = None
    bring: str | list[str] | None = None
    value: Any = None
    default: Any = None
    optional: bool = True
    root: bool = False
    apply: str | None = None
    script: str | list[str] = []
    dbms: str | None = None
    table: str | None = None


class _Policy(Struct):
    id: str
    schema: dict[str, _Entry | list[_Entry]]
    dbms: str | None = None
    table: str | None = None
    readings: str | None = None


def policy_plan(body: dict[str, Any], base: Plan) -> Plan:
    """`base` has the topic's own options, which the policy's replace."""
    try:
        if "params" in body:
            raise HeadraceError("params is not supported")
        return _plan(msgspec.convert(body, _Policy, strict=False), base)
    except (msgspec.ValidationError, HeadraceError) as error:
        raise HeadraceError(f"mapping policy {body.get('id')!r}: {error}") from None


def _plan(policy: _Policy, base: Plan) -> Plan:
    columns: list[MappedColumn] = []
    star: list[str] = []
    skip_row: list[Condition] = []
    for name, variants in policy.schema.items():
        for entry in variants if isinstance(variants, list) else [variants]:
            skips = _skips(entry.script)
            skip_row += skips[_SKIP_ROW]
            if name == "*":
                star += [entry.bring] if isinstance(entry.bring, str) else entry.bring or ["*"]
            elif not (name.startswith("__") and name.endswith("__")):
                columns.append(_column(name, entry, tuple(skips[_SKIP_COLUMN])))
    if not columns and not star:
        raise HeadraceError("its schema maps no column")
    return replace(
        base,
        policy=policy.id,
        dbms=literal_or_getter(policy.dbms, (MESSAGE, READING)) if policy.dbms else base.dbms,
        table=literal_or_getter(policy.table, (MESSAGE, READING)) if policy.table else base.table,
        readings=readings_path(policy.readings) if policy.readings else base.readings,
        columns=tuple(columns),
        star=tuple(key.strip("[]") for key in star),
        skip_when=tuple(skip_row),
    )


def _column(name: str, entry: _Entry, skip_when: tuple[Condition, ...]) -> MappedColumn:
    if entry.type is None:
        raise HeadraceError(f"column {name!r} needs a type")
    if entry.apply and entry.apply not in _APPLY:
        raise HeadraceError(f"column {name!r}: apply {entry.apply!r} is unknown: expected {' or '.join(_APPLY)}")
    if isinstance(entry.bring, list):
        raise HeadraceError(f"column {name!r}: only the * column can bring a list of keys")
    looks = (MESSAGE,) if entry.root else (READING,)
    constant = entry.value is not None and not (isinstance(entry.value, str) and is_bring(entry.value))
    return MappedColumn(
        mapped_name(name),
        mapped_type(entry.type, looks),
        None if constant else key_or_getter(entry.bring or entry.value or f"[{name}]", looks),
        fixed_value(entry.value if constant else entry.default),
        not entry.optional,
        skip_when,
        (entry.dbms and names.database_name(entry.dbms), entry.table and names.table_name(entry.table)),
    )


def _skips(script: str | list[str]) -> dict[str, list[Condition]]:
    skips: dict[str, list[Condition]] = {_SKIP_ROW: [], _SKIP_COLUMN: []}
    for line in [script] if isinstance(script, str) else script:
        condition, command = parse_if(line)
        if (action := " ".join(command.lower().split())) not in skips:
            raise HeadraceError(f"script {line!r}: after then, expected `{_SKIP_ROW}` or `{_SKIP_COLUMN}`")
        skips[action].append(condition)
    return skips
