"""PostgreSQL's casts, and AnyLog's, which format a finished value."""

import re
from typing import TYPE_CHECKING

from sqlglot import exp

from query.binder import typed
from query.errors import SqlError, nearest
from query.terms import NUMBERS, TIMES, ZERO, Term, Type, literal
from query.times import parse_interval

if TYPE_CHECKING:
    from query.binder.expressions import Expressions

_TYPES = {
    **dict.fromkeys(("int", "integer", "bigint", "smallint", "int2", "int4", "int8"), Type.INT),
    **dict.fromkeys(("float", "double precision", "double", "real", "float4", "float8"), Type.FLOAT),
    **dict.fromkeys(("text", "varchar", "character varying", "json", "jsonb"), Type.TEXT),
    **dict.fromkeys(("bool", "boolean"), Type.BOOL),
    **dict.fromkeys(("timestamp", "timestamp without time zone", "datetime"), Type.TIME),
    **dict.fromkeys(("timestamptz", "timestamp with time zone"), Type.INSTANT),
    "date": Type.DATE,
    **dict.fromkeys(("time", "time without time zone"), Type.CLOCK),
    "interval": Type.INTERVAL,
}
_FORMATS = ("str", "ljust", "rjust", "lstrip", "rstrip", "replace", "format", "timezone", "timediff")


def is_format(node: exp.Expr) -> bool:
    """Whether this is one of AnyLog's casts. Rows are sorted by the value under it."""
    if not isinstance(node, exp.Cast):
        return False
    name, settings = node.to.meta["name"], node.to.meta["settings"]
    return name in _FORMATS or (name in ("float", "datetime") and settings is not None)


def is_decimal(node: exp.Expr, term: Term) -> bool:
    """Whether PostgreSQL has a numeric here. Its halves round away from zero, and a double's to the even side."""
    node = node.unnest()
    if isinstance(node, exp.Cast):
        return term.type == Type.FLOAT and node.to.meta["name"] in ("numeric", "decimal")
    return term.type == Type.FLOAT and (
        term.is_literal or not any(p.is_column and p.type == Type.FLOAT for p in term.walk())
    )


def bind_cast(binder: "Expressions", node: exp.Cast) -> Term:
    name, settings = node.to.meta["name"], node.to.meta["settings"]
    term = binder.bind(node.this)
    if is_format(node):
        is_zoned = isinstance(node.this, exp.Cast) and node.this.to.meta["name"] == "timezone"
        return _format(binder, term, name, settings or "", "UTC" if is_zoned else binder.context.zone)
    if name == "interval" and term.is_literal and term.type == Type.TEXT and settings is None:
        return typed.interval(*parse_interval(term.value))
    if name in ("numeric", "decimal"):
        if settings is None:
            return term if term.type in NUMBERS else typed.convert(term, Type.FLOAT)
        return typed.call("round", typed.convert(term, Type.FLOAT), _whole_number(settings.partition(",")[2] or "0"))
    if name in ("varchar", "character varying") and settings:
        return typed.call("left", typed.convert(term, Type.TEXT), _whole_number(settings))
    if _TYPES.get(name) in (Type.TIME, Type.INSTANT) and settings:
        step = 10 ** max(6 - _whole_number(settings).value, 0)
        time = typed.call("+", typed.convert(term, Type.TIME), typed.interval(0, step // 2))
        return typed.convert(typed.call("time_bucket", typed.interval(0, step), time), _TYPES[name])
    if name not in _TYPES or settings is not None:
        shown = name if settings is None else f"{name}({settings})"
        raise SqlError(f'the cast to "{shown}" is not supported{nearest(name, [*_TYPES, *_FORMATS, "numeric"])}')
    if _TYPES[name] == Type.INT and is_decimal(node.this, term):
        term = typed.call("round", term, ZERO)
    return typed.convert(term, _TYPES[name])


def _format(binder: "Expressions", term: Term, name: str, settings: str, zone: str) -> Term:
    def local(zone: str = zone) -> Term:
        return typed.call("timezone", _text(zone), typed.convert(term, Type.INSTANT))

    def as_text() -> Term:
        return typed.call("::str", local()) if term.type in TIMES[1:] else typed.convert(term, Type.TEXT)

    match name:
        case "float" if settings.startswith("%"):
            layout = _text(f",.{_whole_number(settings[1:]).value}f")
            return typed.call("::format", typed.convert(term, Type.FLOAT), layout)
        case "float":
            return typed.call("::float", typed.convert(term, Type.FLOAT), _whole_number(settings))
        case "ljust":
            return typed.call("rpad", as_text(), _whole_number(settings))
        case "rjust":
            width = _whole_number(settings)
            return typed.call("lpad", typed.call("right", as_text(), width), width)
        case "lstrip" | "rstrip":
            return typed.call(f"{name[0]}trim", as_text(), _text(_unquoted(settings) or " \t\r\n"))
        case "replace":
            old, by, new = settings.partition(" by ")
            if not by:
                raise SqlError("write the cast as ::replace(old by new)")
            return typed.call("replace", as_text(), _text(_unquoted(old)), _text(_unquoted(new)))
        case "format":
            value = term if term.type in NUMBERS else as_text()
            return typed.call("::format", value, _text(_unquoted(settings).removeprefix(":")))
        case "datetime":
            return typed.call("::datetime", local(), _text(_unquoted(settings)))
        case "timezone":
            return typed.call("::str", local(_unquoted(settings)))
        case "timediff":
            is_now = re.fullmatch(r"now\s*\(\s*\)", settings, re.IGNORECASE)
            other = literal(binder.context.now, Type.TIME) if is_now else _text(_unquoted(settings))
            return typed.call("::timediff", typed.convert(term, Type.TIME), other)
    return as_text()


def _text(text: str) -> Term:
    return literal(text, Type.TEXT)


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1].replace("''", "'") if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _whole_number(text: str) -> Term:
    if not re.fullmatch(r"\s*[0-9]{1,9}\s*", text):
        raise SqlError(f"this cast takes a whole number in parentheses, not {text!r}")
    return literal(int(text), Type.INT)
