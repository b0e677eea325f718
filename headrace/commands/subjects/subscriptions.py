"""Subscriptions

On a running node these return once messages are being taken, or once a try to connect has failed. A broker that is down
is tried again, and `get msg client` shows why it is not connected.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from connectors.kafka_topics import kafka_filter, to_path
from headrace.commands.effect import await_source
from headrace.commands.errors import BAD_SYNTAX, CommandError
from headrace.commands.kinds import ADDRESSES, BOOLEAN, FILE, HOST, OFF, PORT, SECRET, TEXT, Kind, choice, join_address
from headrace.commands.lookups import refresh_ledger
from headrace.commands.session import Session
from headrace.commands.spec import Arguments, Option, command, ignored
from headrace.commands.topic_blocks import TOPIC, check_topics, make_rules
from headrace.commands.waiting import view_after
from headrace.commands.words import show
from storage.config.sources import (
    LISTENER,
    REST,
    KafkaSource,
    Listener,
    ListenerSource,
    MqttSource,
    RestSource,
    Source,
    Tls,
)
from storage.config.store import Config
from storage.errors import HeadraceError

_ID_OR_ALL = Kind("a subscription's id or all", lambda text: "all" if text.lower() == "all" else int(text))
_LOGIN = (
    Option("user", TEXT, "The login's name", may_be_empty=True),
    Option("password", SECRET, "Its password", may_be_empty=True),
)
_OWN_CERTIFICATE = (
    Option("tls_cert", FILE, "This node's certificate"),
    Option("tls_key", FILE, "The certificate's key"),
)
_CLIENT_TLS = (
    Option("tls", BOOLEAN, "Use TLS. Any of the files below implies it", aliases=("enable_tls",)),
    Option("tls_ca", FILE, "The authority to trust, in place of the system's"),
    *_OWN_CERTIFICATE,
)


def _path_source(text: str) -> str:
    where, colon, name = text.partition(":")
    return where.lower() + colon + name


@command(
    "run msg client",
    Option("broker", HOST, "A broker's host, `rest` for POSTs, or `local` for the built-in listener", required=True),
    Option("port", PORT, "By default 1883, or 8883 with TLS", may_be_empty=True),
    *_LOGIN,
    *_CLIENT_TLS,
    Option("client_id", TEXT, "By default it follows from the data folder"),
    Option("protocol", choice("auto", "5", "3.1.1"), "The MQTT version", default="auto"),
    TOPIC,
    Option("only_log", OFF, "Messages are always stored"),
    *ignored("user-agent", "log", "log_error", "master_node"),
    access="admin",
    aliases=("run mqtt client",),
    check=check_topics,
    example="run msg client where broker = rest and topic = (name = plant/# and dbms = mydb and dynamic = true)",
)
def run_msg_client(session: Session, arguments: Arguments) -> None:
    """Subscribe to topics of an MQTT broker, of the built-in listener, or of POSTs."""
    _subscribe(session, _mqtt_source(session.node.config.read(), arguments), arguments)


@command(
    "run kafka consumer",
    Option("ip", HOST, "One server's host", aliases=("broker",)),
    Option("port", PORT, "Its port", default="9092"),
    Option("servers", ADDRESSES, "Several servers, in place of `ip` and `port`"),
    Option(
        "group", TEXT, "The consumer group. Operators that name the same one share its records", aliases=("group_id",)
    ),
    Option("reset", choice("earliest", "latest"), "Where a new group starts", default="earliest"),
    *_LOGIN,
    Option("sasl_mechanism", choice("plain", "scram-sha-256", "scram-sha-512"), "How to log in", default="plain"),
    *_CLIENT_TLS,
    Option(
        "path_from",
        Kind("topic, key or header:<name>", _path_source),
        "What gives a record's path in the namespace",
        default="topic",
    ),
    Option("kafka_topic", TEXT, "With a path from the key or a header: the Kafka topic to read"),
    TOPIC,
    *ignored("threads", "log", "master_node"),
    access="admin",
    check=partial(check_topics, to_filter=to_path),
    example="run kafka consumer where ip = 127.0.0.1 and port = 9092 and topic = (name = plant.# and dynamic = true)",
)
def run_kafka_consumer(session: Session, arguments: Arguments) -> None:
    """Subscribe to Kafka topics. In their names, `.` separates the levels."""
    if bool(arguments["ip"]) == bool(arguments["servers"]):
        raise CommandError("expected one of the options ip and servers in `run kafka consumer`", BAD_SYNTAX)
    source = KafkaSource(
        servers=",".join(arguments["servers"] or [join_address(arguments["ip"], arguments["port"])]),
        sasl_mechanism=arguments["sasl_mechanism"].upper(),
        tls=_tls(arguments),
        **{name: arguments[name] for name in ("group", "reset", "user", "password", "path_from", "kafka_topic")},
    )
    _subscribe(session, source, arguments, partial(kafka_filter, source))


@command(
    "exit msg client",
    positional=(Option("id", _ID_OR_ALL, required=True),),
    access="admin",
    aliases=("exit mqtt",),
    example="exit msg client all",
)
def exit_msg_client(session: Session, arguments: Arguments) -> None:
    """End one subscription, or all of them. Stored rows stay."""
    id = arguments["id"]
    session.apply_subscriptions()
    with session.node.config.edit() as config:
        kept = [each for each in config.subscriptions if id not in ("all", each.id)]
        if id != "all" and kept == config.subscriptions and not session.trusted:
            raise CommandError(f"no subscription has the id {id}: see `get msg client`")
        config.subscriptions = kept
    await_source(session.node)


@command(
    "run message broker",
    Option("ip", HOST, "The address to listen on. By default 127.0.0.1", aliases=("internal_ip",), may_be_empty=True),
    Option("port", PORT, "By default 1883", aliases=("internal_port",), may_be_empty=True),
    Option("external_ip", HOST, "Used if there is no `ip`", may_be_empty=True),
    Option("external_port", PORT, "Used if there is no `port`", may_be_empty=True),
    Option("tls", BOOLEAN, "Use TLS. `tls_cert` implies it", aliases=("enable_tls",)),
    *_OWN_CERTIFICATE,
    Option("tls_ca", FILE, "Ask each client for a certificate that this authority signed", aliases=("users_ca",)),
    *ignored("bind", "threads"),
    access="admin",
    example="run message broker where port = 32150",
)
def run_message_broker(session: Session, arguments: Arguments) -> None:
    """Start or move the built-in MQTT listener. It stores what a `broker = local` subscription matches."""
    _require_ingest(session.node.config.read())
    listener = Listener(
        arguments["ip"] or arguments["external_ip"] or "127.0.0.1",
        arguments["port"] or arguments["external_port"] or 1883,
        _tls(arguments),
        session.trusted,
    )
    if listener.tls and not listener.tls.cert:
        raise CommandError("expected tls_cert, which a listener needs for TLS", BAD_SYNTAX)
    with session.node.config.edit() as config:
        before, config.listener = config.listener, listener
    session.made.listener = True
    if (trouble := await_source(session.node, LISTENER)) and not session.trusted:
        with session.node.config.edit() as config:
            config.listener = before
        await_source(session.node, LISTENER if before else None)
        raise CommandError(f"the listener did not start, so nothing has changed: {trouble}")


@command("exit message broker", access="admin", aliases=("exit broker",))
def exit_message_broker(session: Session, arguments: Arguments) -> None:
    """Stop the built-in MQTT listener."""
    with session.node.config.edit() as config:
        config.listener = None
    await_source(session.node)


def _subscribe(session: Session, source: Source, arguments: Arguments, to_filter: Callable[[str], str] = str) -> None:
    _require_ingest(session.node.config.read())
    rules = make_rules(
        arguments["topic"],
        lambda id: _mapping_policy(session, id),
        lambda: str(session.variables.value("!default_dbms")),
        to_filter,
    )
    session.subscribe((source, rules))


def _require_ingest(config: Config) -> None:
    if not config.identity.ingests:
        raise CommandError(f"a {config.identity.role} node takes no messages: send this to an operator")


def _mapping_policy(session: Session, id: str) -> dict[str, Any]:
    refresh_ledger(session.node)
    with view_after(session.node.ledger, session.made.waiting) as catalog:
        if (policy := catalog.policies.get(id)) and policy.type == "mapping":
            return copy.deepcopy(policy.body)
    raise HeadraceError(f"expected the id of a mapping policy, found {show(id)}: add it with `blockchain insert`")


def _mqtt_source(config: Config, arguments: Arguments) -> Source:
    host, tls = arguments["broker"], _tls(arguments)
    port = arguments["port"] or (8883 if tls else 1883)
    own = host == config.identity.host or host in ("localhost", "127.0.0.1")
    if host == REST or (own and port == config.identity.port):
        return RestSource()
    listener = config.listener
    if host == LISTENER or (listener and port == listener.port and (own or host == listener.host)):
        return ListenerSource()
    if arguments["password"] and not arguments["user"]:
        raise CommandError("expected a user with the password", BAD_SYNTAX)
    login = {name: arguments[name] for name in ("user", "password", "client_id", "protocol")}
    return MqttSource(host, port, tls=tls, **login)


def _tls(arguments: Arguments) -> Tls | None:
    tls = Tls(arguments["tls_ca"], arguments["tls_cert"], arguments["tls_key"])
    if tls.key and not tls.cert:
        raise CommandError("expected tls_cert with tls_key", BAD_SYNTAX)
    return tls if arguments["tls"] or (arguments["tls"] is None and tls != Tls()) else None
