"""One soak: faults under load, then load alone, then the reckoning."""

import re
import time
from dataclasses import dataclass
from random import Random

from tests.soak.faults import BY_NAME_ONLY, FAULTS
from tests.soak.memory import Memory
from tests.soak.plant import PATIENCE_SECONDS, Plant
from tests.soak.reconcile import reconcile
from tests.soak.senders import Load
from tests.support.tools import wait_for

# Killed processes cannot leak for long, so this share of the messages comes after the last fault, and faster.
_CALM_SHARE, _CALM_SPEED = 0.25, 4
_ENOUGH_TO_JUDGE_MEMORY = 500_000
_CALM_ERA_SECONDS = 2


@dataclass
class Outcome:
    accounts: dict
    memory: dict  # By phase, `Memory.quarters()`.
    calm_messages: int
    problems: list


def soak(folder, seed, faults, messages, rate, mount=True, say=print):
    """Inject the named faults in order, and send at least so many messages."""
    random = Random(seed)
    with Plant(folder, seed, mount) as plant:
        say(f"A full disk is {'a full tmpfs' if plant.disk.mounted else 'RLIMIT_FSIZE'}.")
        with Load(plant.senders(), rate) as load:
            with Memory(plant.node) as stormy:
                for number, name in enumerate(faults, 1):
                    seconds = _inject(plant, name, random)
                    load.check()
                    say(f"{number:4} {name:32} {seconds:5.1f} s {plant.acknowledged():12,} acknowledged")
            before = plant.acknowledged()
            load.rate *= _CALM_SPEED
            with Memory(plant.node) as calm:
                _send_until(plant, load, max(messages, before + messages * _CALM_SHARE))
        problems = _drain(plant)
        accounts, mismatches = reconcile(plant)
        problems += mismatches + _log_problems(plant)
        calm_messages = plant.acknowledged() - before
        if calm_messages >= _ENOUGH_TO_JUDGE_MEMORY:
            problems += calm.growth()
        return Outcome(accounts, {"faults": stormy.quarters(), "calm": calm.quarters()}, calm_messages, problems)


def _inject(plant, name, random):
    """Gives the seconds from the start of the fault to the end of the recovery."""
    plant.partition()
    plant.drift()
    time.sleep(random.uniform(0, 0.4))
    started = time.monotonic()
    try:
        (FAULTS | BY_NAME_ONLY)[name](plant, random)
        plant.recover()
    except AssertionError as error:
        error.add_note(f"in the fault {name}; /health says {plant.node.health()}")
        raise
    return time.monotonic() - started


def _send_until(plant, load, total):
    last_progress = last_drift = time.monotonic()
    count = plant.acknowledged()
    while count < total:
        time.sleep(0.1)
        load.check()
        now, before, count = time.monotonic(), count, plant.acknowledged()
        last_progress = now if count > before else last_progress
        assert now - last_progress < PATIENCE_SECONDS, "nothing is being acknowledged"
        if now - last_drift > _CALM_ERA_SECONDS:
            last_drift = now
            plant.drift()


def _drain(plant):
    """Wait until the brokers have handed everything over and the journal is empty. If they never do, say so."""
    node, books = plant.node, plant.books

    def is_drained():
        delivered = zip(books["mosquitto"].offers, books["mosquitto"].acknowledged, strict=True)
        if not all(offers or not acknowledged for offers, acknowledged in delivered) or plant.kafka_lag():
            return False
        node.flush()
        return node.health()["status"] == "ok"

    try:
        wait_for(is_drained, PATIENCE_SECONDS)
        node.flush()
        wait_for(lambda: node.health()["backlog"]["bytes"] == 0, PATIENCE_SECONDS)
    except AssertionError as error:
        return [f"the node did not catch up ({error}): {node.health()}"]
    return []


def _log_problems(plant):
    """Every fault here is one that the node should expect."""
    lines = (plant.node.log + plant.master.log).splitlines()
    return [f"in a log: {line}" for line in lines if re.search("Traceback|internal error|signal (6|7|11)\\b", line)][
        :10
    ]
