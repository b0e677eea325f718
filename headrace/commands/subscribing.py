"""Changes to the node's subscriptions."""

from collections.abc import Container, Iterable, Sequence

from msgspec.structs import replace

from connectors.mqtt.cover import cover
from storage.config.rules import TopicRule
from storage.config.sources import KafkaSource, MqttSource, Source, Subscription, Tls
from storage.config.store import Config

Request = tuple[Source, Sequence[TopicRule]]
Filters = set[tuple[str, str]]  # Each with the key of its source.


def subscribe(config: Config, requests: Iterable[Request], made: Filters | None = None) -> None:
    """Give each filter its new mapping, in the subscription that has it if that is possible, so that ids stay.

    `made` collects what a start-up subscribes to, and is None outside one.
    """
    from_startup = made is not None
    owners = {(each.source.key, rule.filter): each for each in config.subscriptions for rule in each.topics}
    # A start-up states a connection's options afresh: those of an earlier start must not come back.
    sources = {place[0]: each.source for place, each in owners.items() if made is None or place in made}
    for source, rules in requests:
        key, wanted = source.key, {rule.filter: rule for rule in rules}
        sources[key] = _inherit(source, sources.get(key, source))
        holders = list({each.id: each for name in wanted if (each := owners.get((key, name)))}.values())
        target = next((each for each in holders if _can_take(each, wanted, from_startup)), None)
        if target is None:
            config.last_subscription_id += 1
            target = Subscription(config.last_subscription_id, source, [])
            config.subscriptions.append(target)
        for each in holders:
            if each is not target:
                each.topics = [rule for rule in each.topics if rule.filter not in wanted]
        target.topics = list(({rule.filter: rule for rule in target.topics} | wanted).values())
        target.from_startup = from_startup
        owners |= {(key, name): target for name in wanted}
        if made is not None:
            made.update((key, name) for name in wanted)
    config.subscriptions = [each for each in config.subscriptions if each.topics]
    for each in config.subscriptions:
        each.source = sources.get(each.source.key, each.source)
    _check_shares(config, made)


def _can_take(subscription: Subscription, wanted: Container[str], from_startup: bool) -> bool:
    return subscription.from_startup == from_startup or all(rule.filter in wanted for rule in subscription.topics)


def _inherit(source: Source, present: Source) -> Source:
    """One more topic on a connection must not take away the login or the certificates that it already has."""
    if not isinstance(source, MqttSource | KafkaSource) or not isinstance(present, MqttSource | KafkaSource):
        return source
    if isinstance(source, MqttSource) and isinstance(present, MqttSource):
        source = replace(source, client_id=source.client_id or present.client_id)
    if isinstance(source, KafkaSource) and isinstance(present, KafkaSource) and not source.password:
        source = replace(source, sasl_mechanism=present.sasl_mechanism)
    tls = (present.tls or source.tls) if source.tls in (None, Tls()) else source.tls
    if source.user not in (None, present.user):
        return replace(source, tls=tls)
    return replace(source, user=present.user, password=source.password or present.password, tls=tls)


def _check_shares(config: Config, made: Filters | None) -> None:
    """Refuse filters that one broker's session cannot hold together. An earlier start-up's are about to go."""
    by_broker: dict[str, dict[str, int]] = {}
    for each in config.subscriptions:
        for rule in each.topics if isinstance(each.source, MqttSource) else ():
            if made is None or not each.from_startup or (each.source.key, rule.filter) in made:
                by_broker.setdefault(each.source.key, {})[rule.filter] = rule.qos
    for filters in by_broker.values():
        cover(filters)
