"""AnyLog's `increments` and `period`."""

from typing import TYPE_CHECKING

from sqlglot import exp

from query.binder import typed
from query.errors import SqlError
from query.planner.bounds import time_bounds
from query.plans import Filter, Limit, Project, Sort
from query.terms import SortKey, Term, Type, all_of, columns_in, literal
from query.times import MICROS, parse_interval, unit_named

if TYPE_CHECKING:
    from query.binder.expressions import Expressions

DEFAULT_POINTS = 1000


def is_increments(node: exp.Expr) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.lower() == "increments"


def bucketed_time(call: exp.Expr) -> exp.Expr:
    time: exp.Expr = call.expressions[2 if len(call.expressions) == 3 else 0]
    return time


def increments(binder: "Expressions", nodes: list[exp.Expr]) -> Term:
    """The start of the bucket."""
    if len(nodes) == 3:
        (unit, count), time = _width(binder, nodes), binder.bind(nodes[2])
    elif len(nodes) in (1, 2):
        time = binder.bind(nodes[0])
        unit, count = _width_for_points(binder, time, _count(binder, nodes[1]) if nodes[1:] else DEFAULT_POINTS)
    else:
        raise SqlError("increments takes (unit, count, column) or (column, points)")
    return typed.call("increments", literal(unit, Type.TEXT), literal(count, Type.INT), time)


def period(binder: "Expressions", nodes: list[exp.Expr]) -> Term:
    """True for the stretch of time that ends with the newest row at or before the given time.

    A fifth argument is a condition, both on that newest row and on the rows of the stretch.
    """
    if len(nodes) not in (4, 5) or binder.source is None:
        raise SqlError("period goes in WHERE, and takes (unit, count, time, column) and perhaps a condition")
    unit, count = _width(binder, nodes)
    end = binder.constant(nodes[2], Type.INSTANT, "the time of period")
    column = typed.expect(binder.plain(nodes[3], "period"), Type.INSTANT, "the column of period")
    only = [binder.condition(node, "period") for node in nodes[4:]]
    conditions = [typed.compare("<=", column, end), *only]
    if binder.scope.around.captured or columns_in(conditions) & binder.correlated.keys():
        raise SqlError("period cannot be combined with a correlated subquery")
    newest = Limit(Sort(Filter(binder.source, all_of(conditions)), [SortKey(column, descending=True)]), 1)
    found = binder.context.run(Project(newest, {binder.context.new_id("newest"): column})).to_series()
    if found.is_empty():
        return literal(False, Type.BOOL)
    last = literal(found.to_physical().item(), Type.INSTANT)
    first = typed.call("-", last, typed.interval(*parse_interval(f"{count} {unit}")))
    return typed.logic("and", typed.compare(">", column, first), typed.compare("<=", column, last), *only)


def _width(binder: "Expressions", nodes: list[exp.Expr]) -> tuple[str, int]:
    return unit_named(nodes[0].name), _count(binder, nodes[1])


def _count(binder: "Expressions", node: exp.Expr) -> int:
    count: int | None = binder.constant(node, Type.INT, "the count").value
    if count is None or count < 1:
        raise SqlError("the count must be 1 or more")
    return count


def _width_for_points(binder: "Expressions", time: Term, points: int) -> tuple[str, int]:
    """The narrowest whole number of seconds, minutes, hours or days that cuts the range into at most `points`."""
    start, end = time_bounds(binder.where).get(time.value, (None, None)) if time.is_column else (None, None)
    if start is None:
        raise SqlError("increments(column, points) needs a start time for that column in WHERE")
    width = max((binder.context.now if end is None else end) - start, 1) / points
    unit = next((unit for unit in ("day", "hour", "minute") if width >= MICROS[unit]), "second")
    return unit, int(-(-width // MICROS[unit]))
