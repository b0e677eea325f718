"""Window functions."""

from typing import TYPE_CHECKING, Any

from msgspec import structs
from sqlglot import exp

from query.binder import aggregates, typed
from query.binder.scope import identifier
from query.errors import SqlError
from query.terms import NULL, NUMBERS, TIMES, Over, SortKey, Term, Type

if TYPE_CHECKING:
    from query.binder.expressions import Expressions

_RANKS = {
    **dict.fromkeys(("row_number", "rank", "dense_rank"), Type.INT),
    **dict.fromkeys(("percent_rank", "cume_dist"), Type.FLOAT),
}
NAMES = {*_RANKS, "ntile", "lag", "lead", "first_value", "last_value", "nth_value"}
_IN_ANY_FRAME = ("count", "total", "min", "max", "spread")


def over(call: Term, partition: list[Term], order: list[SortKey], frame: Over | None = None) -> Term:
    directions = tuple((key.descending, key.nulls_last) for key in order)
    spec = structs.replace(frame or Over(0, ()), partitions=len(partition), directions=directions)
    return Term("over", call.type, (call, *partition, *(key.term for key in order)), spec, call.whole)


def row_number(partition: list[Term], order: list[SortKey]) -> Term:
    return over(Term("row_number", Type.INT), partition, order)


def bind_window(binder: "Expressions", node: exp.Window) -> Term:
    parts = _with_named_parts(binder, node)
    partition = [binder.bind(term) for term in parts.get("partition_by") or []]
    order = [binder.sort_key(key) for key in parts["order"].expressions] if "order" in parts else []
    frame = _frame(binder, parts["spec"], order) if "spec" in parts else Over(0, (), end=0 if order else None)

    def windowed(part: Term) -> Term | None:
        if not aggregates.is_aggregate(part):
            return None
        whole_partition = frame.start is None and frame.end is None
        if not whole_partition and (part.op not in _IN_ANY_FRAME or part.value == aggregates.DISTINCT):
            raise SqlError("this aggregate works over a whole partition only: leave out ORDER BY and the frame")
        return over(part, partition, order, frame)

    call = node.this
    if isinstance(call, exp.Anonymous) and call.name.lower() in NAMES:
        term = over(_function(binder, call.name.lower(), call.expressions), partition, order, frame)
    elif isinstance(call, exp.Anonymous) and call.name.lower() not in aggregates.NAMES:
        raise SqlError(f"{call.name.lower()} is not a window function or an aggregate")
    else:
        term = aggregates.bind_aggregate(binder, call, nests=True).rewrite(windowed)
    inner = (part for each in term.walk() if each.op == "over" for arg in each.args for part in arg.walk())
    if any(part.op == "over" for part in inner):
        raise SqlError("a window function cannot hold another: use a subquery")
    return term


def _with_named_parts(binder: "Expressions", node: exp.Window) -> dict[str, Any]:
    """A window's own clauses, and those of the windows that it names."""
    named = {identifier(each.this): each for each in (binder.select and binder.select.args.get("windows")) or []}
    parts: dict[str, Any] = {}
    while True:
        parts = {key: node.args[key] for key in ("partition_by", "order", "spec") if node.args.get(key)} | parts
        if not (name := identifier(node.args.get("alias"))):
            return parts
        if name not in named:
            raise SqlError(f'there is no window "{name}"')
        node = named.pop(name)


def _function(binder: "Expressions", name: str, nodes: list[exp.Expr]) -> Term:
    def count(node: exp.Expr) -> int:
        number: int | None = binder.constant(node, Type.INT, f"the number in {name}").value
        if number is None or abs(number) >= 2**31 or (number < 1 and name not in ("lag", "lead")):
            raise SqlError(f"the number in {name} is out of range")
        return number

    if name in _RANKS and not nodes:
        return Term(name, _RANKS[name])
    if name == "ntile" and len(nodes) == 1:
        return Term(name, Type.INT, value=count(nodes[0]))
    if name in ("lag", "lead") and 1 <= len(nodes) <= 3:
        value, default = typed.unify([binder.bind(nodes[0]), binder.bind(nodes[2]) if nodes[2:] else NULL], name)
        steps = count(nodes[1]) if nodes[1:] else 1
        whole = value.whole and (default.whole or default.value is None)
        return Term("lead", value.type, (value, default), steps if name == "lead" else -steps, whole)
    if name.endswith("_value") and len(nodes) == 1 + (name == "nth_value"):
        value = binder.bind(nodes[0])
        op = "last_value" if name == "last_value" else "nth_value"
        return Term(op, value.type, (value,), count(nodes[1]) if nodes[1:] else 1, value.whole)
    raise SqlError(f"{name} does not take these arguments")


def _frame(binder: "Expressions", spec: exp.Expr, order: list[SortKey]) -> Over:
    kind = str(spec.args.get("kind")).lower()
    if kind not in ("rows", "range"):
        raise SqlError(f"a frame by {kind.upper()} is not supported")

    def edge(which: str, unbounded_side: str) -> float | None:
        bound, side = spec.args.get(which), str(spec.args.get(f"{which}_side")).lower()
        if bound is None or bound == "CURRENT ROW":
            return 0
        if side not in ("preceding", "following") or (bound == "UNBOUNDED" and side != unbounded_side):
            raise SqlError("syntax error in the window's frame")
        if bound == "UNBOUNDED":
            return None
        distance: float | None = binder.constant(bound, _distance_type(kind, order), "a frame's distance").value
        if distance is None or not 0 <= distance < 2**62:
            raise SqlError("a frame's distance cannot be negative, NULL or huge")
        return -distance if side == "preceding" else distance

    return Over(0, (), kind == "rows", edge("start", "preceding"), edge("end", "following"))


def _distance_type(kind: str, order: list[SortKey]) -> Type:
    if kind == "rows":
        return Type.INT
    if len(order) != 1 or order[0].term.type not in (*NUMBERS, *TIMES):
        raise SqlError("RANGE with a distance needs one ORDER BY key, a number or a time")
    return {Type.FLOAT: Type.FLOAT, **dict.fromkeys(TIMES, Type.INTERVAL)}.get(order[0].term.type, Type.INT)
