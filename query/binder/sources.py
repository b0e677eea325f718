"""The FROM clause: tables, subqueries, VALUES and joins."""

from dataclasses import replace
from functools import partial

from sqlglot import exp

from query.binder import typed
from query.binder.expressions import Expressions
from query.binder.scope import Field, Relation, Scope, Surroundings, identifier
from query.binder.supported import check_supported, describe, unsupported
from query.binder.tables import locate
from query.errors import SqlError, at
from query.parser import parse, position
from query.plans import Filter, Join, Plan, Values, union_all
from query.terms import ONE, TRUE, Term, Type, all_of, columns_in
from storage.errors import LimitError

MOST_SERIES_ROWS = 10_000_000


def bind_from(select: exp.Expr, around: Surroundings) -> Relation:
    if not (clause := select.args.get("from_")):
        if select.args.get("joins"):
            raise SqlError("syntax error: JOIN needs a FROM", position(select.args["joins"][0]))
        return Relation(Values([{around.context.new_id("row"): TRUE}]), [])
    return _joined(_item(clause.this, around), select.args.get("joins") or [], around)


def _joined(relation: Relation, joins: list[exp.Join], around: Surroundings) -> Relation:
    """JOIN binds tighter than a comma."""
    groups = [relation]
    for join in joins:
        right = _item(join.this, around)
        with at(partial(position, join)):
            taken = {each.table for group in groups for each in group.fields} - {""}
            if twice := taken & {each.table for each in right.fields}:
                raise SqlError(f'the table "{min(twice)}" is named twice: give it another name with AS')
            if any(join.args.get(part) for part in ("on", "using", "side", "kind", "method")):
                groups[-1] = _join(groups[-1], right, join, around)
            else:
                groups.append(right)
    plan = groups[0].plan
    for group in groups[1:]:
        plan = Join(plan, group.plan)
    return Relation(plan, [each for group in groups for each in group.fields])


def _item(node: exp.Expr, around: Surroundings) -> Relation:
    name = ""
    with at(lambda: position(node)):
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            name = identifier(node.this)
            if name in around.ctes and not node.args.get("db"):
                cte, its_surroundings = around.ctes[name]
                relation = _aliased(around.context.bind_query(cte.this, its_surroundings), cte, name)
            else:
                relation = _table(node, around)
        elif isinstance(node.this, exp.Anonymous) and node.this.name.lower() == "generate_series":
            name = identifier(node.args["alias"].this) if node.args.get("alias") else "generate_series"
            relation = _series(node.this.expressions, name, around)
        elif isinstance(node, exp.Table):
            raise unsupported("anything but a table or a subquery in FROM", node)
        elif isinstance(node, exp.Values):
            relation = bind_values(node, around)
        elif isinstance(node, exp.Subquery) and isinstance(node.this, exp.Table | exp.Values):
            relation = _item(node.this, around)
        elif isinstance(node, exp.Subquery):
            relation = around.context.bind_query(node, around)
        else:
            raise unsupported(f"{describe(node)} in FROM", node)
        return _joined(_aliased(relation, node, name), node.args.get("joins") or [], around)


def _aliased(relation: Relation, node: exp.Expr, name: str) -> Relation:
    alias = node.args.get("alias")
    name = (identifier(alias.this) if alias else "") or name
    columns = [identifier(column) for column in alias.columns] if alias else []
    if len(columns) > len(relation.fields):
        raise SqlError(f'"{name}" names {len(columns)} columns, but has {len(relation.fields)}')
    columns += [each.name for each in relation.fields[len(columns) :]]
    fields = [
        replace(each, name=column, table=name or each.table)
        for each, column in zip(relation.fields, columns, strict=True)
    ]
    return Relation(relation.plan, fields)


def _table(node: exp.Table, around: Surroundings) -> Relation:
    located = locate(node, around.context)
    plans: list[Plan] = [
        Filter(scan, _policy_condition(where, own, around)) if where else scan for scan, where, own in located.scans
    ]
    return Relation(union_all(plans), located.fields)


def _policy_condition(where: str, fields: list[Field], around: Surroundings) -> Term:
    """The `where` of a hand-written namespace policy."""
    try:
        tree, _ = parse(f"select 1 where ({where}\n)")
        check_supported(tree)
        if not isinstance(tree, exp.Select) or len(list(tree.find_all(exp.Select))) > 1:
            raise SqlError("it must be a plain condition")
        return Expressions(Scope(fields, Surroundings(around.context))).condition(tree.args["where"].this, "WHERE")
    except SqlError as error:
        raise SqlError(f"the namespace policy with the condition {where!r} is wrong: {error}") from None


