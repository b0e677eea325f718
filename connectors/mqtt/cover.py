"""Which filters to ask a broker for.

A broker may send a message once for each filter that matches it, and the copies cannot be told from a device that
repeats itself. So we subscribe to filters that do not overlap.
"""

from collections.abc import Iterable

from connectors.memo import Memo
from storage.errors import HeadraceError
from storage.topics import matches, without_share


def cover(filters: dict[str, int]) -> dict[str, int]:
    """Filters, with their QoS, that match all that `filters` do, and of which no two match one topic.

    QoS is at most 1. That protects QoS 2 publishes too, and lets one acknowledgement follow the journal's sync.
    """
    wide: dict[str, int] = {}
    exact: dict[str, int] = {}  # These go last and cannot overlap each other, so thousands of them cost little.
    for topic_filter in sorted(filters, key=_is_exact):
        qos = min(filters[topic_filter], 1)
        while other := next((name for name in wide if _overlap(name, topic_filter)), None):
            topic_filter, qos = _union(other, topic_filter), max(qos, wide.pop(other))
        (exact if _is_exact(topic_filter) else wide)[topic_filter] = qos
    return wide | exact


def asked_for(filters: Iterable[str], covering: Iterable[str]) -> Memo[str, bool] | None:
    """Tells the user's topics from those that only a widened filter brings. None if no filter was widened."""
    own = set(filters)
    widened = set(covering) - own
    if not widened:
        return None
    return Memo(lambda topic: any(matches(f, topic) for f in own) or not any(matches(f, topic) for f in widened))


def _is_exact(topic_filter: str) -> bool:
    return not ("+" in topic_filter or "#" in topic_filter or _share(topic_filter))


def _share(topic_filter: str) -> str:
    return topic_filter.removesuffix(without_share(topic_filter))


def _overlap(one: str, other: str) -> bool:
    left, right = without_share(one).split("/"), without_share(other).split("/")
    if left[0].startswith("$") != right[0].startswith("$"):
        return False  # At a broker, a wildcard does not match `$SYS`.
    for a, b in zip(left, right, strict=False):
        if "#" in (a, b):
            return True
        if a != b and "+" not in (a, b):
            return False
    longer = max(left, right, key=len)
    return len(left) == len(right) or longer[min(len(left), len(right))] == "#"


def _union(one: str, other: str) -> str:
    """The narrowest filter that holds two that overlap."""
    if _share(one) != _share(other):
        raise HeadraceError(
            f"the filters {one!r} and {other!r} overlap but differ in their $share group, "
            "so a message could be stored twice: give them the same group"
        )
    left, right = without_share(one).split("/"), without_share(other).split("/")
    levels: list[str] = []
    for a, b in zip(left, right, strict=False):
        if "#" in (a, b):
            return _share(one) + "/".join([*levels, "#"])
        levels.append(a if a == b else "+")
    return _share(one) + "/".join(levels if len(left) == len(right) else [*levels, "#"])
