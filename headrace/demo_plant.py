"""A simulated bottling plant. Its payloads have the different shapes that real devices send."""

import math
import random
from collections.abc import Iterator

import msgspec

from storage import clock

LINES = {"line1": 0.0, "line2": 1.9}  # Each with the phase of its slow swings.
_HOUR = 3600


def messages(seconds: int, live: bool) -> Iterator[tuple[str, bytes]]:
    """What the plant publishes at one moment. Only a `live` moment has the messages that carry no time."""
    noise = random.Random(seconds)
    at = clock.to_iso(seconds * clock.SECOND)

    def wave(period: float, phase: float = 0) -> float:
        return math.sin(2 * math.pi * seconds / period + phase)

    readings: dict[str, object] = {}
    for line, phase in LINES.items():
        running = wave(2.7 * _HOUR, phase) > -0.96
        speed = round(noise.gauss(420 + 25 * wave(0.8 * _HOUR, phase), 4)) if running else 0
        heat = 64 + 3 * phase + 4 * wave(3 * _HOUR, phase) + 1.2 * wave(600, phase) + noise.gauss(0, 0.2)
        knock = 4 if noise.random() < 0.004 else 0
        readings |= {
            f"plant/{line}/temperature": {"timestamp": at, "value": round(heat, 2), "unit": "°C"},
            f"plant/{line}/filler": {"ts": seconds * 1000, "bottlesPerMinute": speed, "running": running},
            f"plant/{line}/Main Motor": {
                "time": at,
                "current": round(speed / 30 + noise.random() / 3, 2),
                "vibration": {"rms": round(speed / 300 + noise.random() / 5 + knock, 3)},
            },
        }
    load = 310 + 60 * wave(24 * _HOUR) + 18 * wave(900) + noise.gauss(0, 3)
    readings["plant/utilities/power"] = {"timestamp": at, "kw": round(load, 1), "volts": round(noise.gauss(400, 1), 1)}
    readings["plant/utilities/air"] = {"timestamp": at, "bar": round(6.4 + (seconds % 420) / 420, 2)}
    if live:
        readings["plant/utilities/humidity"] = round(48 + 6 * wave(_HOUR) + noise.gauss(0, 0.3), 1)
    for topic, reading in readings.items():
        yield topic, msgspec.json.encode(reading)


def history(now: int) -> Iterator[tuple[str, bytes]]:
    """The last day, a reading a minute, and the last hour, one every five seconds: as one JSON array a topic."""
    topics: dict[str, list[bytes]] = {}
    for seconds in (*range(now - 24 * _HOUR, now - _HOUR, 60), *range(now - _HOUR, now, 5)):
        for topic, payload in messages(seconds, live=False):
            topics.setdefault(topic, []).append(payload)
    for topic, payloads in topics.items():
        yield topic, b"[" + b",".join(payloads) + b"]"
