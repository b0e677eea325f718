"""Builds terms with checked types. Constants are worked out at once, so that scans can use them as bounds."""

from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from query.errors import SqlError
from query.execution.expressions import expression
from query.functions.catalog import BY_SIGNATURE, OVERLOADS
from query.functions.function import Function
from query.terms import NULL, NUMBERS, TIMES, Term, Type, literal
from query.times import parse_interval, parse_time

_WIDER = {
    Type.INT: (Type.HUGE, Type.FLOAT),
    Type.HUGE: (Type.FLOAT,),
    Type.DATE: (Type.TIME, Type.INSTANT),
    Type.INSTANT: (Type.TIME,),
    Type.TIME: (Type.INSTANT,),
}


def call(name: str, *args: Term) -> Term:
    """The overload that needs the least conversion."""
    costs = [
        (cost, function)
        for function in OVERLOADS[name]
        if len(function.params) == len(args) and (cost := sum(map(_cost, args, function.params))) < _IMPOSSIBLE
    ]
    if not costs:
        types = [arg.type for arg in args]
        if name[0].isalpha():
            raise SqlError(f"there is no function {name}({', '.join(types)})")
        raise SqlError(f"the operator {name} does not apply to {' and '.join(types)}")
    failures = []
    for _, function in sorted(costs, key=lambda pair: pair[0]):
        try:
            converted = tuple(map(convert, args, function.params))
        except SqlError as error:  # A quoted constant is not of this type. It may be of the next.
            failures.append(error)
        else:
            return _apply(function, converted)
    raise failures[0]


_IMPOSSIBLE = 1000


def _cost(arg: Term, wanted: Type) -> int:
    if arg.type == wanted:
        return 0
    if wanted in _WIDER.get(arg.type, ()):
        return 1 + _WIDER[arg.type].index(wanted)
    return 10 if arg.type == Type.NULL or _is_quoted(arg) else _IMPOSSIBLE


def _is_quoted(term: Term) -> bool:
    """As in PostgreSQL, a quoted constant takes the type that its place needs."""
    return term.is_literal and term.type == Type.TEXT


def _apply(function: Function, args: tuple[Term, ...]) -> Term:
    for number, arg in enumerate(args):
        if number in function.constants and not arg.is_literal:
            raise SqlError(f"argument {number + 1} of {function.name.lstrip(':')} must be a constant")
        if arg.is_literal and arg.value is None and function.name != "is not distinct from":
            return literal(None, function.result)
    whole = function.whole == "always" or (function.whole == "kept" and all(map(_is_whole, args)))
    term = Term(function.name, function.result, args, whole=whole and function.result == Type.FLOAT)
    if function.constants:
        # Checks the constants now, while an error can be given its position.
        function.build(*(arg.value if n in function.constants else pl.col("any") for n, arg in enumerate(args)))
    return folded(term)


def _is_whole(term: Term) -> bool:
    return term.whole or term.type != Type.FLOAT or (term.is_literal and term.value is None)


def folded(term: Term) -> Term:
    if all(arg.is_literal for arg in term.args):
        with suppress(SqlError):  # `1 / 0` fails when it is evaluated, if it ever is.
            return Term("literal", term.type, value=_evaluate(term), whole=term.whole)
    return term


def _evaluate(term: Term) -> object:
    value = pl.select(expression(term).to_physical()).item()
    if isinstance(value, float) and value - value != 0:
        raise SqlError("the value is out of range")
    return value


def convert(term: Term, wanted: Type) -> Term:
    """As an explicit cast does."""
    if term.type == wanted:
        return term
    if term.type == Type.NULL or (term.is_literal and term.value is None):
        return literal(None, wanted)
    if term.is_literal and term.type == Type.INT and wanted == Type.FLOAT:
        return literal(float(term.value), wanted)
    if term.is_literal and wanted in (Type.TIME, Type.INSTANT) and term.type in (Type.TEXT, *TIMES):
        return literal(parse_time(term.value) if term.type == Type.TEXT else term.value, wanted)
    if _is_quoted(term) and wanted in (Type.INTERVAL, Type.CALENDAR):
        if (span := interval(*parse_interval(term.value))).type == wanted:
            return span
        raise SqlError(f"{term.value!r} cannot be used here: months and years have no fixed length")
    function = BY_SIGNATURE.get((f"::{wanted}", (term.type,)))
    if function is None:
        raise SqlError(f"cannot convert {term.type} to {wanted}")
    if _is_quoted(term):
        return literal(_evaluate(Term(function.name, wanted, (term,))), wanted)
    return _apply(function, (term,))


def interval(months: int, micros: int) -> Term:
    return literal((months, micros), Type.CALENDAR) if months else literal(micros, Type.INTERVAL)


def expect(term: Term, wanted: Type, place: str) -> Term:
    """Convert only as PostgreSQL would without a cast."""
    if _cost(term, wanted) == _IMPOSSIBLE:
        raise SqlError(f"{place} needs {wanted}, not {term.type}")
    return convert(term, wanted)


def unify(terms: Sequence[Term], place: str) -> list[Term]:
    """Give the terms one type."""
    types = {term.type for term in terms if term.type != Type.NULL and not _is_quoted(term)}
    if not types:
        return [convert(term, Type.TEXT) for term in terms] if any(map(_is_quoted, terms)) else list(terms)
    widest = next((max(types, key=family.index) for family in (NUMBERS, TIMES) if types <= set(family)), None)
    if widest is None and len(types) > 1:
        raise SqlError(f"{place} cannot mix {' and '.join(sorted(types))}; add a cast")
    return [convert(term, widest or next(iter(types))) for term in terms]


def compare(name: str, left: Term, right: Term) -> Term:
    left, right = unify([left, right], f"the operator {name}")
    return call(name, left, right)


def choice(op: str, args: Sequence[Term]) -> Term:
    """coalesce, greatest or least."""
    args = unify(args, op)
    return NULL if args[0].type == Type.NULL else folded(_one_of(op, args, args))


def case(branches: Sequence[tuple[Term, Term]], otherwise: Term = NULL) -> Term:
    results = unify([*(result for _, result in branches), otherwise], "CASE")
    if results[0].type == Type.NULL:
        return NULL
    conditions = [expect(condition, Type.BOOL, "WHEN") for condition, _ in branches]
    args = [part for pair in zip(conditions, results, strict=False) for part in pair]
    return folded(_one_of("case", [*args, results[-1]], results))


def _one_of(op: str, args: Sequence[Term], results: Sequence[Term]) -> Term:
    kind = results[0].type
    return Term(op, kind, tuple(args), whole=kind == Type.FLOAT and all(map(_is_whole, results)))


def logic(op: str, *args: Term) -> Term:
    """and, or, `is not true` or `is not false`."""
    return folded(Term(op, Type.BOOL, tuple(expect(arg, Type.BOOL, op.upper()) for arg in args)))


def is_null(term: Term) -> Term:
    return folded(Term("is null", Type.BOOL, (term,)))


def negate(term: Term) -> Term:
    return call("not", expect(term, Type.BOOL, "NOT"))


def among(term: Term, values: Sequence[object]) -> Term:
    """IN, for constants of the term's type. With a NULL among them, no answer is false."""
    present = tuple(value for value in values if value is not None)
    if not values:
        return literal(False, Type.BOOL)
    found = folded(Term("in", Type.BOOL, (term,), present))
    return found if len(present) == len(values) else logic("or", found, NULL)
