"""Python runs this first in each process of a node that has this folder on its PYTHONPATH. See `tests.soak.traps`.

It shifts the wall clock, and wraps the functions between which a crash matters, so the product needs no test hooks.
"""

import functools
import mmap
import os
import signal
import struct
import sys
import time
from importlib.machinery import PathFinder
from pathlib import Path

ORDERS = Path(os.environ["SABOTEUR_ORDERS"])


def _journalled(_caller, _journal, batches, *_):
    if batches and batches[0].topics:
        return "unparked" if batches[0].replay_ids else f"journal-synced-{batches[0].source.partition(':')[0]}"
    return None


# For each module: a method, and the step that a call of it has reached once it returns, given its caller and arguments.
STEPS = {
    "connectors.journal": {
        "Journal.head": lambda caller, _: caller == "append_encoded" and "journal-written",
        "Journal.append": _journalled,
        "Journal.trim": lambda *_: "trimmed",
    },
    "connectors.mqtt.link": {"Link.receive": lambda _, link, *__: len(link.arrivals) and "mqtt-received"},
    "flows.mapping.extract": {"Extractor.extract_fields": lambda _, __, work: work.records and "extracted"},
    "storage.folder": {"DataFolder.lock": lambda _, __, holder: holder == "trim" and "before-trim"},
    "storage.ledger.ledger": {
        "Ledger._decide": lambda caller, _, requests, *__: caller == "serve" and requests and "ledger-decided",
        "Ledger._call_master": lambda caller, *_: caller == "publish" and "ledger-answered",
    },
    "storage.ledger.log": {"Log.copy_in": lambda caller, *_: caller == "publish" and "ledger-copied"},
    "storage.databases.tables": {"Tables.build": lambda _, tables, *__: f"ddl-{tables._connection.name}"},
    "storage.databases.appender": {"Appender.run": lambda _, appender, *__: f"inserted-{appender._connection.name}"},
    "storage.databases.database": {"Database.write": lambda _, database, *__: f"committed-{database.name}"},
    "storage.databases.segments": {"Segments.add": lambda *_: "segment-written"},
}


def _spring(step):
    sprung = ORDERS / f"{step}.sprung.{os.getpid()}"
    try:
        os.rename(ORDERS / step, sprung)  # Only one thread of one process gets the order.
    except FileNotFoundError:
        return
    action = sprung.read_text()
    if action == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if action == "raise":
        raise RuntimeError(f"sabotage at {step}")
    while sprung.exists():
        time.sleep(0.05)


def _trapped(method, step_of):
    @functools.wraps(method)
    def call(*arguments, **options):
        result = method(*arguments, **options)
        if step := step_of(sys._getframe(1).f_code.co_name, *arguments):
            _spring(step)
        return result

    return call


def _tamper(module):
    if module.__name__ == "headrace.health":
        module.STUCK_SECONDS = float(os.environ.get("SABOTEUR_STUCK_SECONDS", module.STUCK_SECONDS))
    for path, step_of in STEPS.get(module.__name__, {}).items():
        class_name, name = path.split(".")
        owner = getattr(module, class_name)
        setattr(owner, name, _trapped(getattr(owner, name), step_of))


class _Finder:
    """Tampers with a module as it is imported, so each process loads only what it would load anyway."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name not in STEPS and name != "headrace.health":
            return None
        spec = PathFinder.find_spec(name, path, target)
        load = spec.loader.exec_module

        def load_and_tamper(module):
            load(module)
            _tamper(module)

        spec.loader.exec_module = load_and_tamper
        return spec


def _shift_clock():
    with (ORDERS / "clock").open("rb") as file:
        shift = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)
    true_time_ns = time.time_ns
    time.time_ns = lambda: true_time_ns() + struct.unpack("q", shift)[0] * 10**9
    time.time = lambda: time.time_ns() / 1e9


sys.meta_path.insert(0, _Finder)
_shift_clock()
