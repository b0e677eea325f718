"""Expressions as terms."""

import math

from sqlglot import exp

from query.binder import calls, casts, rows, subqueries, typed, windows
from query.binder.aggregates import is_aggregate
from query.binder.scope import Scope
from query.binder.supported import describe, unsupported
from query.errors import SqlError
from query.parser import position
from query.plans import Apply, Plan
from query.terms import NULL, ONE, TRUE, SortKey, Term, Type, literal
from storage.clock import DAY

_OPERATORS: dict[type[exp.Expr], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.Pow: "power",
    exp.RegexpLike: "~",
    exp.RegexpILike: "~*",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
    exp.BitwiseXor: "#",
    exp.BitwiseLeftShift: "<<",
    exp.BitwiseRightShift: ">>",
}
_COMPARISONS: dict[type[exp.Expr], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "is not distinct from",
}


class Expressions:
    """Binds the expressions of one SELECT. `source` is the plan of its FROM clause."""

    def __init__(self, scope: Scope, source: Plan | None = None, select: exp.Expr | None = None) -> None:
        self.scope = scope
        self.context = scope.around.context
        self.source = source
        self.select = select
        self.where = TRUE
        self.correlated: dict[str, Apply] = {}  # By the id of the column that each subquery gives.

    def plain(self, node: exp.Expr, place: str) -> Term:
        """An expression with no aggregate or window function."""
        term = self.bind(node)
        if any(is_aggregate(part) or part.op == "over" for part in term.walk()):
            raise SqlError(f"aggregates and window functions are not allowed in {place}", position(node))
        return term

    def condition(self, node: exp.Expr, place: str) -> Term:
        term = self.plain(node, place)
        try:
            return typed.expect(term, Type.BOOL, place)
        except SqlError as error:
            raise SqlError(str(error), position(node)) from None

    def constant(self, node: exp.Expr, kind: Type, place: str) -> Term:
        if not (term := self.bind(node)).is_literal:
            raise SqlError(f"{place} must be a constant", position(node))
        return typed.expect(term, kind, place)

    def sort_key(self, node: exp.Expr, term: Term | None = None) -> SortKey:
        return SortKey(term or self.bind(node.this), bool(node.args.get("desc")), not node.args.get("nulls_first"))

    def bind(self, node: exp.Expr | None) -> Term:
        if node is None:
            raise SqlError("syntax error: an expression is missing")
        try:
            return self._bind(node)
        except SqlError as error:
            error.position = error.position or position(node)
            raise

    def _bind(self, node: exp.Expr) -> Term:
        if name := _OPERATORS.get(type(node)):
            return typed.call(name, self.bind(node.this), self.bind(node.expression))
        if name := _COMPARISONS.get(type(node)):
            return self._comparison(name, rows.bind_row(self, node.this), node.expression)
        match node:
            case exp.Column() if not isinstance(node.this, exp.Star):
                return self.scope.resolve(node)
            case exp.Literal():
                return literal(node.this, Type.TEXT) if node.is_string else _number(node.this)
            case exp.ByteString():  # E'a\tb'
                return literal(node.this, Type.TEXT)
            case exp.Boolean():
                return literal(node.this, Type.BOOL)
            case exp.Null():
                return NULL
            case exp.Paren():
                return self.bind(node.this)
            case exp.Pos():
                return typed.call("*", ONE, self.bind(node.this))
            case exp.Neg():
                return self._minus(node.this)
            case exp.DPipe():
                return typed.call("||", *(typed.convert(self.bind(x), Type.TEXT) for x in (node.this, node.expression)))
            case exp.Case():
                return self._case(node)
            case exp.Cast():
                return casts.bind_cast(self, node)
            case exp.Subquery():
                return subqueries.scalar(self, node)
            case exp.Window():
                return windows.bind_window(self, node)
            case exp.CurrentTimestamp():
                return literal(self.context.now, Type.INSTANT)
            case exp.Localtimestamp():
                return literal(self.context.now, Type.TIME)
            case exp.CurrentDate():
                return literal(self.context.now // DAY * DAY, Type.DATE)
        if (term := self._predicate(node) or calls.bind_call(self, node)) is None:
            raise unsupported(f"{describe(node)} in this place", node)
        return typed.negate(term) if node.args.get("negate") else term

    def _comparison(self, name: str, left: rows.Row, right: exp.Expr) -> Term:
        if array := rows.quantified_array(right):
            return typed.logic(array[0], *(rows.compare(name, left, [self.bind(each)]) for each in array[1]))
        if isinstance(right, exp.Any | exp.All):
            return subqueries.quantified(self, name, left, right)
        return rows.compare(name, left, rows.bind_row(self, right))

    def _predicate(self, node: exp.Expr) -> Term | None:
        match node:
            case exp.And() | exp.Or():
                return typed.logic(node.key, *map(self.bind, node.flatten(unnest=False)))
            case exp.Not():
                return typed.negate(self.bind(node.this))
            case exp.NullSafeNEQ():
                same = self._comparison("is not distinct from", rows.bind_row(self, node.this), node.expression)
                return typed.negate(same)
            case exp.Is(expression=exp.Null()):
                return typed.is_null(self.bind(node.this))
            case exp.Is(expression=exp.Boolean(this=truth)):
                return typed.negate(typed.logic("is not true" if truth else "is not false", self.bind(node.this)))
            case exp.Between():
                value, low, high = (self.bind(node.args.get(part)) for part in ("this", "low", "high"))
                return typed.logic("and", typed.compare(">=", value, low), typed.compare("<=", value, high))
            case exp.In():
                return self._in(node)
            case exp.Exists():
                return subqueries.exists(self, node.this)
            case exp.Like() | exp.ILike():
                return self._like(node, literal("\\", Type.TEXT))
            case exp.Escape(this=exp.Like() | exp.ILike() as like):
                term = self._like(like, self.bind(node.expression))
                return typed.negate(term) if like.args.get("negate") else term
        return None

    def _like(self, node: exp.Expr, escape: Term) -> Term:
        value = self.bind(node.this)
        if array := rows.quantified_array(node.expression):
            if node.args.get("negate"):  # The caller negates the whole: NOT LIKE ALL is NOT (LIKE ANY).
                array = ("or" if array[0] == "and" else "and", array[1])
            return typed.logic(array[0], *(typed.call(node.key, value, self.bind(each), escape) for each in array[1]))
        return typed.call(node.key, value, self.bind(node.expression), escape)

    def _in(self, node: exp.In) -> Term:
        row = rows.bind_row(self, node.this)
        if query := node.args.get("query"):
            return subqueries.compare_any(self, "=", row, query)
        if not node.expressions:
            raise SqlError("syntax error: IN needs a list or a subquery")
        return rows.among(row, [rows.bind_row(self, option) for option in node.expressions])

    def _minus(self, node: exp.Expr) -> Term:
        if isinstance(node, exp.Literal) and not node.is_string:
            return _number(f"-{node.this}")
        term = self.bind(node)
        return typed.interval(-term.value[0], -term.value[1]) if term.type == Type.CALENDAR else typed.call("-", term)

    def _case(self, node: exp.Case) -> Term:
        subject = self.bind(node.this) if node.this else None
        branches = []
        for branch in node.args["ifs"]:
            when = self.bind(branch.this)
            branches.append((typed.compare("=", subject, when) if subject else when, self.bind(branch.args["true"])))
        return typed.case(branches, self.bind(node.args["default"]) if node.args.get("default") else NULL)


def _number(text: str) -> Term:
    try:
        if text.lstrip("-").isdigit() and len(text) < 39:
            return literal(number := int(text), Type.INT if -(2**63) <= number < 2**63 else Type.HUGE)
        if math.isfinite(value := float(text)):
            return literal(value, Type.FLOAT)
    except ValueError:
        raise SqlError(f'syntax error: "{text[:40]}" is not a number') from None
    raise SqlError(f"{text[:40]} is out of range")
