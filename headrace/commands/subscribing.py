"""Changes to the node's subscriptions."""

from collections.abc import Container, Sequence

from msgspec.structs import replace

from connectors.mqtt.cover import cover
from storage.config.rules import TopicRule
from storage.config.sources import KafkaSource, MqttSource, Source, Subscription, Tls
from storage.config.store import Config


def subscribe(
    config: Config, source: Source, rules: Sequence[TopicRule], made: Container[tuple[str, str]] | None = None
) -> None:
    """Give each filter its new mapping, in the subscription that has it if that is possible, so that ids stay.

    `made` is what a start-up has subscribed to so far, and None outside one.
    """
    from_startup = made is not None
    sharing = [each for each in config.subscriptions if each.source.key == source.key]
    for each in sharing:
        # A start-up states a connection's options afresh: an earlier one's must not come back.
        if made is None or any((source.key, rule.filter) in made for rule in each.topics):
            source = _inherit(source, each.source)
    wanted = {rule.filter: rule for rule in rules}
    target = next((each for each in sharing if _can_take(each, wanted, from_startup)), None)
    if target is None:
        config.last_subscription_id += 1
        target = Subscription(config.last_subscription_id, source, [])
        config.subscriptions.append(target)
    target.topics = list(({rule.filter: rule for rule in target.topics} | wanted).values())
    target.from_startup = from_startup
    for each in sharing:
        each.source = source
        if each is not target:
            each.topics = [rule for rule in each.topics if rule.filter not in wanted]
    config.subscriptions = [each for each in config.subscriptions if each.topics]


def check_shares(config: Config, key: str, made: Container[tuple[str, str]] | None = None) -> None:
    """Refuse filters that one broker's session cannot hold together. A start-up's stale ones are about to go."""
    filters = {
        rule.filter: rule.qos
        for each in config.subscriptions
        if each.source.key == key and isinstance(each.source, MqttSource)
        for rule in each.topics
        if made is None or not each.from_startup or (key, rule.filter) in made
    }
    cover(filters)


def _can_take(subscription: Subscription, wanted: Container[str], from_startup: bool) -> bool:
    replaced = [rule.filter in wanted for rule in subscription.topics]
    return all(replaced) or (any(replaced) and subscription.from_startup == from_startup)


def _inherit(source: Source, present: Source) -> Source:
    """One more topic on a connection must not take away the login or the certificates that it already has."""
    if not isinstance(source, MqttSource | KafkaSource) or not isinstance(present, MqttSource | KafkaSource):
        return source
    if isinstance(source, MqttSource) and isinstance(present, MqttSource):
        source = replace(source, client_id=source.client_id or present.client_id)
    tls = (present.tls or source.tls) if source.tls in (None, Tls()) else source.tls
    if source.user not in (None, present.user):
        return replace(source, tls=tls)
    return replace(source, user=present.user, password=source.password or present.password, tls=tls)
