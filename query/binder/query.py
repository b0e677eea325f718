"""A whole query: WITH, set operations and parentheses around SELECTs."""

from dataclasses import replace

from sqlglot import exp

from query.binder import typed
from query.binder.scope import Field, Relation, Surroundings, identifier
from query.binder.select import Select
from query.binder.sources import bind_values
from query.binder.supported import describe, unsupported
from query.errors import SqlError, at
from query.parser import position
from query.plans import Aggregate, Combine, Plan, Project
from query.terms import Term, Type


def bind_query(node: exp.Expr, around: Surroundings) -> Relation:
    with at(lambda: position(node)):
        for cte in node.args["with_"].expressions if node.args.get("with_") else ():
            name = identifier(cte.args["alias"].this) if cte.args.get("alias") else ""
            around = replace(around, ctes=around.ctes | {name: (cte, around)})
        if isinstance(node, exp.Select):
            return Select(node, around).bind()
        if isinstance(node, exp.SetOperation):
            rows = _combine(node, bind_query(node.this, around), bind_query(node.expression, around), around)
        elif isinstance(node, exp.Subquery):
            rows = bind_query(node.this, around)
        elif isinstance(node, exp.Values):
            rows = bind_values(node, around)
        else:
            raise unsupported(f"{describe(node)} in place of a query", node)
        has_tail = any(node.args.get(clause) for clause in ("order", "limit", "offset"))
        return Select(node, around, rows).bind() if has_tail else rows


def _combine(node: exp.SetOperation, left: Relation, right: Relation, around: Surroundings) -> Relation:
    word = node.key.upper()
    if len(left.fields) != len(right.fields):
        raise SqlError(f"both sides of {word} need the same number of columns", position(node.expression))
    fields, ours, theirs = [], {}, {}
    for first, second in zip(left.fields, right.fields, strict=True):
        column = around.context.new_id(first.name)
        ours[column], theirs[column] = typed.unify([first.term, second.term], word)
        whole = all(term.whole or term.type == Type.NULL for term in (ours[column], theirs[column]))
        fields.append(Field(first.name, Term("column", ours[column].type, value=column, whole=whole)))

    def once(plan: Plan) -> Plan:
        return Aggregate(plan, {each.term.value: each.term for each in fields}, {})

    first_side, second_side = Project(left.plan, ours), Project(right.plan, theirs)
    if not node.args.get("distinct"):
        return Relation(Combine(first_side, second_side, node.key), fields)
    combined = Combine(once(first_side), once(second_side), node.key)
    return Relation(once(combined) if node.key == "union" else combined, fields)
