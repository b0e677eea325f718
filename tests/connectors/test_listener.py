import logging
import random
import socket
import subprocess

import pytest
from paho.mqtt import publish as paho

from connectors.listener import hub
from connectors.mqtt.packets import Packet
from storage import credentials
from storage.config.sources import LISTENER, Listener, ListenerSource, Tls
from tests.connectors.rig import Wire, certificate, connect_packet, publish_packet, string
from tests.support.mosquitto import publish
from tests.support.tools import free_port, wait_for

PING, PONG = b"\xc0\x00", (0xD0, b"")
ID_1 = b"\x00\x01"


def listen(rig, **options):
    port = free_port()
    with rig.edit() as config:
        config.listener = Listener(port=port, **options)
    rig.connected(LISTENER)
    return port


@pytest.fixture
def port(rig):
    return listen(rig)


def connected(port, *arguments, code=0, **options):
    wire = Wire.to(port)
    answer = wire.ask(connect_packet(*arguments, **options))
    assert (answer.first, answer.body[1]) == (0x20, code)
    wire.resumed = answer.body[0]
    return wire


def test_mosquitto_pub_and_paho_at_each_version_and_qos(rig, port):
    sent = []
    for qos in (0, 1, 2):
        for version in ("mqttv31", "mqttv311", "mqttv5"):
            sent.append(f"{version} {qos}")
            publish(port, "plant/a", sent[-1], "-V", version, "-r", qos=qos)
        for protocol in (4, 5):
            messages = [("plant/b", f"paho {protocol} {qos} {n}", qos) for n in range(20)]
            paho.multiple(messages, "127.0.0.1", port, protocol=protocol)
            sent += [payload for _, payload, _ in messages]
    publish(port, "plant/a", "end", "-V", "mqttv5", "-D", "publish", "user-property", "unit", "bar")
    assert sorted(rig.payloads_until(b"end")) == sorted(text.encode() for text in [*sent, "end"])


def test_a_client_that_sends_everything_before_it_reads_gets_every_acknowledgement(rig, port):
    wire = Wire.to(port)
    wire.send(connect_packet() + b"".join(publish_packet("a", b"x" * 200, number=n) for n in range(1, 20_001)))
    wire.socket.shutdown(socket.SHUT_WR)
    assert [int.from_bytes(packet.body) for packet in iter(wire.read, None)] == list(range(20_001))
    assert len(rig.messages()) == 20_000


def test_nothing_is_acknowledged_while_the_journal_is_full(rig, port):
    wire = connected(port)
    rig.limit(journal_bytes=0)
    wire.send(publish_packet("a", b"1"))
    rig.trouble(LISTENER, "journal_bytes")
    late = connected(port, "late")
    late.send(publish_packet("a", b"2"))
    wire.socket.settimeout(0.3)
    with pytest.raises(TimeoutError):
        wire.read()
    wire.socket.settimeout(30)
    rig.limit(journal_bytes=2**30)
    assert wire.read() == late.read() == (0x40, ID_1)
    assert rig.messages() == [("a", b"1"), ("a", b"2")]


@pytest.mark.parametrize("v5", [False, True])
def test_qos_2_is_stored_once_across_reconnects_and_restarts(rig, port, v5):
    def reconnect():
        rig.stop()
        rig.start()
        rig.connected(LISTENER)
        wire = connected(port, v5=v5, clean=False)
        assert wire.resumed
        return wire

    first, again = (publish_packet("a", b"same", qos=2, v5=v5, flags=flags) for flags in (0, 8))
    assert connected(port, v5=v5, clean=False).ask(first) == (0x50, ID_1)
    assert connected(port, v5=v5, clean=False).ask(again) == (0x50, ID_1)
    wire = reconnect()
    assert wire.ask(again) == (0x50, ID_1)
    assert wire.ask(b"\x62\x02" + ID_1) == (0x70, ID_1)
    assert len(rig.messages()) == 1
    wire = reconnect()
    assert wire.ask(first) == (0x50, ID_1)  # The id was released, so this is a new message.
    assert wire.ask(publish_packet("a", b"after a reboot", qos=2, v5=v5)) == (0x50, ID_1)
    assert [payload for _, payload in rig.messages()] == [b"same", b"same", b"after a reboot"]
    assert not connected(port, v5=v5).resumed


def test_wills(rig, port):
    assert connected(port, "polite", will=("state", "polite")).ask(b"\xe0\x00") is None
    returning = {"v5": True, "clean": False, "will": ("state", "returned"), "will_delay": 1}
    connected(port, "returning", **returning).close()
    back = connected(port, "returning", **returning)
    connected(port, "cut", will=("state", "cut")).close()
    assert connected(port, "asks", v5=True, will=("state", "asked")).ask(b"\xe0\x01\x04") is None
    connected(port, "late", v5=True, clean=False, will=("state", "late"), will_delay=1).close()
    silent = connected(port, "silent", v5=True, keep_alive=1, will=("state", "silent"))
    assert silent.read() == (0xE0, b"\x8d\x00")
    rig.payloads_until(b"late")
    rig.stop()
    assert back.read() == (0xE0, b"\x8b\x00")
    assert sorted(payload for _, payload in rig.messages()) == [b"asked", b"cut", b"late", b"silent"]


def test_subscribing_is_refused_and_the_connection_goes_on(port):
    wire = connected(port)
    assert wire.ask(Packet(0x82, ID_1 + (string("a/#") + b"\1") * 2).encode()) == (0x90, ID_1 + b"\x80\x80")
    assert wire.ask(Packet(0xA2, ID_1 + string("a/#")).encode()) == (0xB0, ID_1)
    assert wire.ask(PING) == PONG
    assert connected(port, v5=True).ask(Packet(0x82, ID_1 + b"\0" + string("#") + b"\1").encode()).body[2:] == b"\0\x80"
    assert wire.read() is None  # Taken over by the same client id.


