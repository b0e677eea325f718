"""Which rule a topic falls under, and which table its rows go to."""

from dataclasses import dataclass, field

from flows.mapping.learner import Learner
from flows.mapping.plans import Getter, Plan
from flows.mapping.rules import plans_for
from storage import names, topics
from storage.config.databases import LOCAL_STORE
from storage.config.rules import TopicRule
from storage.config.sources import CAPTURE, PUT
from storage.config.store import Mapping
from storage.errors import HeadraceError
from storage.ledger.naming import Target
from storage.status import FilterCounts

Counts = dict[str, dict[str, FilterCounts]]  # By source key, then filter.

_MAX_REMEMBERED = 200_000


@dataclass(slots=True, eq=False)
class Route:
    """One topic of one source, under one version of the mapping."""

    source: str
    topic: str
    mapping: Mapping
    mapping_version: int
    rule: TopicRule
    plans: list[Plan]
    counts: FilterCounts
    refusal: str = ""  # Why none of its messages can be mapped.
    learner: Learner = field(default_factory=Learner)
    _targets: dict[tuple[str, str, str | None], Target] = field(default_factory=dict)

    @property
    def store(self) -> str:
        """Where a reject goes when its row got as far as no database."""
        dbms = self.plans[0].dbms if self.plans else None
        name = names.database_name(dbms) if isinstance(dbms, str) else LOCAL_STORE
        return name if name in self.mapping.databases else LOCAL_STORE

    def target(self, plan: Plan, dbms: str, table: str | None) -> Target:
        key = (plan.policy, dbms, table)
        if (target := self._targets.get(key)) is None:
            if len(self._targets) >= _MAX_REMEMBERED:
                self._targets.clear()
            target = self._targets[key] = self._new_target(plan, names.database_name(dbms), table)
        return target

    def _new_target(self, plan: Plan, dbms: str, table: str | None) -> Target:
        if dbms not in self.mapping.databases:
            raise HeadraceError(f"database {dbms} is not connected: run `connect dbms`, then `replay rejected`")
        rule, path = self.rule, tuple(self.topic.split("/"))
        if not rule.dynamic:
            if table is None:
                raise HeadraceError("the field that names the table is missing")
            return Target(dbms, names.table_name(table), None)
        if table is not None and isinstance(plan.table, Getter):
            path = (*path, table)
        if rule.table_name_as_topic:
            return Target(dbms, None, path, "_".join(path))
        if isinstance(plan.table, str):
            return Target(dbms, names.table_name(plan.table), path)
        return Target(dbms, None, path, f"{rule.table_prefix}_{path[-1]}" if rule.table_prefix else path[-1])


class Routes(dict[str, Route]):
    """The routes of one source, by topic. Each is worked out when it is first asked for."""

    def __init__(self, source: str, mapping: Mapping, version: int, counts: Counts, only_policy: str = "") -> None:
        self._source, self._mapping, self._version, self._counts = source, mapping, version, counts
        self._only_policy = only_policy
        self.filters: set[tuple[str, str]] = set()  # Those that its topics have matched, each with its source.
        self._plans: dict[int, list[Plan]] = {}
        sources = list(mapping.rules) if source == CAPTURE else [source]
        rules = [(key, rule) for key in sources for rule in mapping.rules.get(key, ())]
        rules.sort(key=lambda found: topics.specificity(found[1].filter), reverse=True)
        self._exact = {rule.filter: (key, rule) for key, rule in reversed(rules) if not _has_wildcard(rule)}
        self._wild = [(key, rule) for key, rule in rules if _has_wildcard(rule)]

    def __missing__(self, topic: str) -> Route:
        if len(self) >= _MAX_REMEMBERED:
            self.clear()
        route = self[topic] = self._new_route(topic)
        return route

    def _new_route(self, topic: str) -> Route:
        key, rule, plans, refusal = self._source, TopicRule("(no subscription)"), [], ""
        if self._source == PUT:
            dbms, _, table = topic.partition("/")
            rule, plans = TopicRule("#"), [Plan.as_sent(dbms, table)]
        elif found := self._exact.get(topic) or next(
            (f for f in self._wild if topics.matches(f[1].filter, topic)), None
        ):
            key, rule = found
            plans = self._plans_of(rule)
        else:
            refusal = "no subscription matches the topic"
        if topic.count("/") >= (limit := self._mapping.limits.topic_levels):
            refusal = f"the topic has too many levels (topic_levels = {limit})"
        self.filters.add((key, rule.filter))
        counts = self._counts.setdefault(key, {}).setdefault(rule.filter, FilterCounts())
        return Route(self._source, topic, self._mapping, self._version, rule, plans, counts, refusal)

    def _plans_of(self, rule: TopicRule) -> list[Plan]:
        if id(rule) not in self._plans:
            plans = plans_for(rule)
            self._plans[id(rule)] = [plan for plan in plans if plan.policy == self._only_policy] or plans
        return self._plans[id(rule)]


def _has_wildcard(rule: TopicRule) -> bool:
    return "+" in rule.filter or "#" in rule.filter or rule.filter.startswith("$share/")
