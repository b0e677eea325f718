"""Brings a node's configuration to what its start-up script and flags say."""

import logging
from collections.abc import Sequence
from pathlib import Path

from flows.mapping.rules import check_rule
from headrace.commands import waiting
from headrace.commands.session import Made, Session
from headrace.commands.subscribing import subscribe
from headrace.node import Node
from storage.config.databases import DEFAULT_DBMS
from storage.config.rules import TopicRule
from storage.config.sources import REST, RestSource, Source
from storage.config.store import Config

_DEFAULT = (RestSource(), TopicRule("#", DEFAULT_DBMS, dynamic=True))

log = logging.getLogger(__name__)


def run_startup(
    node: Node,
    script: Path | None,
    commands: Sequence[str] = (),
    subscriptions: Sequence[tuple[Source, TopicRule]] = (),
    dry_run: bool = False,
) -> None:
    """Run the flags' commands and the script, and add the flags' subscriptions.

    Only then is what an earlier start-up made, and this one did not, removed: so what is kept is never missing, and a
    script that fails removes nothing.
    """
    for _, rule in subscriptions:
        check_rule(rule)
    session = Session(node, trusted=True, output=lambda text: print(text, flush=True), dry_run=dry_run)
    session.starting = True
    for command in commands:
        session.emit(session.run(command).text)
    if script:
        session.run_file(script)
    waiting.keep(node, session.made.waiting)
    with node.config.edit() as config:
        default = [] if script or not _wants_default(config) else [_DEFAULT]
        subscribe(config, [(source, [rule]) for source, rule in (*default, *subscriptions)], session.made.filters)
        if session.made.complete:
            _remove_all_but(config, session.made)
        else:
            log.warning("a line of the script failed, so nothing that earlier starts made is removed")


def _wants_default(config: Config) -> bool:
    """The default gives way to a user's own mapping for every POST."""
    theirs = (each for each in config.subscriptions if each.source.key == REST and not each.from_startup)
    return config.identity.ingests and not any(rule.filter == "#" for each in theirs for rule in each.topics)


def _remove_all_but(config: Config, made: Made) -> None:
    for subscription in config.subscriptions:
        if subscription.from_startup:
            key = subscription.source.key
            subscription.topics = [rule for rule in subscription.topics if (key, rule.filter) in made.filters]
    config.subscriptions = [each for each in config.subscriptions if each.topics]
    config.schedules = [each for each in config.schedules if not each.from_startup or each.name in made.schedules]
    if config.listener and config.listener.from_startup and not made.listener:
        config.listener = None