def test_logins(rig, port):
    early = connected(port, "early", v5=True)
    with rig.edit() as config:
        config.authentication = True
        credentials.add_user(config, "plc", "secret", "write")
        token = credentials.add_token(config, "gateway", "admin")
        reader = credentials.add_token(config, "viewer", "read")
    assert early.read() == (0xE0, b"\x87\x00")
    for login, code in [(None, 5), (("plc", "wrong"), 4), (("viewer", reader), 5)]:
        wire = Wire.to(port)
        assert wire.ask(connect_packet(login=login) + publish_packet("a", b"refused")) == (0x20, bytes([0, code]))
        assert wire.read() is None
    gateway = connected(port, login=("gateway", token))
    wire = Wire.to(port)
    assert wire.ask(connect_packet(login=("plc", "secret")) + publish_packet("a", b"1")) == (0x20, b"\0\0")
    assert wire.read() == (0x40, ID_1)
    assert rig.messages() == [("a", b"1")]
    with rig.edit() as config:
        credentials.remove_user(config, "plc")
    assert wire.read() is None
    assert gateway.ask(PING) == PONG  # The same client id under another user was never a takeover.


def test_any_address_but_loopback_needs_a_login(rig, monkeypatch):
    monkeypatch.setattr(hub, "is_loopback", lambda host: False)
    connected(listen(rig), code=5)


def test_tls_with_client_certificates(rig, tmp_path):
    cert, key = certificate(tmp_path)
    port = listen(rig, tls=Tls(cert, cert, key))
    assert Wire.to(port).ask(connect_packet()) is None
    with pytest.raises(subprocess.CalledProcessError):
        publish(port, "a", "no certificate", "--cafile", cert)
    publish(port, "a", "1", "--cafile", cert, "--cert", cert, "--key", key)
    assert rig.messages() == [("a", b"1")]


def test_limits_on_size_connections_and_time(rig, port):
    rig.limit(message_bytes=1000, connections=2, client_seconds=1)
    idle, large = connected(port, "idle"), connected(port, "large", v5=True)
    connected(port, "third", code=3)
    assert large.ask(publish_packet("a", b"x" * 200_000, v5=True)[:100]) == (0xE0, b"\x95\x00")
    mute, slow = Wire.to(port), connected(port, "slow")
    assert slow.ask(publish_packet("a", b"half")[:-2]) is None
    assert mute.read() is None
    assert idle.ask(PING) == PONG
    assert rig.messages() == []


def test_half_sent_packets_share_one_memory_budget(rig, port, monkeypatch, caplog):
    monkeypatch.setattr(hub, "_BUFFER_BYTES", 0)  # Which leaves room for two packets.
    rig.limit(message_bytes=1_000_000)
    packet = publish_packet("a", b"x" * 1_000_000)
    sizes = (999_000, 900_000, 800_000)
    wires = [connected(port, str(size)) for size in sizes]
    for wire, size in zip(wires, sizes, strict=True):
        wire.send(packet[:size])
    wait_for(lambda: "buffers are full" in caplog.text)
    assert [wire.ask(packet[size:]) for wire, size in zip(wires, sizes, strict=True)].count((0x40, ID_1)) == 2


def test_a_port_in_use_is_reported_and_tried_again(rig):
    rig.subscribe(ListenerSource(), "#", wait=False)
    assert "run message broker" in rig.status(LISTENER).detail
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        with rig.edit() as config:
            config.listener = Listener(port=squatter.getsockname()[1])
        rig.trouble(LISTENER, "Address already in use")
    rig.connected(LISTENER)


@pytest.mark.parametrize(
    "bad",
    [
        publish_packet("a/#", b"1"),
        publish_packet("", b"1"),
        publish_packet(b"\xff", b"1"),
        publish_packet("a\0", b"1"),
        publish_packet("a", b"1", qos=3),
        b"\x32\x04\x00\x09ab",
        b"\x30\xff\xff\xff\xff\x01",
        b"\x82\x02\x00\x01",
        connect_packet(),
    ],
)
def test_what_came_before_a_malformed_packet_is_stored_and_acknowledged(rig, port, bad):
    wire = connected(port)
    assert wire.ask(publish_packet("a", b"before") + bad + publish_packet("a", b"after")) == (0x40, ID_1)
    assert wire.read() is None
    assert rig.messages() == [("a", b"before")]


def test_damaged_conversations_disturb_no_other_client(rig, port, caplog):
    rng, bystander = random.Random(7), connected(port, "bystander")
    for _ in range(600):
        v5 = rng.random() < 0.5
        talk = bytearray(connect_packet(v5=v5, clean=rng.random() < 0.5, will=("w", "gone"), login=("u", "p")))
        talk += b"".join(publish_packet("a/b", b"12", qos, v5=v5, properties=b"\1\1" * qos) for qos in range(3))
        talk += b"\x62\x02\x00\x01" + Packet(0x82, ID_1 + b"\0" * v5 + string("#") + b"\0").encode() + PING
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(talk))
            talk[at : at + rng.randint(0, 2)] = rng.randbytes(rng.randint(0, 2))
        wire = Wire.to(port)
        wire.send(talk)
        wire.socket.shutdown(socket.SHUT_WR)
        while wire.read():
            pass
        wire.close()
    assert bystander.ask(publish_packet("a", b"end")) == (0x40, ID_1)
    assert [record for record in caplog.records if record.levelno >= logging.ERROR] == []
