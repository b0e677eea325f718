"""MQTT topic filters: `+` is one level and a final `#` is the rest."""

from collections.abc import Sequence

from storage.errors import HeadraceError


def without_share(topic_filter: str) -> str:
    """`$share/group/plant/#` matches what `plant/#` matches."""
    return topic_filter.split("/", 2)[-1] if topic_filter.startswith("$share/") else topic_filter


def check_filter(topic_filter: str) -> None:
    if not topic_filter:
        raise HeadraceError("a topic filter cannot be empty")
    levels = topic_filter.split("/")
    if "#" in "/".join(levels[:-1]) or any(len(level) > 1 and ("#" in level or "+" in level) for level in levels):
        raise HeadraceError(f"topic filter {topic_filter!r}: + must be a whole level, and # the whole last level")


def levels_match(wanted: Sequence[str], levels: Sequence[str]) -> bool:
    if wanted[-1] == "#":
        wanted = wanted[:-1]
        levels = levels[: len(wanted)]
    return len(wanted) == len(levels) and all(want in ("+", level) for want, level in zip(wanted, levels, strict=True))


def matches(topic_filter: str, topic: str) -> bool:
    return levels_match(without_share(topic_filter).split("/"), topic.split("/"))


def specificity(topic_filter: str) -> tuple[int, ...]:
    """Larger is more specific. From the left, a name beats `+`, which beats `#`."""
    ranks = {"#": 0, "+": 1}
    return (*(ranks.get(level, 2) for level in without_share(topic_filter).split("/")), 1)
