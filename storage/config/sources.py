"""Where messages come from. Subscriptions whose sources have the same `key` share one connection."""

from msgspec import Struct

from storage.config.rules import TopicRule

REST = "rest"
LISTENER = "local"
PUT = "put"  # Its topics are `<dbms>/<table>`, stored with no mapping.
CAPTURE = "capture"  # Matched against the filters of every source.


class Tls(Struct, frozen=True):
    ca: str | None = None  # Without one, the system's authorities are trusted.
    cert: str | None = None
    key: str | None = None


class RestSource(Struct, frozen=True, tag="rest"):
    @property
    def key(self) -> str:
        return REST


class ListenerSource(Struct, frozen=True, tag="listener"):
    @property
    def key(self) -> str:
        return LISTENER


class MqttSource(Struct, frozen=True, tag="mqtt"):
    host: str
    port: int = 1883
    user: str | None = None
    password: str | None = None
    tls: Tls | None = None
    client_id: str | None = None  # By default it follows from the data folder's id.
    protocol: str = "auto"  # `5`, `3.1.1`, or `auto`: 5 unless the broker refuses it.

    @property
    def key(self) -> str:
        return f"mqtt://{self.user + '@' if self.user else ''}{self.host}:{self.port}"


class KafkaSource(Struct, frozen=True, tag="kafka"):
    servers: str  # host:port,host:port
    group: str | None = None  # By default it follows from the data folder's id.
    reset: str = "earliest"
    user: str | None = None
    password: str | None = None
    sasl_mechanism: str = "PLAIN"
    tls: Tls | None = None
    path_from: str = "topic"  # `topic`, `key` or `header:<name>`
    # With a path from the key or a header, filters match that path, and this says which Kafka topics to read.
    kafka_topic: str | None = None

    @property
    def key(self) -> str:
        group = f"/{self.group}" if self.group else ""
        bridge = f"?kafka_topic={self.kafka_topic}" if self.kafka_topic else ""
        return f"kafka://{self.servers}{group}{bridge}"


Source = RestSource | ListenerSource | MqttSource | KafkaSource


class Subscription(Struct):
    id: int
    source: Source
    topics: list[TopicRule]
    from_startup: bool = False  # Made by a start-up script or flag, so it goes when they no longer make it.


class Listener(Struct, frozen=True):
    """The built-in MQTT listener."""

    host: str = "127.0.0.1"
    port: int = 1883
    tls: Tls | None = None
    from_startup: bool = False
