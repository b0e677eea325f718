import re
import uuid

import pytest

from connectors import kafka as kafka_module
from connectors.kafka_offsets import Offsets
from connectors.kafka_topics import pattern
from storage.config.sources import KafkaSource, Tls
from tests.connectors.rig import Rig
from tests.support.kafka import Kafka
from tests.support.tools import free_port, wait_for


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture(autouse=True)
def quick_rebalances(monkeypatch):
    """The mock cluster waits out the session timeout at every rebalance."""
    settings = kafka_module._settings
    quick = {"session.timeout.ms": 2500, "heartbeat.interval.ms": 200}
    monkeypatch.setattr(kafka_module, "_settings", lambda *arguments: settings(*arguments) | quick)


def numbers(start, stop):
    return [b"%d" % number for number in range(start, stop)]


def test_the_journal_alone_knows_the_offsets_and_new_topics_are_found(rig, kafka, name, monkeypatch):
    monkeypatch.setattr(Offsets, "commit", lambda *_, **__: None)  # As if it always crashed just before.
    source = KafkaSource(kafka.servers)
    kafka.publish(f"{name}.line1.temp", [*numbers(0, 100), None], partition=0)
    kafka.publish(f"{name}x.other", b"unwanted")
    rig.subscribe(source, f"{name}/#")
    rig.payloads_until(b"")
    rig.limit(journal_bytes=0)
    kafka.publish(f"{name}.line1.temp", numbers(100, 200), partition=0)
    rig.trouble(source.key, "journal_bytes")
    rig.limit(journal_bytes=2**30)
    rig.payloads_until(b"199")
    kafka.publish(f"{name}.line2.temp", b"later")
    assert rig.payloads_until(b"later") == [*numbers(0, 100), b"", *numbers(100, 200), b"later"]
    assert {topic for topic, _ in rig.messages()} == {f"{name}/line1/temp", f"{name}/line2/temp"}


def test_members_that_join_and_leave_store_each_record_once(rig, kafka, name, tmp_path):
    source, other, sent = KafkaSource(kafka.servers, group=name), Rig(tmp_path / "other"), []

    def send_until(done):
        def send():
            for partition in range(4):
                sent.append(b"%d" % len(sent))
                kafka.publish(name, sent[-1], partition=partition)
            return done()

        wait_for(send, 60)

    rig.subscribe(source, name)
    send_until(lambda: rig.status(source.key).received)
    other.subscribe(source, name)
    send_until(lambda: other.status(source.key).received > 20)
    other.stop()
    send_until(lambda: True)
    wait_for(lambda: len(rig.messages() + other.messages()) >= len(sent), 60)
    assert sorted(payload for _, payload in rig.messages() + other.messages()) == sorted(sent)


def test_paths_from_keys_and_headers_and_starting_at_the_end(rig, kafka, name, tmp_path):
    kafka.publish(name, b"old", key="plant/old", partition=0)
    latest = Rig(tmp_path / "latest")
    rig.subscribe(KafkaSource(kafka.servers, path_from="key", kafka_topic=name), "#")
    latest.subscribe(KafkaSource(kafka.servers, reset="latest", path_from="header:mqtt", kafka_topic=name), "#")
    kafka.publish(name, b"1", key="plant/10.0.0.1", headers={"mqtt": "from/header"}, partition=0)
    kafka.publish(name, b"2", partition=0)
    rig.payloads_until(b"2")
    latest.payloads_until(b"2")
    latest.stop()
    assert rig.messages() == [("plant/old", b"old"), ("plant/10.0.0.1", b"1"), (name, b"2")]
    assert latest.messages() == [("from/header", b"1"), (name, b"2")]


def test_what_stops_a_connection_is_reported_without_the_password(rig, kafka):
    for source, words in [
        (KafkaSource(f"127.0.0.1:{free_port()}"), "Connection refused"),
        (KafkaSource(kafka.servers, "tls", tls=Tls("missing.pem")), "ssl.ca.location"),
        (KafkaSource(kafka.servers, "sasl", user="demo", password="hunter2"), "SASL"),
    ]:
        rig.subscribe(source, "#", wait=False)
        rig.trouble(source.key, words)
        assert not rig.status(source.key).connected
        assert "hunter2" not in rig.status(source.key).detail


def test_a_cluster_that_goes_away_is_reported(rig):
    with Kafka() as cluster:
        source = KafkaSource(cluster.servers)
        cluster.publish("plant", b"1")
        rig.subscribe(source, "#")
    rig.trouble(source.key, "cannot reach")
    assert not rig.status(source.key).connected


def test_patterns():
    topics = ["plant", "plant.a", "plant.a.temp", "plants", "plantXa"]
    matching = {
        wanted: [t for t in topics if re.match(pattern(wanted), t)] for wanted in ("plant/#", "plant/+", "+/a/#")
    }
    assert matching == {"plant/#": topics[:3], "plant/+": ["plant.a"], "+/a/#": topics[1:3]}