def _series(nodes: list[exp.Expr], name: str, around: Surroundings) -> Relation:
    """Whole numbers or times at even steps, both ends included."""
    usage = "generate_series takes constants: (first, last) or (first, last, step), of whole numbers or of times"
    terms = [Expressions(Scope([], around)).bind(node) for node in nodes]
    if len(terms) not in (2, 3) or not all(term.is_literal for term in terms):
        raise SqlError(usage)
    step = terms[2] if terms[2:] else ONE
    if is_timed := step.type in (Type.TEXT, Type.INTERVAL):
        kind = Type.TIME if terms[0].type == Type.TIME else Type.INSTANT
    else:
        kind = Type.INT
    first, last, stride = (
        (typed.convert(term, wanted) if term.whole else typed.expect(term, wanted, "generate_series")).value
        for term, wanted in ((terms[0], kind), (terms[1], kind), (step, Type.INTERVAL if is_timed else kind))
    )
    if not stride:
        raise SqlError("the step of generate_series cannot be zero or NULL")
    steps = 0 if first is None or last is None else max((last - first) // stride + 1, 0)
    if steps > MOST_SERIES_ROWS:
        raise LimitError(f"generate_series gives at most {MOST_SERIES_ROWS:,} rows")
    first, column = first or 0, around.context.new_id(name)
    if abs(first + steps * stride) >= 2**63:
        raise SqlError("bigint out of range")
    series = Term("series", kind, value=(first, first + steps * stride, stride))
    return Relation(Values([{column: series}]), [Field(name, series.stored_as(column))])


def bind_values(node: exp.Values, around: Surroundings) -> Relation:
    expressions = Expressions(Scope([], around))
    rows = [[expressions.plain(item, "VALUES") for item in row.expressions] for row in node.expressions]
    if len({len(row) for row in rows}) != 1 or not rows[0] or columns_in(term for row in rows for term in row):
        raise SqlError("VALUES needs rows of constants, all of one length", position(node))
    columns = [typed.unify(column, "VALUES") for column in zip(*rows, strict=True)]
    fields = []
    for number, column in enumerate(columns, 1):
        whole = all(term.whole or term.value is None for term in column)
        term = Term("column", column[0].type, value=around.context.new_id(f"column{number}"), whole=whole)
        fields.append(Field(f"column{number}", term))
    ids = [each.term.value for each in fields]
    return Relation(Values([dict(zip(ids, row, strict=True)) for row in zip(*columns, strict=True)]), fields)


def _join(left: Relation, right: Relation, node: exp.Join, around: Surroundings) -> Relation:
    kind, how = node.side.lower() or "inner", (node.kind or "INNER", node.method)
    if how[0] not in ("INNER", "OUTER", "CROSS") or how[1] not in ("", "NATURAL"):
        raise unsupported(f"{' '.join(how).strip()} JOIN", node)
    ways = [bool(node.args.get("on")), bool(node.args.get("using")), bool(node.method), node.kind == "CROSS"]
    if sum(ways) != 1:
        raise SqlError("syntax error: a join takes one of ON, USING, NATURAL and CROSS")
    fields = [*left.fields, *right.fields]
    if on := node.args.get("on"):
        expressions = Expressions(Scope(fields, around))
        condition = expressions.condition(on, "ON")
        if expressions.correlated:
            raise unsupported("a correlated subquery in ON", on)
        return Relation(Join(left.plan, right.plan, kind, condition), fields)

    sides = Scope(left.fields, around), Scope(right.fields, around)
    shared = [identifier(name.this if isinstance(name, exp.Column) else name) for name in node.args.get("using") or []]
    if node.method:
        shared = [each.name for each in left.fields if not each.hidden and sides[1].find(each.name)]
    conditions, merged = [], {}
    for name in shared:
        ours, theirs = (side.find(name) for side in sides)
        if ours is None or theirs is None:
            raise SqlError(f'USING needs a column "{name}" on both sides', unknown="column")
        conditions.append(typed.compare("=", ours.term, theirs.term))
        both = typed.choice("coalesce", [ours.term, theirs.term])
        merged[name] = {"right": theirs.term, "full": both}.get(kind, ours.term)
    plan = Join(left.plan, right.plan, kind, all_of(conditions))
    hidden = [replace(each, hidden=True) if each.name in merged else each for each in fields]
    return Relation(plan, [*(Field(name, term) for name, term in merged.items()), *hidden])
