"""A query as a tree of steps. Each step's rows have columns named by ids."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from msgspec import Struct

from query.terms import STORED, TRUE, SortKey, Term, Type
from storage.types import ColumnType


class Source(Struct, frozen=True, omit_defaults=True):
    """One stored table that a scan reads."""

    dbms: str
    table: str
    holders: tuple[str, ...] = ()
    renamed: dict[str, str | None] = {}  # Where the scan's column has another name here, or is absent.
    path: str | None = None  # The table's place in the namespace.
    paths: dict[str, str] = {}  # In a shared table: the `namespace` values to read, and the place of each.


class Scan(Struct, frozen=True):
    sources: list[Source]
    stored: dict[str, tuple[str, ColumnType]]  # By id: name and type.
    described: dict[str, str] = {}  # By id: PATH, or an item of `extend` such as `@ip`.

    def types(self) -> dict[str, Type]:
        stored = {column: STORED[kind] for column, (_, kind) in self.stored.items()}
        return stored | {column: described_type(item) for column, item in self.described.items()}


PATH = "namespace"


def described_type(item: str) -> Type:
    return Type.INT if item == "@port" else Type.TEXT


class Fragment(Struct, frozen=True):
    """What each operator runs on its own rows. With `aggregates`, `outputs` are the keys of the groups."""

    scan: Scan
    outputs: dict[str, Term]
    where: Term = TRUE
    aggregates: dict[str, Term] | None = None
    order: list[SortKey] = []  # Decides which rows `limit` keeps.
    limit: int | None = None


@dataclass(frozen=True)
class Gather:
    """The rows of a fragment from all its operators."""

    fragment: Fragment


@dataclass(frozen=True)
class Values:
    rows: list[dict[str, Term]]


@dataclass(frozen=True)
class Domain:
    """Inside a correlated subquery: each distinct combination of the outer columns that it uses."""

    columns: tuple[str, ...]


@dataclass(frozen=True)
class Filter:
    input: "Plan"
    condition: Term


@dataclass(frozen=True)
class Project:
    input: "Plan"
    terms: dict[str, Term]


@dataclass(frozen=True)
class Aggregate:
    input: "Plan"
    keys: dict[str, Term]
    aggregates: dict[str, Term]
    merging: bool = False  # The input holds operators' partial results, not rows.


@dataclass(frozen=True)
class Window:
    """Adds a column for each `over` term."""

    input: "Plan"
    terms: dict[str, Term]


@dataclass(frozen=True)
class Sort:
    input: "Plan"
    keys: list[SortKey]


@dataclass(frozen=True)
class Limit:
    input: "Plan"
    count: int | None
    offset: int = 0


@dataclass(frozen=True)
class Join:
    left: "Plan"
    right: "Plan"
    kind: str = "inner"  # Or left, right, full.
    condition: Term = TRUE


@dataclass(frozen=True)
class Combine:
    """Gives the columns that both sides have."""

    left: "Plan"
    right: "Plan"
    kind: str  # union, intersect or except; each keeps duplicates, as with ALL.


@dataclass(frozen=True)
class Apply:
    """Adds the one column of a correlated subquery, `right`, which gives at most one row for each `outer`."""

    left: "Plan"
    right: "Plan"
    outer: tuple[str, ...]
    column: str


Unary = Filter | Project | Aggregate | Window | Sort | Limit
Binary = Join | Combine | Apply
Plan = Scan | Gather | Values | Domain | Unary | Binary


def inputs(plan: Plan) -> list[Plan]:
    if isinstance(plan, Unary):
        return [plan.input]
    return [plan.left, plan.right] if isinstance(plan, Binary) else []


def map_inputs(plan: Plan, change: Callable[[Plan], Plan]) -> Plan:
    if isinstance(plan, Unary):
        return replace(plan, input=change(plan.input))
    return replace(plan, left=change(plan.left), right=change(plan.right)) if isinstance(plan, Binary) else plan


def own_terms(plan: Plan) -> list[Term]:
    match plan:
        case Filter() | Join():
            return [plan.condition]
        case Project() | Window():
            return list(plan.terms.values())
        case Aggregate():
            return [*plan.keys.values(), *plan.aggregates.values()]
        case Sort():
            return [key.term for key in plan.keys]
    return []


def outputs(plan: Plan) -> list[str]:
    match plan:
        case Scan():
            return [*plan.stored, *plan.described]
        case Gather():
            return list(plan.fragment.outputs)
        case Values():
            return list(plan.rows[0])
        case Domain():
            return list(plan.columns)
        case Project():
            return list(plan.terms)
        case Aggregate():
            return [*plan.keys, *plan.aggregates]
        case Window():
            return [*outputs(plan.input), *plan.terms]
        case Join():
            return [*outputs(plan.left), *outputs(plan.right)]
        case Apply():
            return [*outputs(plan.left), plan.column]
        case Combine():
            shared = set(outputs(plan.right))
            return [column for column in outputs(plan.left) if column in shared]
    return outputs(plan.input)


def union_all(plans: list[Plan]) -> Plan:
    """In pairs, so that many plans make no deep tree."""
    while len(plans) > 1:
        pairs = zip(plans[::2], plans[1::2], strict=False)
        plans = [*(Combine(left, right, "union") for left, right in pairs), *plans[len(plans) // 2 * 2 :]]
    return plans[0]
