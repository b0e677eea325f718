"""Function calls, and the SQL forms that stand for them."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import structs
from sqlglot import exp

from query.binder import aggregates, buckets, casts, typed, windows
from query.errors import SqlError, nearest
from query.functions.catalog import OVERLOADS
from query.terms import NULL, ONE, ZERO, Term, Type, literal
from query.times import UNITS, modify
from storage.clock import DAY

if TYPE_CHECKING:
    from query.binder.expressions import Expressions

_FRACTIONAL_PARTS = ("epoch", "second", "millisecond")


def bind_call(binder: "Expressions", node: exp.Expr) -> Term | None:
    def parts(*names: str) -> list[Term]:
        return [binder.bind(node.args[name]) for name in names if node.args.get(name)]

    match node:
        case exp.Anonymous() if node.name.lower() not in aggregates.NAMES:
            return _named(binder, node.name.lower(), node.expressions)
        case exp.Anonymous() | exp.Filter() | exp.WithinGroup():
            return aggregates.bind_aggregate(binder, node)
        case exp.Extract():
            return _date_part(literal(node.this.name, Type.TEXT), *parts("expression"))
        case exp.AtTimeZone():
            return typed.call("timezone", *parts("zone", "this"))
        case exp.Substring():
            return typed.call("substring", *parts("this", "start", "length"))
        case exp.StrPosition():
            return typed.call("strpos", *parts("this", "substr"))
        case exp.Trim():
            name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.args.get("position") or "", "btrim")
            return typed.call(name, *parts("this", "expression"))
        case exp.JSONExtract() | exp.JSONExtractScalar():
            return _json_member(binder, node)
    return None


def _named(binder: "Expressions", name: str, nodes: list[exp.Expr]) -> Term:
    if name == "increments":
        return buckets.increments(binder, nodes)
    if name == "period":
        return buckets.period(binder, nodes)
    if name in windows.NAMES:
        raise SqlError(f"{name} is a window function, and needs OVER (...)")
    if name not in _SPECIAL and name not in _CLOCK and (name not in OVERLOADS or not name[:1].isalpha()):
        known = [*_SPECIAL, *_CLOCK, *aggregates.NAMES, *windows.NAMES, *filter(str.isidentifier, OVERLOADS)]
        raise SqlError(f'there is no function "{name}"{nearest(name, [*known, "increments", "period"])}')
    if name in ("date_trunc", "date_part") and nodes and _is_bare_unit(nodes[0]):
        nodes = [exp.Literal.string(nodes[0].name), *nodes[1:]]
    args = [binder.bind(node) for node in nodes]
    if name in _CLOCK:
        return _clock(name, args, binder.context.now)
    if name == "round" and len(args) == 1 and casts.is_decimal(nodes[0], args[0]):
        return structs.replace(typed.call(name, args[0], ZERO), whole=True)
    if name not in _SPECIAL:
        return typed.call(name, *args)
    least, most, build = _SPECIAL[name]
    if not least <= len(args) <= (most or len(args)):
        raise SqlError(f"{name} takes {'' if most else 'at least '}{least} argument{'s' * (least > 1)}")
    return build(*args)


def _is_bare_unit(node: exp.Expr) -> bool:
    """AnyLog writes units without quotes."""
    return isinstance(node, exp.Column) and node.name.lower() in UNITS and not node.table


def _clock(name: str, args: list[Term], now: int) -> Term:
    """`now()`, and AnyLog's `date('now', 'start of month')` and `timestamp('now', '-2 hours')`."""
    if name == "now":
        if args:
            raise SqlError("now takes no arguments")
        return literal(now, Type.INSTANT)
    is_now = not args or (args[0].is_literal and str(args[0].value).strip().lower() == "now")
    time = literal(now, Type.TIME) if is_now else typed.convert(args[0], Type.TIME)
    for modifier in args[1:]:
        if not (time.is_literal and time.value is not None and modifier.is_literal and modifier.type == Type.TEXT):
            raise SqlError(f"{name} with modifiers takes constants, as in {name}('now', '-1 day')")
        time = literal(modify(time.value, modifier.value), Type.TIME)
    if name == "date" and time.is_literal and time.value is not None:
        return literal(time.value // DAY * DAY, Type.DATE)
    return typed.convert(time, Type.DATE) if name == "date" else time


def _date_part(field: Term, value: Term) -> Term:
    term = typed.call("date_part", field, value)
    name = str(field.value).lower()
    return structs.replace(term, whole=UNITS.get(name, name) not in _FRACTIONAL_PARTS)


def _shown(term: Term) -> Term:
    """As `concat` writes a value: unlike a cast, it shortens a boolean to `t` or `f`."""
    text = typed.convert(term, Type.TEXT)
    return typed.call("left", text, ONE) if term.type == Type.BOOL else text


def _concat(*args: Term) -> Term:
    texts = [typed.choice("coalesce", [_shown(arg), literal("", Type.TEXT)]) for arg in args]
    while len(texts) > 1:
        texts[:2] = [typed.call("||", *texts[:2])]
    return texts[0]


def _concat_ws(separator: Term, *args: Term) -> Term:
    """Each value that is not NULL follows a separator, and the first separator is cut off."""
    joined = _concat(*(typed.call("||", separator, _shown(arg)) for arg in args))
    return typed.call("substr", joined, typed.call("+", typed.call("length", separator), ONE))


def _json_member(binder: "Expressions", node: exp.Expr) -> Term:
    path = node.expression
    if isinstance(path, exp.JSONPath):
        key = path.expressions[-1].this
        member = literal(key, Type.INT if isinstance(key, int) else Type.TEXT)
    else:
        member = binder.bind(path)
    return typed.call("->" if isinstance(node, exp.JSONExtract) else "->>", binder.bind(node.this), member)


_CLOCK = ("now", "date", "timestamp")
_SPECIAL: dict[str, tuple[int, int | None, Callable[..., Term]]] = {
    "coalesce": (1, None, lambda *args: typed.choice("coalesce", args)),
    "ifnull": (2, 2, lambda *args: typed.choice("coalesce", args)),
    "greatest": (1, None, lambda *args: typed.choice("greatest", args)),
    "least": (1, None, lambda *args: typed.choice("least", args)),
    "nullif": (2, 2, lambda value, other: typed.case([(typed.compare("=", value, other), NULL)], value)),
    "concat": (1, None, _concat),
    "concat_ws": (2, None, _concat_ws),
    "regexp_like": (2, 2, lambda *args: typed.call("~", *args)),
    "to_date": (2, 2, lambda *args: typed.convert(typed.call("to_timestamp", *args), Type.DATE)),
    "date_part": (2, 2, _date_part),
}
