"""One SELECT, clause by clause, in the order in which SQL gives them meaning."""

from dataclasses import dataclass, field, replace

from msgspec import structs
from sqlglot import exp

from query.binder import typed
from query.binder.aggregates import is_aggregate
from query.binder.buckets import bucketed_time, is_increments
from query.binder.casts import is_format
from query.binder.expressions import Expressions
from query.binder.groupings import for_each_set, grouping_sets
from query.binder.scope import Field, Relation, Scope, Surroundings, identifier
from query.binder.sources import bind_from
from query.binder.windows import row_number
from query.errors import SqlError, nearest
from query.parser import position
from query.plans import Aggregate, Filter, Limit, Plan, Project, Sort, Window, outputs
from query.terms import ONE, TRUE, SortKey, Term, Type, columns_in, name_of


@dataclass(frozen=True)
class _Output:
    name: str
    term: Term
    unformatted: Term  # What ORDER BY means by this name.
    origin: str = field(default="", compare=False)


class Select:
    """`node` has the clauses. It is a SELECT, or a set operation or parentheses whose rows are `source`."""

    def __init__(self, node: exp.Expr, around: Surroundings, source: Relation | None = None) -> None:
        self.node = node
        self.around = around
        self.context = around.context
        source = source or bind_from(node, around)
        self.plan = source.plan
        self.scope = Scope(source.fields, around)
        self.binder = Expressions(self.scope, source.plan, node)
        self.outputs: list[_Output] = []
        self.positions: list[_Output] = []  # The select list as written, so with an `increments` that has no name.
        self.buckets: dict[Term, Term] = {}  # By the time that each cuts up.
        self.groupings: list[list[Term]] = [[]]
        self.implied_keys: list[Term] = []  # From `increments` and `extend`.

    def bind(self) -> Relation:
        args = self.node.args
        if where := args.get("where"):
            self.binder.where = self.binder.condition(where.this, "WHERE")
            self.plan = Filter(self._with_subqueries([self.binder.where]), self.binder.where)
        self._bind_outputs()
        self.groupings = grouping_sets(_list(args.get("group")), self._group_key)
        keys = self.groupings[0]
        having = TRUE
        if args.get("having"):
            having = typed.expect(self.binder.bind(args["having"].this), Type.BOOL, "HAVING")
        order = [self.binder.sort_key(key, self._sort_term(key.this)) for key in _list(args.get("order"))]
        distinct = args.get("distinct") if isinstance(self.node, exp.Select) else None
        distinct_on = [self._sort_term(node) for node in _list(distinct.args.get("on"))] if distinct else []

        # Each step below rewrites these to use the columns that it makes.
        terms = [*(output.term for output in self.outputs), *distinct_on, *(key.term for key in order)]
        if keys or self.buckets or args.get("having") or any(map(_has_aggregate, terms)):
            keys = list(dict.fromkeys([*self.implied_keys, *keys]))
            if not distinct:  # Groups come in the order of their keys, so that answers do not vary.
                order += [SortKey(key) for key in keys]
                terms += keys
            terms = self._group(keys, having, terms)
        terms = self._windows(terms)
        shown, rest = terms[: len(self.outputs)], terms[len(self.outputs) :]
        distinct_on = rest[: len(distinct_on)]
        order = [key.on(term) for key, term in zip(order, rest[len(distinct_on) :], strict=True)]
        if distinct_on:
            (place,) = self._windows([row_number(distinct_on, order)])
            self.plan = Filter(self.plan, typed.compare("=", place, ONE))
        elif distinct:
            shown, order = self._distinct(shown, order)
        return self._finish(shown, order)

    def _bind_outputs(self) -> None:
        leading = [each for each in self.scope.fields if each.leading]
        if not isinstance(self.node, exp.Select):
            self._add_star("", self.node)
        elif not self.node.expressions:
            raise SqlError("syntax error: SELECT needs at least one column", position(self.node) or 1)
        for item in self.node.expressions:
            node = item.unalias()
            if isinstance(item, exp.Star) or (isinstance(item, exp.Column) and isinstance(item.this, exp.Star)):
                self._add_star(identifier(item.args.get("table")), item)
                continue
            term = unformatted = self.binder.bind(node)
            if is_increments(node):
                self.implied_keys.append(term)
                self.buckets[self.binder.bind(bucketed_time(node))] = term
                if node is item:
                    self.positions.append(_Output("", term, term))
                    continue
            origin = identifier(item.args.get("table")) if isinstance(item, exp.Column) else ""
            while is_format(node):
                unformatted = self.binder.bind(node := node.this)
            self.positions.append(_Output(_name(item), term, unformatted, origin))
        first = [_Output(each.name, each.term, each.term) for each in leading]
        self.outputs = [*first, *(output for output in self.positions if output.name and output not in first)]
        self.implied_keys += [each.term for each in leading]
        if not self.outputs:
            raise SqlError("increments outputs no column unless it has a name: add AS", position(self.node))

    def _add_star(self, table: str, node: exp.Expr) -> None:
        fields = [each for each in self.scope.fields if (each.table == table if table else not each.hidden)]
        if not fields:
            tables = {each.table for each in self.scope.fields}
            text = f'there is no table "{table}" in FROM{nearest(table, tables)}' if table else "* needs a FROM"
            raise SqlError(text, position(node) or 1)
        self.positions += [_Output(each.name, each.term, each.term, each.table) for each in fields if not each.leading]

    def _output(self, node: exp.Expr) -> _Output | None:
        """The output that a number or a bare name stands for."""
        if isinstance(node, exp.Literal):
            if node.is_string or not node.name.isdecimal() or not 1 <= float(node.name) <= len(self.positions):
                raise SqlError(f"{node.name[:40]} is not the position of a column in the select list", position(node))
            return self.positions[int(node.name) - 1]
        if not isinstance(node, exp.Column) or node.table or isinstance(node.this, exp.Star):
            return None
        name = identifier(node.this)
        found = {output for output in self.outputs if output.name == name}
        if not found and not self.scope.find(name):  # PostgreSQL calls `count(*)` count.
            found = {output for output in self.outputs if output.name.startswith(f"{name}(")}
        if len(found) > 1:
            raise SqlError(f'the name "{name}" is ambiguous', position(node))
        return found.pop() if found else None

    def _group_key(self, node: exp.Expr) -> Term:
        is_input = isinstance(node, exp.Column) and not node.is_star and self.scope.find(identifier(node.this))
        if is_input or not (output := self._output(node)):
            return self.binder.plain(node, "GROUP BY")
        if any(is_aggregate(part) or part.op == "over" for part in output.term.walk()):
            raise SqlError("aggregates and window functions are not allowed in GROUP BY", position(node))
        return output.term

    def _sort_term(self, node: exp.Expr) -> Term:
        if not (output := self._output(node)):
            term = self.binder.bind(node)
            # AnyLog's guides sort buckets by the column that they were cut from.
            return self.buckets[term] if term in self.buckets and term not in self.groupings[0] else term
        # Where rows are told apart by the formatted value, there is no one value under it.
        is_key = self.node.args.get("distinct") or output.term in self.groupings[0]
        return output.term if is_key else output.unformatted

    def _with_subqueries(self, terms: list[Term]) -> Plan:
        """The plan so far, with a column for each correlated subquery in the terms."""
        for column in sorted(columns_in(terms) & self.binder.correlated.keys()):
            if column not in outputs(self.plan):
                subquery = self.binder.correlated[column]
                self._with_subqueries([Term("column", Type.NULL, value=each) for each in subquery.outer])
                if missing := set(subquery.outer) - {*outputs(self.plan), *self.around.captured}:
                    raise SqlError(f'a subquery uses "{name_of(min(missing))}", which is not in GROUP BY')
                self.plan = replace(subquery, left=self.plan)
        return self.plan

    def _group(self, keys: list[Term], having: Term, terms: list[Term]) -> list[Term]:
        ids = {key: key.value if key.is_column else self.context.new_id("key") for key in keys}
        aggregates: dict[Term, str] = {}

        def grouped(term: Term) -> Term | None:
            if term in ids and not term.is_literal:
                return term.stored_as(ids[term])
            if term.op == "over":
                call = structs.replace(term.args[0], args=tuple(arg.rewrite(grouped) for arg in term.args[0].args))
                return structs.replace(term, args=(call, *(arg.rewrite(grouped) for arg in term.args[1:])))
            if is_aggregate(term):
                if term not in aggregates:
                    aggregates[term] = self.context.new_id(term.op)
                return term.stored_as(aggregates[term])
            if term.is_column and term.value not in self.around.captured and term.value not in self.binder.correlated:
                raise self._ungrouped(name_of(term.value))
            return None

        having, *terms = (term.rewrite(grouped) for term in (having, *terms))
        if any(part.op == "over" for part in having.walk()):
            raise SqlError("window functions are not allowed in HAVING", position(self.node.args["having"]))
        if not aggregates and (not ids or self.groupings[1:]):
            aggregates[Term("count", Type.INT, (ONE,))] = self.context.new_id("count")
        whole = Aggregate(
            self._with_subqueries([*ids, *aggregates]),
            {column: key for key, column in ids.items()},
            {column: term for term, column in aggregates.items()},
        )
        self.plan = for_each_set(whole, [set(keys) - {*kept, *self.implied_keys} for kept in self.groupings])
        if having != TRUE:
            self.plan = Filter(self._with_subqueries([having]), having)
        return terms

    def _ungrouped(self, name: str) -> SqlError:
        place = next((column for column in self.node.find_all(exp.Column) if column.name.lower() == name), self.node)
        return SqlError(f'the column "{name}" must be in GROUP BY or inside an aggregate', position(place))

    def _windows(self, terms: list[Term]) -> list[Term]:
        self._with_subqueries(terms)
        windows = {part: self.context.new_id("window") for term in terms for part in term.walk() if part.op == "over"}
        if not windows:
            return terms
        self.plan = Window(self.plan, {column: term for term, column in windows.items()})
        return [term.rewrite(lambda part: part.stored_as(windows[part]) if part in windows else None) for term in terms]

    def _distinct(self, shown: list[Term], order: list[SortKey]) -> tuple[list[Term], list[SortKey]]:
        columns = {term: term.stored_as(self.context.new_id("key")) for term in shown}
        if any(key.term not in columns for key in order):
            text = "with DISTINCT, ORDER BY can only use what is in the select list"
            raise SqlError(text, position(self.node.args["order"]))
        self.plan = Aggregate(self.plan, {column.value: term for term, column in columns.items()}, {})
        order = [*(key.on(columns[key.term]) for key in order), *map(SortKey, columns.values())]
        return [columns[term] for term in shown], order

    def _finish(self, shown: list[Term], order: list[SortKey]) -> Relation:
        plan = Sort(self.plan, order) if order else self.plan
        count, offset = self._row_count("limit"), self._row_count("offset")
        if count is not None or offset:
            plan = Limit(plan, count, offset or 0)
        fields = [
            Field(output.name, term.stored_as(self.context.new_id(output.name)), origin=output.origin)
            for output, term in zip(self.outputs, shown, strict=True)
        ]
        return Relation(
            Project(plan, {each.term.value: term for each, term in zip(fields, shown, strict=True)}), fields
        )

    def _row_count(self, clause: str) -> int | None:
        if not (node := self.node.args.get(clause)):
            return None
        value = node.args.get("count" if isinstance(node, exp.Fetch) else "expression")
        if value is None and isinstance(node, exp.Fetch):
            return 1
        if isinstance(value, exp.Column | exp.Var) and value.name.lower() == "all":
            return None
        count: int | None = Expressions(Scope([], self.around)).constant(value, Type.INT, clause.upper()).value
        if count is not None and count < 0:
            raise SqlError(f"{clause.upper()} cannot be negative", position(node))
        return count and min(count, 2**31 - 1)


def _list(node: exp.Expr | None) -> list[exp.Expr]:
    if node is None:
        return []
    return node.expressions if isinstance(node, exp.Order | exp.Group | exp.Tuple) else [node]


def _has_aggregate(term: Term) -> bool:
    if term.op == "over":
        return any(map(_has_aggregate, (*term.args[0].args, *term.args[1:])))
    return is_aggregate(term) or any(map(_has_aggregate, term.args))


def _name(item: exp.Expr) -> str:
    if isinstance(item, exp.Alias):
        return identifier(item.args["alias"])
    node = item
    while isinstance(node, exp.Cast | exp.Paren):
        node = node.this
    return identifier(node.this) if isinstance(node, exp.Column) else str(item.meta["title"])
