"""Keeps one connector running for each source in the configuration."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from connectors.connector import Connector, Plan
from connectors.journal import Journal
from connectors.listener.server import ListenerConnector
from connectors.mqtt.client import MqttConnector
from connectors.mqtt.session import saved_sessions, session_name
from storage.config.sources import LISTENER, REST, KafkaSource, MqttSource
from storage.config.store import Config, ConfigStore
from storage.status import SourceStatus

_STOP_SECONDS = 5.0
_NO_LISTENER = "nothing listens for MQTT: start the listener with `run message broker` or --listen-mqtt"

_Start = Callable[[Journal, Plan[Any]], Connector[Any]]


class Intake:
    def __init__(self, config_store: ConfigStore, journal: Journal) -> None:
        self._config_store = config_store
        self._journal = journal
        self._connectors: dict[str, Connector[Any]] = {}
        self._left_behind = saved_sessions(journal)
        self._config: Config | None = None
        self._status: dict[str, Callable[[], SourceStatus]] = {}

    def reconcile(self, config: Config) -> None:
        """Start, change and stop connectors. This never blocks, and `status` speaks of the new sources at once."""
        if config == self._config:
            return
        self._config = config
        keys = {subscription.source.key for subscription in config.subscriptions}
        status: dict[str, Callable[[], SourceStatus]] = {}
        if REST in keys:
            status[REST] = partial(SourceStatus, connected=True)
        if LISTENER in keys:
            status[LISTENER] = partial(SourceStatus, detail=_NO_LISTENER)
        wanted = set()
        for name, start, plan in _plans(config, self._config_store):
            if name in wanted:
                status[plan.key] = partial(
                    SourceStatus, detail="another subscription uses this client_id at the broker"
                )
                continue
            wanted.add(name)
            if name not in self._connectors:
                self._connectors[name] = start(self._journal, plan)
            self._connectors[name].follow(plan)
            status[plan.key] = self._connectors[name].status
        self._retire_all_but(wanted, config)
        self._status = status

    def status(self) -> dict[str, SourceStatus]:
        return {key: read() for key, read in self._status.items()}

    def stop(self) -> None:
        """Journal and acknowledge what is in hand, and disconnect. Brokers keep our sessions."""
        for connector in self._connectors.values():
            connector.stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for connector in self._connectors.values():
            connector.join(deadline - time.monotonic())

    def _retire_all_but(self, wanted: set[str], config: Config) -> None:
        for name, session in self._left_behind.items():
            if name not in self._connectors:
                plan = Plan(session.source.key, session.source, {}, config)
                self._connectors[name] = MqttConnector(self._journal, plan)
        for name, connector in self._connectors.items():
            if name not in wanted:
                connector.retire(config)


def _plans(config: Config, config_store: ConfigStore) -> Iterator[tuple[str, _Start, Plan[Any]]]:
    """Each connector's name, class and plan. Of subscriptions that share a connection, the last gives its options."""
    sources = {subscription.source.key: subscription.source for subscription in config.subscriptions}
    rules = config.mapping().rules
    for key, source in sources.items():
        plan = Plan(key, source, {rule.filter: rule.qos for rule in rules[key]}, config)
        if isinstance(source, MqttSource):
            yield session_name(source, config), MqttConnector, plan
        elif isinstance(source, KafkaSource):
            from connectors.kafka import KafkaConnector  # librdkafka is large, and most nodes do without it.

            yield key, KafkaConnector, plan
    if config.listener:
        yield LISTENER, partial(ListenerConnector, config_store), Plan(LISTENER, config.listener, {}, config)
