"""Workers: limits, failures and their ends."""

import contextvars
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from query import pool as pool_module
from query.errors import SqlError
from query.pool import AT_ONCE, CALLER_GONE, QueryPool
from query.requests import QueryRequest
from storage.config.settings import MB
from storage.config.store import ConfigStore
from storage.errors import HeadraceError, LimitError, UnavailableError
from storage.folder import DataFolder
from tests.support.node import has_ended
from tests.support.tools import wait_for

DIGITS = "with d (n) as (values (0), (1), (2), (3), (4), (5), (6), (7), (8), (9))"
THOUSAND = f"{DIGITS}, k as (select a.n * 100 + b.n * 10 + c.n as n from d a, d b, d c)"
ENDLESS = f"{THOUSAND} select sum(sin(a.n::float + b.n + c.n + e.n)) from k a, k b, k c, k e"
LONG = f"{THOUSAND} select a.n as a, b.n as b from k a, k b"


@pytest.fixture
def folder(tmp_path):
    return DataFolder(tmp_path)


@pytest.fixture
def pool(folder):
    pool = QueryPool(folder)
    yield pool
    pool.close()
    assert not workers(folder)


def workers(folder):
    everyone = psutil.process_iter(["cmdline"])
    return [each for each in everyone if (each.info["cmdline"] or [])[-2:] == ["query.worker", str(folder.path)]]


def rows(pool, sql):
    return json.loads(b"".join(pool.run(QueryRequest(sql)).chunks))


def limit(folder, **limits):
    with ConfigStore(folder).edit() as config:
        for name, value in limits.items():
            setattr(config.limits, name, value)


def test_an_error_keeps_its_kind_and_its_worker(pool, folder):
    with pytest.raises(SqlError, match="no column") as caught:
        rows(pool, "select nope")
    assert (caught.value.position, caught.value.unknown) == (8, "column")
    before = workers(folder)
    with pytest.raises(SqlError, match=r"^division by zero$"):
        rows(pool, f"{DIGITS} select 1 / n from d")
    with pytest.raises(HeadraceError, match="UTF-8"):
        rows(pool, "select '\ud800'")
    with pytest.raises(HeadraceError, match="not a coordinator's request"):
        pool.serve_partial(b"{}")
    assert rows(pool, "select 1 as a") == [{"a": 1}]
    assert workers(folder) == before


def test_queries_past_their_time_or_memory_are_stopped(pool, folder):
    rows(pool, "select 1")
    limit(folder, query_seconds=1, query_bytes=2**40)
    with pytest.raises(LimitError, match=r"1 s \(query_seconds\)"):
        rows(pool, ENDLESS)
    assert not workers(folder)
    limit(folder, query_seconds=100, query_bytes=300 * MB)
    with pytest.raises(LimitError, match=r"300 MB of memory \(query_bytes\)"):
        rows(pool, f"{THOUSAND} select a.n as a, b.n as b, c.n as c from k a, k b, k c order by 3, 2")
    assert rows(pool, "select 1 as a") == [{"a": 1}]


def test_a_reply_whose_worker_dies_does_not_end_cleanly(pool, folder):
    reply = pool.run(QueryRequest(LONG))
    assert not reply.complete
    workers(folder)[0].kill()
    with pytest.raises(UnavailableError, match="stopped"):
        b"".join(reply.chunks)


def test_a_query_stops_when_its_caller_has_gone(pool, folder):
    rows(pool, "select 1")
    context, gone = contextvars.copy_context(), threading.Event()
    context.run(CALLER_GONE.set, gone)
    threading.Timer(0.3, gone.set).start()
    with pytest.raises(UnavailableError, match="client has gone"):
        context.run(rows, pool, ENDLESS)
    assert not workers(folder)


def test_partials_do_not_wait_behind_coordinators(pool, folder):
    with ThreadPoolExecutor(AT_ONCE) as threads:
        unread = list(threads.map(lambda _: pool.run(QueryRequest(LONG)), range(AT_ONCE)))
    assert b"another node" in b"".join(pool.serve_partial(b'{"operator": "", "fragments": []}').chunks)
    for reply in unread:
        reply.close()
    assert len(workers(folder)) == 1


def test_a_grown_idle_worker_is_swapped_for_a_new_one(folder, monkeypatch):
    monkeypatch.setattr(pool_module, "IDLE_SECONDS", 0.2)
    monkeypatch.setattr(pool_module, "IDLE_BYTES", 1)
    pool = QueryPool(folder)
    (first,) = wait_for(lambda: workers(folder))
    rows(pool, "select 1")
    wait_for(lambda: has_ended(first) and workers(folder))
    pool.close()


def test_a_busy_worker_ends_with_its_parent(folder):
    program = (
        "import sys; from query.pool import *; pool = QueryPool(DataFolder(sys.argv[1]));"
        "pool.run(QueryRequest('select 1')); print('polars' in sys.modules, flush=True);"
        "pool.run(QueryRequest(sys.argv[2]))"
    )
    with subprocess.Popen([sys.executable, "-c", program, folder.path, ENDLESS], stdout=subprocess.PIPE) as parent:
        try:
            has_polars = parent.stdout.readline()
            (worker,) = workers(folder)
            idle = worker.cpu_times().user
            wait_for(lambda: worker.cpu_times().user > idle + 0.2)
        finally:
            parent.kill()
    wait_for(lambda: has_ended(worker))
    assert has_polars == b"False\n"
