"""The faults. Each takes the plant and a seeded Random, waits for proof that it struck, and puts its cause right."""

import time
from contextlib import contextmanager
from datetime import datetime
from functools import partial

import psutil

from storage.config.settings import Limits
from tests.soak.messages import DATABASES
from tests.soak.plant import PATIENCE_SECONDS
from tests.soak.senders import HttpSender
from tests.support.node import has_ended, headrace
from tests.support.tools import free_port, wait_for

# In the order that a message meets them. `saboteur/sitecustomize.py` says where each is.
STEPS = (
    "mqtt-received",
    "journal-written",
    *(f"journal-synced-{source}" for source in ("rest", "local", "mqtt", "kafka")),
    "ledger-decided",
    "ledger-answered",
    "ledger-copied",
    *(f"{step}-{dbms}" for step in ("ddl", "inserted", "committed") for dbms in DATABASES),
    "before-trim",
    "trimmed",
    "segment-written",
)
# On each link, bytes whose answer it hurts most to lose.
MARKERS = {
    "postgres": b"commit\0",
    "master": b'"requests":[[',
    "mosquitto": b'"n":',
    "listener": b'"n":',
    "http": b'"n":',
}


def kill(kinds, plant, random):
    victims = [plant.node.child(kind) for kind in kinds]
    for victim in victims:
        victim.kill()
    wait_for(lambda: not any(victim.is_running() for victim in victims))


def kill_supervisor(plant, random):
    family = psutil.Process(plant.node.process.pid).children(recursive=True)
    plant.node.process.kill()
    plant.node.process.wait()
    wait_for(lambda: all(map(has_ended, family)))
    plant.node.start()


def restart_node(plant, random):
    assert plant.node.stop() == 0
    plant.node.start()


def kill_at(step, plant, random):
    plant.traps.arm(step)
    _await_victim(plant, step)
    plant.master.wait_ready()


def kill_while_unparking(plant, random):
    _await_unparked(plant)
    with _unplugged(plant.links["master"]):
        plant.traps.arm("unparked")
        plant.drift()
        plant.shows("parked")
    _await_victim(plant, "unparked")


def restart_broker(plant, random):
    plant.broker.stop()
    plant.shows("source mqtt://")
    plant.broker.start()


def restart_postgres(mode, plant, random, seconds=0):
    plant.postgres.stop(mode)
    plant.shows("database postgres is down")
    time.sleep(seconds)
    plant.postgres.start()


def restart_master(plant, random):
    _await_unparked(plant)
    plant.master.kill()
    plant.drift()
    plant.shows("parked")
    plant.master.start()


def cut(name, plant, random):
    link = plant.links[name]
    link.marker = MARKERS[name]
    _drift_until(plant, lambda: link.marker is None)
    time.sleep(random.uniform(0.1, 0.5))


def lock_sqlite(plant, random):
    with plant.sqlite() as connection:
        connection.execute("begin immediate")
        plant.shows("locked")


def fill_disk(plant, random):
    with plant.disk.full(plant.node):
        wait_for(lambda: plant.node.health().get("problems"), PATIENCE_SECONDS)
        time.sleep(random.uniform(0.5, 2))


def fill_journal(plant, random):
    with _unplugged(plant.links["postgres"]):
        plant.node.command("set limit where journal_bytes = 100KB")
        plant.shows("journal is at its limit")
        plant.shows("holding back")
        plant.node.command(f"set limit where journal_bytes = {Limits().journal_bytes}")


def replace_mapping(plant, random):
    """Messages wait under each of two mappings, and a new ingest process has to tell them apart."""
    sender = HttpSender(plant.books["remapped"], plant.node.port)
    with _unplugged(plant.links["postgres"]):
        plant.shows("database postgres is down")
        for _ in range(2):
            plant.remap()
            for message in sender.book.take(20):
                sender.send([message])
                assert sender.book.acknowledged[message.n]
        plant.remap()
        kill(["ingest"], plant, random)
    sender.close()


def jump_clock(plant, random):
    """The clock stays wrong until its next jump."""
    shift = random.choice((-1, 1)) * random.choice((3600, 30 * 86_400, 400 * 86_400))
    plant.traps.shift_clock(shift)
    plant.node.post("sqlite/clock", {"shift": shift})
    plant.node.flush()
    (row,) = plant.node.sql("select insert_timestamp from clock_1 order by row_id desc limit 1", "sqlite")
    assert abs(datetime.fromisoformat(row["insert_timestamp"]).timestamp() - time.time() - shift) < 600


def start_second_node(plant, random):
    done = headrace("start", "--data", plant.node.folder, "--port", free_port())
    assert done.returncode == 1 and "is using the data folder" in done.stderr, done.stderr


FAULTS = {
    "kill-ingest": partial(kill, ["ingest"]),
    "kill-http": partial(kill, ["http"]),
    "kill-both": partial(kill, ["ingest", "http"]),
    "kill-supervisor": kill_supervisor,
    "restart-node": restart_node,
    **{f"kill-at-{step}": partial(kill_at, step) for step in STEPS},
    "kill-while-unparking": kill_while_unparking,
    "restart-broker": restart_broker,
    "restart-postgres": partial(restart_postgres, "fast"),
    "crash-postgres": partial(restart_postgres, "immediate"),
    "restart-master": restart_master,
    **{f"cut-{name}": partial(cut, name) for name in MARKERS},
    "lock-sqlite": lock_sqlite,
    "fill-disk": fill_disk,
    "fill-journal": fill_journal,
    "replace-mapping": replace_mapping,
    "jump-clock": jump_clock,
    "second-node": start_second_node,
}
# Too slow to be dealt with the rest.
BY_NAME_ONLY = {"stop-postgres-30s": partial(restart_postgres, "fast", seconds=30)}


def deal(random, count, names):
    """Shuffled rounds, so that each fault comes once before any comes twice."""
    dealt = []
    while len(dealt) < count:
        dealt += random.sample(list(names), len(names))
    return dealt[:count]


@contextmanager
def _unplugged(link):
    link.unplugged = True
    try:
        yield
    finally:
        link.unplugged = False


def _await_unparked(plant):
    """What an earlier fault left parked is no proof of this one."""
    wait_for(lambda: not any(each["parked"] for each in plant.node.health()["databases"].values()), PATIENCE_SECONDS)


def _await_victim(plant, step):
    _drift_until(plant, lambda: plant.traps.victim(step))
    wait_for(lambda: not psutil.pid_exists(plant.traps.victim(step)))


def _drift_until(plant, has_struck):
    """The ledger and DDL are reached only by a change of schema."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not has_struck():
        assert time.monotonic() < deadline, "the fault never struck"
        plant.drift()
        pause = time.monotonic() + 2
        wait_for(lambda pause=pause: has_struck() or time.monotonic() > pause)
