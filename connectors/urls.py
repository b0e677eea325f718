"""Sources as one URL, for the command line. A `#` in one is the wildcard, not the start of a fragment."""

from urllib.parse import parse_qsl, unquote, urlsplit

from connectors.kafka_topics import kafka_filter
from storage.config.sources import KafkaSource, MqttSource, Tls
from storage.errors import HeadraceError
from storage.topics import check_filter

_TLS_OPTIONS = ("ca", "cert", "key")


class _Url:
    """Errors quote no part that could hold a password."""

    def __init__(self, url: str, scheme: str, options: tuple[str, ...]) -> None:
        self.form = f"{scheme}[s]://[user:password@]host[:port]/topic"
        given, _, rest = url.strip().partition("://")
        if given.lower() not in (scheme, scheme + "s"):
            raise HeadraceError(f"expected a URL like {self.form}")
        rest, _, query = rest.partition("?")
        authority, _, path = rest.partition("/")
        login, _, self._hosts = authority.rpartition("@")
        user, has_password, password = login.partition(":")
        self.user = unquote(user) or None
        self.password = unquote(password) if has_password else None
        self.topic = unquote(path) or "#"
        self.options = {name.lower(): value for name, value in parse_qsl(query.replace("+", "%2B"), True)}
        if self.options.keys() - {*options, *_TLS_OPTIONS}:
            raise HeadraceError(f"the URL has an unknown option: expected {', '.join(options + _TLS_OPTIONS)}")
        files = {name: self.options.pop(name) for name in _TLS_OPTIONS if name in self.options}
        self.tls = Tls(**files) if files or given.lower() != scheme else None

    def addresses(self, default_port: int) -> list[tuple[str, int]]:
        try:
            parts = [urlsplit(f"//{address}", allow_fragments=False) for address in self._hosts.split(",")]
            if all(part.hostname for part in parts):
                return [(str(part.hostname), part.port or default_port) for part in parts]
        except ValueError:
            pass
        raise HeadraceError(f"the URL has a bad host or port: expected {self.form}, with / and ? in a password as %XX")


def parse_mqtt_url(url: str) -> tuple[MqttSource, str]:
    parsed = _Url(url, "mqtt", ("client_id", "protocol"))
    (host, port), *others = parsed.addresses(8883 if parsed.tls else 1883)
    if others:
        raise HeadraceError("an MQTT URL names one broker")
    source = MqttSource(host, port, parsed.user, parsed.password, parsed.tls, **parsed.options)
    if source.protocol not in ("auto", "5", "3.1.1"):
        raise HeadraceError(f"protocol is auto, 5 or 3.1.1, not {source.protocol!r}")
    check_filter(parsed.topic)
    return source, parsed.topic


def parse_kafka_url(url: str) -> tuple[KafkaSource, str]:
    parsed = _Url(url, "kafka", ("group", "reset", "sasl_mechanism", "path_from", "kafka_topic"))
    servers = ",".join(f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in parsed.addresses(9092))
    source = KafkaSource(servers, user=parsed.user, password=parsed.password, tls=parsed.tls, **parsed.options)
    return source, kafka_filter(source, parsed.topic)
