"""All that a soak runs against: an operator with every source and both stores, its master, and their servers."""

import sqlite3
from contextlib import ExitStack, closing

from confluent_kafka import Consumer, TopicPartition

from tests.soak.disk import Disk
from tests.soak.messages import DATABASES, Book, remapped, table_name
from tests.soak.proxy import HOST, Proxy
from tests.soak.senders import KAFKA_TOPICS, HttpSender, KafkaSender, MqttSender, count_deliveries
from tests.soak.traps import Traps
from tests.support.kafka import Kafka
from tests.support.mosquitto import Mosquitto
from tests.support.node import RunningNode
from tests.support.postgres import Postgres
from tests.support.tools import free_port, wait_for

PATIENCE_SECONDS = 90

_TOPICS = " and ".join(f"topic = (name = {dbms}/# and dbms = {dbms} and dynamic = true)" for dbms in DATABASES)


class Plant(ExitStack):
    """Every connection but Kafka's goes through one of `links`. Kafka tells its clients where to connect."""

    def __init__(self, folder, seed, mount=True):
        super().__init__()
        self.books = {source: Book(source, seed) for source in ("post", "put", "mosquitto", "listener", "kafka")}
        self.books["remapped"] = Book("remapped", seed, remapped)
        self._partitioned = set()
        with ExitStack() as undo:
            undo.push(self)
            self._start(folder, mount)
            undo.pop_all()

    def senders(self):
        """With each one's share of the messages."""
        books, http = self.books, self.links["http"].port
        return {
            HttpSender(books["post"], http): 0.015,
            HttpSender(books["post"], http): 0.015,
            HttpSender(books["put"], http): 0.015,
            MqttSender(books["mosquitto"], self.broker.port, to_node=False): 0.25,
            MqttSender(books["listener"], self.links["listener"].port, to_node=True): 0.455,
            KafkaSender(books["kafka"], self.kafka): 0.25,
        }

    def acknowledged(self):
        return sum(book.acknowledged.count(1) for book in self.books.values())

    def drift(self):
        for source, book in self.books.items():
            book.era += source != "remapped"

    def partition(self):
        """Give two sources' present tables daily partitions, which moves the rows that they have."""
        for source in ("listener", "post"):
            if (name := table_name(source, self.books[source].era)) not in self._partitioned:
                self._partitioned.add(name)
                for dbms in DATABASES:
                    self.node.command(f"partition {dbms} {name}_1 using timestamp by 1 day")

    def remap(self):
        book = self.books["remapped"]
        book.era += 1
        self.node.command(
            "run msg client where broker = rest and topic = (name = postgres/remapped_0 and dbms = postgres and"
            ' table = remapped_0_1 and column.n.int = "bring [n]" and column.timestamp.timestamp = "bring [ts]" and'
            f" column.mapping.int = {book.era})"
        )

    def shows(self, words):
        """Wait until /health has a problem with these words."""
        wait_for(lambda: any(words in problem for problem in self.node.health().get("problems", ())), PATIENCE_SECONDS)

    def recover(self):
        """Wait until all is connected again. A backlog may remain, and Kafka's group may still be forming."""

        def is_connected():
            health = self.node.health()
            return (
                health.get("ready")
                and all(database["up"] for database in health["databases"].values())
                and all(source["connected"] for key, source in health["sources"].items() if "kafka" not in key)
            )

        wait_for(is_connected, PATIENCE_SECONDS)

    def kafka_lag(self):
        """How many records the node has yet to commit to its group."""
        partitions = [TopicPartition(topic, number) for topic in KAFKA_TOPICS for number in range(4)]
        committed = self._observer.committed(partitions, timeout=PATIENCE_SECONDS)
        return len(self.books["kafka"]) - sum(max(partition.offset, 0) for partition in committed)

    def sqlite(self):
        return closing(sqlite3.connect(self.node.folder / "databases" / "sqlite.db", timeout=PATIENCE_SECONDS))

    def ask_directly(self, dbms, sql):
        """One row of whole numbers, from the database itself."""
        if dbms == "postgres":
            (line,) = self.postgres.psql(self.postgres.url("postgres"), sql)
            return tuple(map(int, line.split("|")))
        with self.sqlite() as connection:
            return connection.execute(sql).fetchone()

    def _start(self, folder, mount):
        self.traps = Traps(folder / "traps")
        self.disk = self.enter_context(Disk(folder / "disk", mount))
        self.master = self._node(folder, "master", folder, "--role", "master").start(wait=False)
        self.postgres = self.enter_context(Postgres(durable=True))
        self.broker = self.enter_context(Mosquitto(folder / "mosquitto"))
        self.kafka = self.enter_context(Kafka())
        for topic in KAFKA_TOPICS:
            self.kafka.producer.list_topics(topic, timeout=PATIENCE_SECONDS)  # Asking makes it.
        self._observer = Consumer({"bootstrap.servers": self.kafka.servers, "group.id": "soak", "log_level": 0})
        self.callback(self._observer.close)
        listener = free_port()
        self.links = {
            "master": Proxy(self.master.port),
            "postgres": Proxy(self.postgres.port),
            "mosquitto": Proxy(self.broker.port, lambda: count_deliveries(self.books["mosquitto"])),
            "listener": Proxy(listener),
        }
        ports = {name: link.port for name, link in self.links.items()}
        script = f"""
            connect dbms sqlite where type = sqlite
            <connect dbms postgres where type = psql and port = {ports["postgres"]} and sslmode = disable and
                user = {self.postgres.user} and password = {self.postgres.password}>
            run message broker where port = {listener}
            run msg client where broker = rest and {_TOPICS}
            run msg client where broker = local and {_TOPICS}
            run msg client where broker = {HOST} and port = {ports["mosquitto"]} and {_TOPICS}
            <run kafka consumer where servers = {self.kafka.servers} and group = soak and path_from = key and
                kafka_topic = "soak.#" and {_TOPICS}>
        """
        flags = "--role", "operator", "--master", f"{HOST}:{ports['master']}"
        self.node = self._node(folder, "operator", self.disk.path, *flags, script=script)
        self.links["http"] = Proxy(self.node.port)
        for link in self.links.values():
            self.enter_context(link)
        self.master.wait_ready()
        self.node.start()
        self.recover()

    def _node(self, folder, name, disk, *flags, script=None):
        node = RunningNode(folder / name, *flags, script=script, env=self.traps.env)
        node.folder = disk / name  # Its log and script stay off the disk that gets full.
        self.callback(node.http.close)
        self.callback(node.kill)
        return node
