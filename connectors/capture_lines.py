"""The lines of a capture: ours, and those that `mosquitto_sub` prints with `-v`, `-F %j` or `-F %J`."""

import base64
import json
import math
from datetime import UTC, datetime
from itertools import repeat
from operator import floordiv, sub
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from connectors.arrivals import Arrivals
from storage import clock
from storage.errors import HeadraceError

Payload = TypeVar("Payload", str, Raw)

_MICROSECOND = clock.to_datetime(1) - clock.EPOCH
_LAST_TIME = clock.to_micros(datetime(9999, 1, 1, tzinfo=UTC))
_JSON_STARTS = (b"{", b"[")
_JSON_GOES_ON = (b" ", b"\t", b"{", b"}", b"[", b"]", b'"')


class _PlainLine(Struct, Generic[Payload], forbid_unknown_fields=True, gc=False):
    topic: str
    payload: Payload
    time: datetime | int | float | None = None
    # These are mosquitto_sub's.
    tst: str = ""
    qos: int = 0
    retain: int = 0
    payloadlen: int = 0
    mid: int = 0


_decode_texts = msgspec.json.Decoder(_PlainLine[str]).decode_lines
_decode_values = msgspec.json.Decoder(_PlainLine[Raw]).decode_lines
_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_time = msgspec.json.Decoder(str | int | float | None).decode


def format_line(topic: str, payload: bytes, time: int) -> bytes:
    try:
        content = {"payload": payload.decode()}
    except UnicodeDecodeError:
        content = {"payload_base64": base64.b64encode(payload).decode()}
    return msgspec.json.encode({"topic": topic, **content, "time": clock.to_iso(time)}) + b"\n"


def add_plain_block(block: bytes, arrivals: Arrivals) -> bool:
    """Take all the lines at once if each has a payload and their times are alike. Or take none, and return False."""
    try:
        lines, payloads = _plain_lines(block)
        times = _plain_times(lines)
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError):
        return False
    topics = [line.topic for line in lines]
    if not all(topics) or min(times, default=0) < 0 or max(times, default=0) > _LAST_TIME:
        return False
    arrivals.topics += topics
    arrivals.payloads += payloads
    arrivals.times += times
    return True


def _plain_lines(block: bytes) -> tuple[list[_PlainLine[Any]], list[bytes]]:
    try:
        texts = _decode_texts(block)
        return texts, [line.payload.encode() for line in texts]
    except msgspec.ValidationError:
        values = _decode_values(block)
        return values, [_payload_of(bytes(line.payload)) for line in values]


def _plain_times(lines: list[_PlainLine[Any]]) -> list[int]:
    """Empty if no line has a time. Raises TypeError or ValueError unless all are of the first one's kind."""
    times: list[Any] = [line.time for line in lines]
    if all(time is None for time in times):
        if not any(line.tst for line in lines):
            return []
        times = [datetime.fromisoformat(line.tst.replace("Z", "")) for line in lines]
    if not isinstance(times[0], datetime):
        return list(map(_from_epoch, times))
    epoch = clock.EPOCH if times[0].tzinfo else clock.EPOCH.replace(tzinfo=None)
    return list(map(floordiv, map(sub, times, repeat(epoch)), repeat(_MICROSECOND)))


def add_json_line(line: bytes, arrivals: Arrivals) -> None:
    try:
        fields = {name.strip().lower(): value for name, value in _decode_fields(line).items()}
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise HeadraceError(f"expected a JSON object with topic and payload: {error}") from None
    topic, payload = _topic(fields), _payload(fields)
    time = _time(fields.get("time", fields.get("tst", Raw(b"null"))))
    arrivals.add(topic, payload)
    if time is None:
        arrivals.stamp()
    else:
        arrivals.times.append(time)


def continues(line: bytes, payload: bytes) -> bool:
    """Whether a `-v` line is more of the JSON that began on an earlier one."""
    return line.startswith(_JSON_GOES_ON) and payload.startswith(_JSON_STARTS)


def split_verbose_line(line: bytes) -> tuple[str, bytes]:
    topic, space, payload = line.lstrip().partition(b" ")
    if not space or topic.startswith((b"{", b"[{")):
        raise HeadraceError(
            "expected a topic, a space and a payload, as mosquitto_sub -v prints, or JSON on every line"
        )
    try:
        return topic.decode(), b"" if payload == b"(null)" else payload
    except UnicodeDecodeError:
        raise HeadraceError("the topic is not UTF-8") from None


def _topic(fields: dict[str, Raw]) -> str:
    try:
        if topic := msgspec.json.decode(fields["topic"], type=str):
            return topic
    except (KeyError, msgspec.DecodeError, ValueError):
        pass
    raise HeadraceError("expected a topic, as UTF-8 text that is not empty")


def _payload(fields: dict[str, Raw]) -> bytes:
    if (encoded := bytes(fields.get("payload_base64", b"null"))) != b"null":
        try:
            return msgspec.json.decode(encoded, type=bytes)
        except (msgspec.DecodeError, ValueError):
            raise HeadraceError("payload_base64 is not base64") from None
    if "payload" not in fields:
        raise HeadraceError("expected payload or payload_base64")
    return _payload_of(bytes(fields["payload"]))


def _payload_of(raw: bytes) -> bytes:
    if not raw.startswith(b'"'):  # The payload's own JSON, kept to the digit.
        return b"" if raw == b"null" else raw
    # mosquitto_sub copies bytes that are not UTF-8 into the string as they are.
    text: str = json.loads(raw.decode(errors="surrogateescape"))
    return text.encode(errors="surrogateescape")


def _time(raw: Raw) -> int | None:
    try:
        value: Any = _decode_time(raw)
        if value is None:
            return None
        time = _from_iso(value) if isinstance(value, str) else _from_epoch(value)
        if 0 <= time <= _LAST_TIME:
            return time
    except (msgspec.DecodeError, ValueError, OverflowError):
        pass
    raise HeadraceError(f"the time {bytes(raw)[:60].decode(errors='replace')!r} is neither ISO 8601 nor an epoch")


def _from_iso(text: str) -> int:
    # mosquitto_sub writes local time as 12:00:00Z+0100.
    moment = datetime.fromisoformat(text.strip().upper().replace("Z+", "+").replace("Z-", "-"))
    return clock.to_micros(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def _from_epoch(number: float) -> int:
    """Seconds, milliseconds, microseconds or nanoseconds, told apart by size."""
    for below, micros in ((1e11, clock.SECOND), (1e14, 1000), (1e17, 1)):
        if number < below:
            return round(number * micros)
    return math.floor(number) // 1000
