"""Numbered messages, what each must become, and the books that say what was sent and acknowledged."""

import threading
from array import array
from typing import NamedTuple

import msgspec

DATABASES = ("sqlite", "postgres")
ERAS_A_TABLE = 20

_FIRST_MILLISECOND = 1_600_000_000_000
_ERA_MILLISECONDS = 5 * 3600 * 1000  # So a table spans several daily partitions.
_BAD_ONE_IN = 499


class Message(NamedTuple):
    n: int
    dbms: str
    name: str  # The topic's last level. The table is `<name>_1`.
    payload: bytes  # Holds `"n":<n>,` once.
    row: dict | None  # Without its NULLs, and with `timestamp` in milliseconds.
    reject: bytes | None

    @property
    def topic(self):
        return f"{self.dbms}/{self.name}"


def drifting(source, seed, n, era):
    """Each era brings a new key, changes the type of `state`, and in time moves to a new table."""
    noise = (n + seed * 7919 + len(source)) * 2654435761 % 2**32
    time = _FIRST_MILLISECOND + era * _ERA_MILLISECONDS + noise % 1000
    state = (noise % 90 + 2, f"état '{noise % 90}\"\\", bool(noise & 64))[era % 3]
    row = {"n": n, "value": noise / 7, "state": state, f"key{era}": noise % 1000}
    if noise % 11 == 0:
        row["serial"] = 2**60 + noise
    nested = {"drive": {"amps": noise % 400 / 8}} if era % 2 else {}
    payload = msgspec.json.encode({**row, "ts": time, **nested})
    row["timestamp"] = time
    if nested:
        row["drive_amps"] = nested["drive"]["amps"]
    reject = None
    flaw = noise % _BAD_ONE_IN
    # A PUT with nothing readable is refused, so its bad messages all have a good line.
    if flaw == 0 or (flaw < 3 and source == "put"):
        reject = b'{"bad":%d,"value":' % n
        payload += b"\n" + reject
    elif flaw < 3:
        row = None
        payload = reject = payload[:-1] if flaw == 1 else b'{"n":%d,"state":"\xff\xfe"}' % n
    elif flaw < 10:
        payload = b"[%s]" % payload
    return Message(n, DATABASES[noise >> 16 & 1], table_name(source, era), payload, row, reject)


def table_name(source, era):
    return f"{source}_{era // ERAS_A_TABLE}"


def remapped(source, seed, n, era):
    """Here an era is one version of an explicit mapping, which writes its number into each row."""
    time = _FIRST_MILLISECOND + n
    row = {"n": n, "mapping": era, "timestamp": time}
    return Message(n, "postgres", f"{source}_0", b'{"n":%d,"ts":%d}' % (n, time), row, None)


class Book:
    """One source's record. A message is a function of its number and era, so only those are kept."""

    def __init__(self, source, seed, make=drifting):
        self.source, self._seed, self._make = source, seed, make
        self.era = 0
        self.acknowledged = bytearray()
        self.offers = array("H")  # How often each may have reached the node, not counting refusals.
        self._eras = array("H")
        self._lock = threading.Lock()

    def __len__(self):
        return len(self._eras)

    def __getitem__(self, n):
        return self._make(self.source, self._seed, n, self._eras[n])

    def take(self, count):
        with self._lock:
            first = len(self)
            self.acknowledged.extend(bytes(count))
            self.offers.extend([0] * count)
            self._eras.extend([self.era] * count)
        return [self[n] for n in range(first, first + count)]
