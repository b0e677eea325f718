"""Aggregates, each written with a few primitive ones that operators can work out in part: avg is total / count."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from sqlglot import exp

from query.binder import rows, typed
from query.errors import SqlError
from query.execution.aggregates import MERGEABLE
from query.terms import NULL, ONE, ZERO, SortKey, Term, Type, columns_in, literal
from storage.clock import SECOND
from storage.types import ROW_TIME

if TYPE_CHECKING:
    from query.binder.expressions import Expressions

# `total` of nothing is 0. `spread` is the sum of squared distances from the mean, and `cospread` that of the products
# of two values' distances. `value` is DISTINCT or a setting.
PRIMITIVES = {*MERGEABLE, "quantile", "nth_share", "mode", "joined"}
DISTINCT = "distinct"

_BY_TIME = {"first": "min_by", "last": "max_by", "min_by": "min_by", "max_by": "max_by"}
_BY_TIME |= {"arg_min": "min_by", "arg_max": "max_by"}
_PERCENTILES = {
    **dict.fromkeys(("median", "percentile_cont", "quantile_cont", "percentile"), "quantile"),
    **dict.fromkeys(("percentile_disc", "quantile_disc"), "nth_share"),
}


def is_aggregate(term: Term) -> bool:
    return term.op in PRIMITIVES


class _Over:
    """The aggregates of one value."""

    def __init__(self, value: Term, distinct: bool) -> None:
        self.value = value
        self.setting = DISTINCT if distinct else None

    def count(self) -> Term:
        return Term("count", Type.INT, (self.value,), self.setting)

    def extreme(self, op: str) -> Term:
        return Term(op, self.value.type, (self.value,), whole=self.value.whole)

    def truth(self, op: str) -> Term:
        return Term(op, Type.BOOL, (typed.expect(self.value, Type.BOOL, "this aggregate"),))

    def sum(self) -> Term:
        return self._given(1, self._total())

    def avg(self) -> Term:
        return self._given(1, typed.call("/", self._total(), self.count()))

    def range(self) -> Term:
        return typed.call("-", self.extreme("max"), self.extreme("min")) if self.value.type != Type.NULL else self.sum()

    def variance(self, lost: int) -> Term:
        return self.per_row(self.spread(), lost)

    def spread(self) -> Term:
        return Term("spread", Type.FLOAT, (self._number(),), self.setting)

    def per_row(self, spread: Term, lost: int) -> Term:
        freedom = typed.call("-", typed.convert(self.count(), Type.FLOAT), literal(lost, Type.INT))
        return self._given(lost + 1, typed.call("/", spread, freedom))

    def _number(self) -> Term:
        return typed.expect(self.value, Type.FLOAT, "this aggregate")

    def _total(self) -> Term:
        if self.value.type in (Type.INT, Type.HUGE):
            exact = typed.call("to be summed", self.value) if self.value.type == Type.HUGE else self.value
            return Term("total", Type.HUGE, (exact,), self.setting)
        value = self.value if self.value.type == Type.INTERVAL else self._number()
        return Term("total", value.type, (value,), self.setting, value.whole)

    def _given(self, least: int, result: Term) -> Term:
        return typed.case([(typed.compare(">=", self.count(), literal(least, Type.INT)), result)])


class _Pair:
    """The aggregates of two values, over the rows that have both."""

    def __init__(self, *values: Term) -> None:
        y, x = (typed.expect(value, Type.FLOAT, "this aggregate") for value in values)
        self.y = _Over(typed.case([(typed.is_null(x), NULL)], y), False)
        self.x = _Over(typed.case([(typed.is_null(y), NULL)], x), False)
        self.cospread = Term("cospread", Type.FLOAT, (self.y.value, self.x.value))

    def slope(self) -> Term:
        return typed.case([(_varies(self.x), typed.call("/", self.cospread, self.x.spread()))])

    def intercept(self) -> Term:
        return typed.call("-", self.y.avg(), typed.call("*", self.slope(), self.x.avg()))

    def correlation(self) -> Term:
        scale = typed.call("sqrt", typed.call("*", self.x.spread(), self.y.spread()))
        return typed.case(
            [(typed.logic("and", _varies(self.x), _varies(self.y)), typed.call("/", self.cospread, scale))]
        )

    def fit(self) -> Term:
        squared = typed.call("power", self.correlation(), literal(2, Type.INT))
        return typed.case([(_varies(self.x), typed.choice("coalesce", [squared, ONE]))])


def _varies(over: _Over) -> Term:
    return typed.compare("<", over.extreme("min"), over.extreme("max"))


_PAIRED: dict[str, Callable[[_Pair], Term]] = {
    "corr": _Pair.correlation,
    "covar_pop": lambda pair: pair.x.per_row(pair.cospread, 0),
    "covar_samp": lambda pair: pair.x.per_row(pair.cospread, 1),
    "regr_count": lambda pair: pair.x.count(),
    "regr_slope": _Pair.slope,
    "regr_intercept": _Pair.intercept,
    "regr_r2": _Pair.fit,
}
_SIMPLE: dict[str, Callable[[_Over], Term]] = {
    "count": _Over.count,
    "sum": _Over.sum,
    "avg": _Over.avg,
    "range": _Over.range,
    "min": lambda over: over.extreme("min"),
    "max": lambda over: over.extreme("max"),
    "bool_and": lambda over: over.truth("min"),
    "every": lambda over: over.truth("min"),
    "bool_or": lambda over: over.truth("max"),
    "variance": lambda over: over.variance(1),
    "var_samp": lambda over: over.variance(1),
    "var_pop": lambda over: over.variance(0),
    "stddev": lambda over: typed.call("sqrt", over.variance(1)),
    "stddev_samp": lambda over: typed.call("sqrt", over.variance(1)),
    "stddev_pop": lambda over: typed.call("sqrt", over.variance(0)),
}
NAMES = {*_SIMPLE, *_PAIRED, *_BY_TIME, *_PERCENTILES, "mode", "string_agg"}


def bind_aggregate(binder: "Expressions", node: exp.Expr, nests: bool = False) -> Term:
    """`nests` is for window functions, whose arguments may hold aggregates."""

    def bind(arg: exp.Expr) -> Term:
        return binder.bind(arg) if nests else binder.plain(arg, "an aggregate")

    only, within = None, None
    if isinstance(node, exp.Filter):
        only, node = typed.expect(bind(node.expression.this), Type.BOOL, "FILTER"), node.this
    if isinstance(node, exp.WithinGroup):
        within, node = node.expression, node.this
    name = node.name.lower()
    if not isinstance(node, exp.Anonymous) or name not in NAMES:
        raise SqlError("FILTER and WITHIN GROUP go with an aggregate")
    nodes, order, distinct = _arguments(node)
    keys = [binder.sort_key(key, bind(key.this)) for key in (within.expressions if within else order)]
    is_star = name == "count" and len(nodes) == 1 and isinstance(nodes[0], exp.Star) and not distinct
    if name == "count" and distinct and len(nodes) == 1 and len(members := rows.members(nodes[0])) > 1:
        args = [_row_key([bind(member) for member in members])]
    else:
        args = [ONE] if is_star else [bind(arg) for arg in nodes]
    if within:
        if len(keys) != 1 or name not in ("percentile_cont", "percentile_disc", "mode"):
            raise SqlError("WITHIN GROUP goes with percentile_cont, percentile_disc and mode, and takes one key")
        args.insert(0, keys[0].term)
    if not args:
        raise SqlError(f"{name} needs an argument")
    if (used := columns_in(args)) and used <= binder.scope.around.captured.keys():
        raise SqlError("an aggregate of the outer query's columns alone is not supported in a subquery")
    if only is not None:
        args[0] = typed.case([(only, args[0])])

    if name in _SIMPLE and len(args) == 1:
        return _SIMPLE[name](_Over(args[0], distinct))
    if name == "string_agg" and len(args) == 2:
        return _joined(args[0], args[1], keys, distinct)
    descending = bool(keys) and keys[0].descending
    if not distinct:
        if name in _PAIRED and len(args) == 2:
            return _PAIRED[name](_Pair(*args))
        if name in _BY_TIME and len(args) + len(keys) <= 2:
            return _by_time(binder, name, args[0], [*args[1:], *(key.term for key in keys)], descending)
        if name in _PERCENTILES and len(args) == 1 + (name != "median"):
            return _percentile(
                _PERCENTILES[name], args[0], args[1] if args[1:] else literal(0.5, Type.FLOAT), descending
            )
        if name == "mode" and len(args) == 1:
            return Term("mode", args[0].type, (args[0],), descending, args[0].whole)
    raise SqlError(f"{name} does not take these arguments")


def _row_key(row: list[Term]) -> Term:
    """Text that is equal for equal rows alone: each value follows its length."""
    key = literal("", Type.TEXT)
    for text in (typed.convert(value, Type.TEXT) for value in row):
        length = typed.call("||", typed.convert(typed.call("length", text), Type.TEXT), literal(":", Type.TEXT))
        key = typed.call("||", key, typed.choice("coalesce", [typed.call("||", length, text), literal("-", Type.TEXT)]))
    return key


def _arguments(call: exp.Anonymous) -> tuple[list[exp.Expr], list[exp.Expr], bool]:
    """The arguments, the keys of an ORDER BY after them, and whether DISTINCT leads them."""
    nodes, order = list(call.expressions), []
    if nodes and isinstance(nodes[-1], exp.Order):
        nodes[-1], order = nodes[-1].this, nodes[-1].expressions
    if distinct := bool(nodes) and isinstance(nodes[0], exp.Distinct):
        nodes[:1] = nodes[0].expressions
    return nodes, order, distinct


def _by_time(binder: "Expressions", name: str, value: Term, given: list[Term], descending: bool) -> Term:
    """The value of the first or last row that has one. Of rows with equal times, the later arrival is later."""
    if given:
        key = given[0]
    elif name in ("first", "last") and (time := binder.scope.find(ROW_TIME)):
        key = time.term
    else:
        raise SqlError(f"{name} needs something to order by, as in {name}(value, timestamp)")
    table = next((each.table for each in binder.scope.fields if each.term == key), None)
    row_id = binder.scope.find("row_id", table) if table and key.type == Type.INSTANT else None
    if row_id and row_id.term.type == Type.INT:
        key = typed.call("time, row_id", key, row_id.term)
    op = {"min_by": "max_by", "max_by": "min_by"}[_BY_TIME[name]] if descending else _BY_TIME[name]
    return Term(op, value.type, (value, typed.case([(typed.is_null(value), NULL)], key)), whole=value.whole)


def _percentile(op: str, value: Term, fraction: Term, descending: bool) -> Term:
    fraction = typed.expect(fraction, Type.FLOAT, "a percentile")
    if not fraction.is_literal or fraction.value is None or not 0 <= fraction.value <= 1:
        raise SqlError("a percentile is a constant from 0 to 1")
    if op == "nth_share":
        return Term(op, value.type, (value,), (fraction.value, descending), value.whole)
    if value.type == Type.INTERVAL:
        seconds = _percentile(op, typed.call("date_part", literal("epoch", Type.TEXT), value), fraction, descending)
        return typed.call("*", typed.interval(0, SECOND), seconds)
    value = typed.expect(value, Type.FLOAT, "a percentile")
    return Term(op, Type.FLOAT, (value,), 1 - fraction.value if descending else fraction.value)


def _joined(value: Term, separator: Term, keys: list[SortKey], distinct: bool) -> Term:
    if not separator.is_literal or separator.type != Type.TEXT:
        raise SqlError("the separator of string_agg must be constant text")
    value = typed.expect(value, Type.TEXT, "string_agg")
    keys = keys or [SortKey(value)]  # Rows have no order of their own across nodes.
    setting = (separator.value, distinct, tuple((key.descending, key.nulls_last) for key in keys))
    joined = Term("joined", Type.TEXT, (value, *(key.term for key in keys)), setting)
    return typed.case([(typed.compare(">", _Over(value, False).count(), ZERO), joined)])
