import socket

import pytest

from connectors.mqtt.packets import HEADER_BYTES, Packet
from connectors.mqtt.session import saved_sessions
from storage.config.sources import MqttSource, Tls
from tests.connectors.rig import Rig, Wire, certificate, publish_packet, subscriptions
from tests.support.mosquitto import Mosquitto
from tests.support.tools import wait_for

both_versions = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker") as broker:
        yield broker


@pytest.fixture
def scripted():
    """A port where the test itself plays the broker, and a function that gives it the next connection."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        yield server.getsockname()[1], lambda: Wire(server.accept()[0])


def at(broker, **options):
    return MqttSource(broker.host, broker.port, **options)


@both_versions
def test_messages_are_journalled_once_and_in_order_across_a_restart(rig, broker, protocol):
    source = at(broker, protocol=protocol)
    rig.subscribe(source, "plant/#")
    broker.publish("plant/a", list(range(500)))
    rig.payloads_until(b"499")
    rig.stop()
    broker.publish("plant/a", list(range(500, 1000)), qos=2)
    rig.start()
    assert rig.payloads_until(b"999") == [b"%d" % n for n in range(1000)]
    times = [time for batch in rig.batches() for time in batch.times]
    assert times == sorted(set(times))
    assert {batch.source for batch in rig.batches()} == {source.key}


@both_versions
def test_overlapping_filters_give_one_copy(rig, broker, protocol):
    rig.subscribe(at(broker, protocol=protocol), "a/#", "a/b", "x/+/z", "x/y/+")
    for topic in ("a/b", "a/b", "x/y/z", "x/other/other", "x/1/z", "x/y/1"):
        broker.publish(topic, topic)
    assert rig.payloads_until(b"x/y/1") == [b"a/b", b"a/b", b"x/y/z", b"x/1/z", b"x/y/1"]


@both_versions
def test_only_a_replay_of_the_last_payload_is_skipped(rig, broker, protocol):
    source = at(broker, protocol=protocol)
    broker.publish("plant/same", "1", "-r")
    rig.subscribe(source, "plant/#")
    broker.publish("plant/same", "1", "-r")
    broker.publish("plant/changed", "2", "-r")
    assert rig.payloads_until(b"2") == [b"1", b"1", b"2"]
    rig.stop()
    broker.publish("plant/changed", "3", "-r", qos=0)  # Not queued: only the replay brings it.
    broker.publish("plant/queued", "4", "-r")
    rig.start()
    rig.connected(source.key)
    broker.publish("plant/end", "end")
    assert sorted(rig.payloads_until(b"end")) == [b"1", b"1", b"2", b"3", b"4", b"end"]
    assert rig.status(source.key).skipped_retained == 2


def test_a_filter_removed_while_the_node_was_down_is_unsubscribed(rig, broker):
    source = at(broker)
    rig.subscribe(source, "old/#", "kept/#")
    rig.stop()
    with rig.config.edit() as config:
        config.subscriptions = subscriptions(source, "kept/#")
    rig.start()
    rig.connected(source.key)
    broker.publish("old/a", "old")
    broker.publish("kept/a", "kept")
    assert rig.payloads_until(b"kept") == [b"kept"]


@pytest.mark.parametrize("while_down", [False, True])
def test_a_removed_source_leaves_no_subscription_at_the_broker(rig, broker, while_down):
    source = at(broker)
    rig.subscribe(source, "plant/#")
    if while_down:
        rig.stop()
    with rig.config.edit() as config:
        config.subscriptions = []
    rig.start() if while_down else rig.intake.reconcile(rig.config.read())
    assert rig.intake.status() == {}
    wait_for(lambda: not saved_sessions(rig.journal))
    broker.publish("plant/a", "unwanted")
    rig.subscribe(source, "plant/#")
    broker.publish("plant/a", "wanted")
    assert rig.payloads_until(b"wanted") == [b"wanted"]


def test_a_broker_that_restarts_is_reported_and_found_again(rig, broker):
    source = at(broker)
    rig.subscribe(source, "plant/#")
    broker.stop()
    rig.trouble(source.key, "Connection refused")
    assert not rig.status(source.key).connected
    (broker.folder / "mosquitto.db").unlink()
    broker.start()
    rig.connected(source.key)
    broker.publish("plant/a", "1")
    assert rig.payloads_until(b"1") == [b"1"]
    assert rig.status(source.key).detail == ""


def test_login_and_tls(rig, tmp_path):
    cert, key = certificate(tmp_path)
    with Mosquitto(tmp_path / "broker", {"demo": "right!"}, [f"certfile {cert}", f"keyfile {key}"]) as broker:
        for options, words in [
            ({"password": "right!", "tls": Tls()}, "certificate verify failed"),
            ({"password": "right!"}, "check the port and TLS"),
            ({"password": "right!", "tls": Tls("missing.pem")}, "cannot load the TLS files missing.pem"),
            ({"password": "wrong!", "tls": Tls(cert)}, "refused the connection: Not authorized"),
        ]:
            source = at(broker, user="demo", **options)
            rig.subscribe(source, "#", wait=False)
            rig.trouble(source.key, words)
        rig.subscribe(at(broker, user="demo", password="right!", tls=Tls(cert)), "#")
        large = b"x" * 3_000_000
        broker.publish("plant/a", large, "--cafile", cert, "-u", "demo", "-P", "right!")
        assert rig.payloads_until(large) == [large]


def test_a_full_journal_holds_messages_back_until_there_is_room(rig, broker):
    source = at(broker)
    rig.subscribe(source, "plant/#")
    rig.limit(journal_bytes=0)
    broker.publish("plant/a", list(range(100)))
    rig.trouble(source.key, "journal_bytes")
    rig.stop()  # Nothing was acknowledged, so the broker still has them.
    rig.start()
    rig.trouble(source.key, "journal_bytes")
    assert rig.messages() == []
    rig.limit(journal_bytes=2**30)
    assert rig.payloads_until(b"99") == [b"%d" % n for n in range(100)]


def test_an_oversize_message_is_cut_and_the_next_is_whole(rig, broker):
    rig.limit(message_bytes=1000)
    rig.subscribe(at(broker), "plant/#")
    broker.publish("plant/a", b"x" * 5_000_000)
    broker.publish("plant/a", "next")
    cut, _ = rig.payloads_until(b"next")
    assert 1000 < len(cut) <= 1000 + HEADER_BYTES


def test_two_nodes_share_a_subscription(rig, broker, tmp_path):
    other = Rig(tmp_path / "other")
    for member in (rig, other):
        member.subscribe(at(broker), "$share/plant/plant/#", "$share/plant/plant/a")
    broker.publish("plant/a", list(range(200)))
    wait_for(lambda: len(rig.messages()) + len(other.messages()) >= 200)
    other.stop()
    assert rig.messages()
    assert other.messages()
    assert sorted(int(payload) for _, payload in rig.messages() + other.messages()) == list(range(200))


def test_an_old_broker_and_a_refused_filter(rig, scripted):
    port, next_connection = scripted
    source = MqttSource("127.0.0.1", port)
    rig.subscribe(source, "plant/#", wait=False)
    wire = next_connection()
    assert wire.read().body[6] == 5
    wire.send(b"\x20\x02\x00\x01")
    wire = next_connection()
    assert wire.read().body[6] == 4
    request = wire.ask(b"\x20\x02\x00\x00")
    assert not rig.status(source.key).connected
    wire.send(Packet(0x90, request.body[:2] + b"\x80").encode())
    rig.trouble(source.key, "refused the filter 'plant/#'")
    wire.send(Packet(0x90, wire.read().body[:2] + b"\x01").encode())
    rig.connected(source.key)

    assert wire.ask(publish_packet("plant/a", b"1", number=7)) == (0x40, b"\x00\x07")
    assert rig.messages() == [("plant/a", b"1")]
    rig.subscribe(source, "plant/#", "office/#", wait=False)
    assert not rig.status(source.key).connected
    wire.close()
