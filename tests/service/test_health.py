"""The judgements that take minutes to reach on a real node."""

import os
import time

import pytest

from headrace.health import HealthWatch
from storage.config.identity import Identity
from storage.config.sources import Listener
from storage.config.store import Config
from storage.errors import UnavailableError
from storage.status import IngestStatus, SourceStatus, StoreStatus


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


def running(position=0, busy_seconds=0, **more):
    stores = {name: StoreStatus(up=True, position=position, busy_seconds=busy_seconds) for name in ("mydb", "_local")}
    return IngestStatus(os.getpid(), time.monotonic(), stores=stores, **more)


def judge(watch, status, head=0, size=0, free=2**40, **config):
    return watch.judge(Config(Identity("0" * 32), **config), status, head, size, "", free)


def test_a_backlog_shows_once_it_has_waited_and_clears_when_it_is_stored(clock):
    watch = HealthWatch()
    assert judge(watch, running(position=1), head=5).status == "ok"
    clock[0] += 20
    health = judge(watch, running(position=2), head=90, size=700)
    assert (health.status, health.problems) == ("degraded", ["a backlog of 88 batches (700 bytes) has waited 20 s"])
    clock[0] += 20
    assert judge(watch, running(position=95), head=99).status == "ok"


def test_stuck_steps_and_a_full_journal_show():
    stalled = judge(HealthWatch(), running(stalled_seconds=45))
    assert (stalled.ready, stalled.problems) == (False, ["the dataflow has been stuck for 45 s"])
    assert "write to database mydb has been stuck" in judge(HealthWatch(), running(busy_seconds=45)).problems[0]
    assert "journal_bytes" in judge(HealthWatch(), running(), size=2**40).problems[0]
    assert judge(HealthWatch(), running(), free=2**20).problems == ["the data folder's disk has only 1 MB left"]


def test_a_journal_that_cannot_be_written_shows_until_it_can():
    watch = HealthWatch()
    watch.note_append(UnavailableError("journal.db: disk I/O error"))
    assert judge(watch, running()).problems == ["messages are being refused: journal.db: disk I/O error"]
    watch.note_append(None)
    assert judge(watch, running()).status == "ok"


def test_a_node_is_ready_once_its_sources_have_had_a_try(clock):
    watch = HealthWatch()
    assert judge(watch, running(), listener=Listener()).status == "starting"
    refused = running(sources={"local": SourceStatus(detail="the port is in use")})
    assert judge(watch, refused, listener=Listener()).problems == ["source local is disconnected: the port is in use"]
    assert judge(watch, running(), listener=Listener()).ready
