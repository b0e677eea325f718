"""Kafka's topic names, whose levels are separated by `.`, as paths and filters."""

import re

from storage.config.sources import KafkaSource
from storage.errors import HeadraceError
from storage.topics import check_filter

HEADER = "header:"


def to_path(kafka_name: str) -> str:
    return kafka_name.replace(".", "/")


def kafka_filter(source: KafkaSource, name: str) -> str:
    """The filter that a topic block's name stands for. This also checks the source's options."""
    if source.reset not in ("earliest", "latest"):
        raise HeadraceError(f"reset is earliest or latest, not {source.reset!r}")
    if not re.fullmatch(f"topic|key|{HEADER}.+", source.path_from):
        raise HeadraceError(f"path_from is topic, key or {HEADER}<name>, not {source.path_from!r}")
    if (source.path_from == "topic") != (source.kafka_topic is None):
        raise HeadraceError(
            "path_from = key or header:<name> goes together with kafka_topic = <the Kafka topic to read>; "
            "the topic's name then matches the path, such as plant/#"
        )
    pattern(to_path(source.kafka_topic or name))
    check_filter(name if source.kafka_topic else to_path(name))
    return name if source.kafka_topic else to_path(name)


def pattern(topic_filter: str) -> str:
    """A subscription for librdkafka. Even a plain name is a pattern, so that the topic may be made later."""
    check_filter(topic_filter)
    if not re.fullmatch(r"[A-Za-z0-9_/+#-]+", topic_filter):
        raise HeadraceError(f"{topic_filter!r} cannot match a Kafka topic, which has only letters, digits and . _ -")
    if topic_filter == "#":
        return "^.*$"
    return "^" + topic_filter.replace("+", "[^.]*").replace("/#", r"(\..*)?").replace("/", r"\.") + "$"
