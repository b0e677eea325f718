"""Which of a source's rules each topic in the ledger now falls under."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from storage import topics
from storage.config.rules import TopicRule
from storage.expressions.bring import is_bring
from storage.ledger.catalog import Catalog, Level

Levels = tuple[str, ...]


class StoredTopic(NamedTuple):
    rule: TopicRule
    topic: str
    level: Level  # One below the topic, if a row's `table` value named it.


def stored_topics(catalog: Catalog, rules: Iterable[TopicRule]) -> Iterator[StoredTopic]:
    # Rules are found by the levels before their first wildcard, so that thousands of them cost no more than a few.
    by_start: dict[Levels, list[TopicRule]] = {}
    for rule in rules:
        levels = topics.without_share(rule.filter).split("/")
        by_start.setdefault(tuple(takewhile(lambda level: level not in ("+", "#"), levels)), []).append(rule)

    def winner(path: Levels) -> TopicRule | None:
        near = (rule for end in range(len(path) + 1) for rule in by_start.get(path[:end], ()))
        matching = (rule for rule in near if topics.matches(rule.filter, "/".join(path)))
        return max(matching, key=lambda rule: topics.specificity(rule.filter), default=None)

    for level in catalog.levels.values():
        if not level.bindings:
            continue
        own, above = winner(level.path), winner(level.path[:-1]) if len(level.path) > 1 else None
        if above and above.dynamic and _adds_level(above, own):
            yield StoredTopic(above, "/".join(level.path[:-1]), level)
        elif own and own.dynamic:
            yield StoredTopic(own, "/".join(level.path), level)


def _adds_level(above: TopicRule, own: TopicRule | None) -> bool:
    """The ledger does not say whether a last level came from the topic or from a row, so the rules decide."""
    if own is None:
        return bool(is_bring(above.table or "") or above.columns or above.policies)
    return is_bring(above.table or "") and own.filter.endswith("#")
