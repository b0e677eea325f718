import random

import pytest

from connectors.arrivals import Arrivals
from connectors.memo import Memo
from connectors.mqtt.framing import Framer
from connectors.mqtt.packets import PUBLISH, PacketError, decode_topic
from tests.connectors.rig import publish_packet

SIZES = (0, 1, 5, 100, 120, 127, 128, 300, 16_370, 16_384, 40_000)


def frame(chunks, v5, plain=True, limit=2**20, cut=False):
    """The messages, the ids to acknowledge, the other packets, and whether the stream was refused."""
    arrivals, others = Arrivals(), []
    framer = Framer(arrivals, Memo(decode_topic), limit, cut)
    framer.begin(v5)
    if not plain:
        framer._plain = (-1, -1)
    try:
        for chunk in chunks:
            framer.feed(chunk)
            while packet := framer.next_packet():
                if packet.first & 0xF0 != PUBLISH:
                    others.append(packet)
                    continue
                message = framer.parse_publish(packet)
                arrivals.add(message.topic, message.payload)
                framer.ids += [message.id] * (message.qos == 1)
            assert framer.unread <= limit + len(chunk) + 5
        refused = False
    except PacketError:
        refused = True
    return list(zip(arrivals.topics, arrivals.payloads, strict=True)), framer.ids, others, refused


def conversation(rng, v5, sizes):
    messages, ids, stream = [], [], b""
    for number in range(1, rng.randint(2, 15)):
        topic, qos = rng.choice(["a", "plant/é/温度", "x" * 300]), rng.choice([0, 1, 1, 2])
        messages.append((topic, rng.randbytes(rng.choice(sizes))))
        ids += [number.to_bytes(2)] * (qos == 1)
        stream += publish_packet(
            *messages[-1], qos, number, v5, rng.choice([0, 0, 0, 1, 8]), rng.choice([b"", b"\1\1"])
        )
        stream += b"\xc0\x00" * (rng.random() < 0.2)
    return messages, ids, stream


def chopped(rng, stream):
    cuts = sorted(rng.choices(range(len(stream)), k=rng.choice([0, 3, 60])))
    return [stream[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


@pytest.mark.parametrize("v5", [False, True])
def test_any_split_of_the_stream_gives_the_messages_sent(v5):
    rng = random.Random(1)
    for _ in range(300):
        messages, ids, stream = conversation(rng, v5, SIZES)
        got, got_ids, _, refused = frame(chopped(rng, stream), v5)
        assert (got, got_ids, refused) == (messages, ids, False)


@pytest.mark.parametrize("v5", [False, True])
def test_the_fast_loop_and_the_general_path_agree_on_damaged_streams(v5):
    rng = random.Random(2)
    for _ in range(2000):
        stream = bytearray(conversation(rng, v5, SIZES[:3])[2])
        for _ in range(rng.randint(1, 4)):
            stream[rng.randrange(min(len(stream), 60))] = rng.choice([0, 1, 2, 0x30, 0x32, 0x80, 0xFF])
        assert frame(chopped(rng, bytes(stream)), v5) == frame([bytes(stream)], v5, plain=False)


def test_cutting_long_packets_keeps_their_start_and_all_other_packets():
    rng = random.Random(3)
    for _ in range(300):
        messages, ids, stream = conversation(rng, True, (3, 19_000, 20_000, 90_000))
        got, got_ids, _, refused = frame(chopped(rng, stream), True, limit=20_000, cut=True)
        assert (got_ids, refused) == (ids, False)
        for (topic, sent), (got_topic, payload) in zip(messages, got, strict=True):
            assert got_topic == topic
            assert payload == sent or (19_600 < len(payload) < 20_000 and sent.startswith(payload))
