"""Takes a request from its text to its bytes: parse, bind, plan, ask the operators, finish, format."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

import polars as pl
from sqlglot import exp

from query.binder.query import bind_query
from query.binder.scope import Context, Relation, Surroundings
from query.binder.supported import check_supported
from query.errors import SqlError
from query.execution import partials
from query.execution.batches import started
from query.execution.executor import Executor
from query.execution.network import Network, operators_of
from query.execution.reading import Databases
from query.frames import Head
from query.latest import latest_rows
from query.output import formats
from query.output.values import Result
from query.parser import TOO_DEEP, parse
from query.planner.explain import explain
from query.planner.optimise import optimise
from query.plans import Fragment, Plan, Project
from query.requests import LatestRequest, PartialRequest, QueryRequest, Request
from query.terms import Term, Type
from query.times import zone_named
from storage import clock
from storage.config.store import ConfigStore
from storage.errors import HeadraceError, UnavailableError
from storage.folder import DataFolder
from storage.ledger.ledger import Ledger

LATEST_SECONDS = 3


class Engine:
    """One thread's. It keeps connections and the ledger between requests, and never a result."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._config = ConfigStore(folder)
        self._ledger = Ledger(folder, self._config)
        self._databases = Databases(folder)

    def answer(self, request: Request) -> tuple[Head, Iterator[bytes]]:
        if isinstance(request, PartialRequest):
            return Head("application/octet-stream"), partials.serve(request.body, self._databases, self._config.read())
        if isinstance(request, LatestRequest):
            network, _ = self._network(QueryRequest("", subset=True, timeout=LATEST_SECONDS))
            return Head("application/json"), iter([latest_rows(request.tags, self._ledger, network)])
        began = time.monotonic()
        formats.check_format(request.format)
        try:
            result = self._result(request)
        except SqlError as error:
            raise error.located(request.sql) from None
        except RecursionError:
            raise SqlError(TOO_DEEP) from None
        return formats.head(result, request.format), formats.write(result, request, self._folder.path, began)

    def warm_up(self) -> None:
        """Read the ledger before the first query has to."""
        with suppress(HeadraceError), self._ledger.view():
            pass

    def close(self) -> None:
        self._databases.close()

    def _network(self, request: QueryRequest) -> tuple[Network, str]:
        """The operators, and a warning if they could not be confirmed."""
        if not (math.isfinite(request.timeout) and 0 < request.timeout <= 86_400):
            raise SqlError("timeout is a number of seconds, above zero and at most a day")
        warning = ""
        try:
            self._ledger.sync()
        except UnavailableError as error:
            warning = f"this node's copy of the ledger may be stale: {error}"
        if not (request.network or self._config.read().identity.ingests):
            warning = "only this node was read, and it stores no rows: use `run client ()` or `destination: network`"
        with self._ledger.view() as catalog:
            operators = operators_of(catalog)
        return Network(request, operators, self._databases, self._config.read(), self._folder.path), warning

    def _result(self, request: QueryRequest) -> Result:
        zone = zone_named(request.timezone)
        tree, mode = parse(request.sql)
        check_supported(tree)
        network, warning = self._network(request)
        executor = Executor(network.gather, self._folder.path)

        def run(plan: Plan) -> pl.DataFrame:
            return executor.frame(optimise(plan))

        context = Context(request, self._ledger, self._config.read().databases, zone, clock.now(), run, bind_query)
        if request.include or request.extend:
            context.main_table = _main_table(tree)
        try:
            relation = bind_query(tree, Surroundings(context))
        except SqlError as error:
            if warning and error.unknown != "sql":
                raise SqlError(f"{error}; {warning}", error.position, error.unknown) from None
            raise
        names, columns = _outputs(relation)
        plan = relation.plan
        if not isinstance(plan, Project):
            plan = Project(plan, {term.value: term for term in columns})
        plan = optimise(plan)
        if mode:
            names, columns = ["plan"], [Term("column", Type.TEXT, value="plan")]
            lines = explain(plan, lambda fragment: _on_operators(network, fragment, cast(partials.Mode, mode)))
            batches: Iterator[pl.DataFrame] = iter([pl.DataFrame({"plan": list(lines)})])
        else:
            batches = executor.batches(plan)
        batches = started(batches)  # By now every operator has answered or failed.
        missing = [str(operator) for operator in sorted(network.missing)]
        return Result(names, columns, batches, zone, len(network.asked) - len(missing), missing, warning)


def _main_table(tree: exp.Expr) -> exp.Table:
    clause = tree.args.get("from_")
    if not clause or not isinstance(clause.this, exp.Table) or tree.args.get("joins") or tree.args.get("with_"):
        raise SqlError("include and extend need a plain SELECT from one table")
    return clause.this


def _outputs(relation: Relation) -> tuple[list[str], list[Term]]:
    uses = Counter(each.name for each in relation.fields)
    names = [f"{f.origin}.{f.name}" if f.origin and uses[f.name] > 1 else f.name for f in relation.fields]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        name = relation.fields[names.index(name)].name
        raise SqlError(f'two columns of the result are called "{name}": rename one with AS')
    return names, [each.term for each in relation.fields]


def _on_operators(network: Network, fragment: Fragment, mode: partials.Mode) -> Iterator[str]:
    for operator, (_, lines) in network.ask([fragment], mode):
        yield f"operator {operator}"
        yield from (f"  {line}" for line in lines["line"])
    yield from (f"operator {operator} is missing: {reason}" for operator, reason in network.missing.items())
