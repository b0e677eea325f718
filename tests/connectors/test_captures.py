import io
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectors import captures
from connectors.capture_lines import format_line
from connectors.captures import read_capture, record
from storage import clock
from storage.config.sources import MqttSource
from storage.errors import HeadraceError, LimitError
from tests.support.mosquitto import Mosquitto
from tests.support.tools import free_port, require, wait_for

NOON = 1_767_268_800 * clock.SECOND  # 2026-01-01T12:00:00Z
OURS = format_line("a/b", b'{"v": 1}', NOON) + format_line("a/c", b"on", NOON + 1)
VERBOSE = b'a/b {"v": 1}\na/c on\n'


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("captures") / "capture"


def read(path, data):
    path.write_bytes(data)
    batches = [batch for batch, _ in read_capture(path)]
    return [message for batch in batches for message in zip(batch.topics, batch.payloads, batch.times, strict=True)]


@given(st.lists(st.tuples(st.text(min_size=1), st.binary() | st.text().map(str.encode), st.integers(0, 2 * NOON))))
def test_what_is_written_is_read_back(path, messages):
    assert read(path, b"".join(format_line(*message) for message in messages)) == messages


@pytest.mark.parametrize("clean", [OURS, VERBOSE])
@pytest.mark.parametrize("block_bytes", [1, 2**20])
def test_files_as_editors_save_them(path, clean, block_bytes, monkeypatch):
    monkeypatch.setattr(captures, "_BLOCK_BYTES", block_bytes)
    for data in (
        clean.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + clean,
        b"\n" + clean.replace(b"\n", b"\n \n\n"),
        clean.rstrip(),
        clean.replace(b"\n", b"\r"),
        b"# From line 1\n" + clean,
        clean.replace(b'"topic"', b'"Topic"'),
    ):
        assert [message[:2] for message in read(path, data)] == [("a/b", b'{"v": 1}'), ("a/c", b"on")]


@pytest.mark.parametrize(
    "time",
    ['"2026-01-01 12:00:00"', '"2026-01-01T13:00:00.000000Z+0100"', NOON // 10**6, NOON / 10**3, NOON, NOON * 1000],
)
def test_forms_of_time(path, time):
    line = f'{{"topic": "a", "payload": {{"v": 1.10}}, "time": {time}}}'
    assert read(path, line.encode()) == [("a", b'{"v": 1.10}', NOON)]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b'{"topic": "a", "payl', "expected a JSON object"),
        (b"a/b 1", "expected a JSON object"),
        (b'{"payload": "1"}', "expected a topic"),
        (b'{"topic": "a"}', "expected payload"),
        (b'{"topic": "a", "payload_base64": "!"}', "not base64"),
        (b'{"topic": "a", "payload": "1", "time": "noon"}', "neither ISO 8601 nor an epoch"),
    ],
)
def test_a_bad_line_is_named_after_those_before_it_are_given(path, line, words, monkeypatch):
    monkeypatch.setattr(captures, "_BLOCK_BYTES", 300)
    path.write_bytes(OURS * 10 + b"\n" + line + b"\n" + OURS)
    given = []
    with pytest.raises(HeadraceError, match=f"line 22: .*{words}"):
        for batch, _ in read_capture(path):
            given += batch.topics
    assert len(given) == 20


@pytest.mark.parametrize("first", ['"2026-01-01T00:00:00Z"', '"2026-01-01T00:00:00"', "1767225600", "1767225600e3"])
def test_lines_may_differ_in_their_form_of_time(path, first):
    times = [first, '"2026-01-01T01:00:00+01:00"', '"2026-01-01 00:00:00"', "1767225600000000000", "null"]
    before = clock.now()
    lines = [f'{{"topic": "a", "payload": "1", "time": {time}}}' for time in times]
    *given_times, stamped = (time for _, _, time in read(path, "\n".join(lines).encode()))
    assert given_times == [1767225600 * clock.SECOND] * 4 and stamped >= before
    with pytest.raises(HeadraceError, match="line 1: the time"):
        read(path, b'{"topic": "a", "payload": "1", "time": -1e308}')


def test_other_files(path, monkeypatch):
    with pytest.raises(HeadraceError, match="line 3: expected a topic, a space"):
        read(path, VERBOSE + b"21.5\n")
    with pytest.raises(HeadraceError, match=r"line 2: .* JSON on every line"):
        read(path, b"A title\n" + OURS.replace(b'","', b'", "'))
    with pytest.raises(HeadraceError, match="as UTF-8"):
        read(path, OURS.decode().encode("utf-16"))
    with pytest.raises(HeadraceError, match="No such file"):
        list(read_capture(path.with_name("missing")))
    monkeypatch.setattr(captures, "_BLOCK_BYTES", 100)
    monkeypatch.setattr(captures, "_LINE_BYTES", 1000)
    with pytest.raises(LimitError, match="line 3"):
        read(path, VERBOSE + b"a " + b"x" * 5000)


def test_damaged_captures_are_read_or_refused_with_a_line(path):
    rng, refused = random.Random(4), 0
    others = b'{"tst":1767268800.5,"topic":"a","payload":"\\ud83d\\ude00\\udc80"}\n' + format_line("a", b"\xff", NOON)
    pieces = [b"", b"\n", b'"', b"\\", b"\xff", b"\0", b"[" * 2000, b"e999", b"\\ud800", b"-", b"9" * 30, b"null", b"0"]
    for _ in range(3000):
        data = bytearray(rng.choice([OURS, VERBOSE, others]))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 3)] = rng.choice(pieces)
        try:
            assert all(topic.encode() and 0 <= time < 2**63 for topic, _, time in read(path, data))
        except HeadraceError as error:
            assert ", line " in str(error)
            refused += 1
    assert 0 < refused < 3000


def test_recording_and_mosquitto_sub_give_the_same_messages(path, tmp_path):
    sent = [("a/1", b'{\n  "v": [\n    1\n  ]\n}'), ("a/2", b""), ("a/3", 'é "q" \\'.encode())]
    sent.append(("a/4", b"\xff\xfe"))
    started, out = clock.now(), io.BytesIO()
    with Mosquitto(tmp_path) as broker, ThreadPoolExecutor() as pool:
        command = [
            require("mosquitto_sub"),
            "-h",
            broker.host,
            "-p",
            str(broker.port),
            "-t",
            "a/#",
            "-C",
            "4",
            "-W",
            "60",
        ]
        saved = [pool.submit(subprocess.check_output, command + form) for form in (["-v"], ["-F", "%j"])]
        count = pool.submit(record, MqttSource(broker.host, broker.port), ["a/#", "a/1"], out, count=4, seconds=60)
        wait_for(lambda: broker.log.read_text().count(" a/#") == 3)
        for message in sent:
            broker.publish(*message)
        assert count.result() == 4
        for data in (out.getvalue(), *(future.result() for future in saved)):
            messages = read(path, data)
            assert [message[:2] for message in messages] == sent
            assert all(started <= time <= clock.now() + 4 for *_, time in messages)


def test_recording_from_no_broker():
    with pytest.raises(HeadraceError, match="cannot connect"):
        record(MqttSource("127.0.0.1", free_port()), ["#"], io.BytesIO())
