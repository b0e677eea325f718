"""librdkafka's mock cluster. It serves other processes over loopback TCP, and keeps about 5 MB in each partition."""

import pytest
from confluent_kafka import Producer


class Kafka:
    """The cluster lives inside this producer. A topic is made, with four partitions, by its first record."""

    def __init__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 0, "queue.buffering.max.messages": 0})
        (broker,) = self.producer.list_topics(timeout=10).brokers.values()
        self.host, self.port = broker.host, broker.port
        self.servers = f"{self.host}:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def publish(self, topic, payload, **options):
        """Send one payload or a list, and wait until the cluster has them. Options: key, headers, partition."""
        for value in payload if isinstance(payload, list) else [payload]:
            self.producer.produce(topic, value, **options)
        assert self.producer.flush(30) == 0

    def stop(self):
        self.producer = None


@pytest.fixture(scope="session")
def kafka():
    with Kafka() as cluster:
        yield cluster
