"""The coordinator's part: finishes a plan on the rows that operators send."""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from query.errors import SqlError
from query.execution import aggregates, joins
from query.execution.batches import sliced
from query.execution.expressions import expression, named, project, sort
from query.execution.sorting import sorted_batches
from query.execution.windows import add_windows
from query.plans import (
    Aggregate,
    Apply,
    Combine,
    Domain,
    Filter,
    Fragment,
    Gather,
    Join,
    Limit,
    Plan,
    Project,
    Sort,
    Values,
    Window,
)

# Below this many rows, Polars' streaming engine takes longer to start than the other takes to finish.
STREAMING_ROWS = 50_000


class Executor:
    def __init__(self, gather: Callable[[Fragment], Iterator[pl.DataFrame]], folder: Path) -> None:
        self._gather = gather
        self._folder = folder
        self._domains: dict[tuple[str, ...], pl.DataFrame] = {}
        self._is_large = False

    def batches(self, plan: Plan) -> Iterator[pl.DataFrame]:
        """At least one frame. Plain and sorted rows are never all in memory at once."""
        match plan:
            case Gather():
                return self._gather(plan.fragment)
            case Project() if _streams(plan.input):
                return (
                    project(rows.lazy(), plan.terms).collect(engine="in-memory") for rows in self.batches(plan.input)
                )
            case Sort() if _streams(plan.input):
                return sorted_batches(self.batches(plan.input), plan.keys, self._folder)
            case Limit() if _streams(plan.input):
                return sliced(self.batches(plan.input), plan.offset, plan.count)
        return iter([self._collect(self._lazy(plan))])

    def frame(self, plan: Plan) -> pl.DataFrame:
        return pl.concat(self.batches(plan))

    def _collect(self, rows: pl.LazyFrame) -> pl.DataFrame:
        return rows.collect(engine="streaming" if self._is_large else "in-memory")

    def _lazy(self, plan: Plan) -> pl.LazyFrame:
        match plan:
            case Gather() | Limit() if _streams(plan):
                rows = self.frame(plan)
                self._is_large |= rows.height > STREAMING_ROWS
                return rows.lazy()
            case Values():
                return pl.concat([pl.select(named(row)) for row in plan.rows]).lazy()
            case Domain():
                return self._domains[plan.columns].lazy()
            case Filter():
                return self._lazy(plan.input).filter(expression(plan.condition))
            case Project():
                return project(self._lazy(plan.input), plan.terms)
            case Aggregate(merging=True):
                return aggregates.merge(self._lazy(plan.input), list(plan.keys), plan.aggregates)
            case Aggregate():
                return aggregates.aggregate(self._lazy(plan.input), plan.keys, plan.aggregates)
            case Window():
                return add_windows(self._collect(self._lazy(plan.input)), plan.terms).lazy()
            case Sort():
                return sort(self._lazy(plan.input), plan.keys)
            case Limit():
                return self._lazy(plan.input).slice(plan.offset, plan.count)
            case Join():
                self._is_large = True
                return joins.join(plan, self._lazy(plan.left), self._lazy(plan.right))
            case Combine():
                return joins.combine(plan, self._lazy(plan.left), self._lazy(plan.right))
            case Apply():
                return self._apply(plan)
        raise AssertionError(f"{type(plan).__name__} was not planned")

    def _apply(self, plan: Apply) -> pl.LazyFrame:
        rows = self._collect(self._lazy(plan.left))
        around = self._domains
        self._domains = around | {plan.outer: rows.select(plan.outer).unique()}
        answers = self._collect(self._lazy(plan.right)).select(*plan.outer, plan.column)
        self._domains = around
        if answers.select(plan.outer).is_duplicated().any():
            raise SqlError("a subquery used as a value gave more than one row")
        return rows.lazy().join(answers.lazy(), on=plan.outer, how="left", nulls_equal=True, maintain_order="left")


def _streams(plan: Plan) -> bool:
    return isinstance(plan, Gather) or (isinstance(plan, Project | Sort | Limit) and _streams(plan.input))
