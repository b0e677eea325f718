"""A node under `ulimit -v`: each limit refuses in words, and the node goes on."""

from tests.support import node as support
from tests.support.tools import require


def test_limits_refuse_under_a_memory_cap(start_node, monkeypatch):
    monkeypatch.setattr(support, "HEADRACE", [require("prlimit"), f"--as={2**30}", *support.HEADRACE])
    node = start_node(env={"POLARS_MAX_THREADS": "2"})
    node.post("line/count", [{"value": number} for number in range(20_000)])
    node.flush()
    runaway = {"sql": "select median(a.value * b.value) from count_1 a, count_1 b"}
    for reply, words in (
        (node.http.post("/data/big", content=b"1" * 17_000_000), "message_bytes"),
        (node.http.post("/data/" + "a/" * 70, content=b"1"), "topic_levels"),
        (node.http.post("/query", json=runaway), "memory"),
    ):
        assert (reply.status_code, words in reply.text) == (413, True), reply.text
    node.post("line/count", {"value": 1})
    node.flush()
    assert node.sql("select count(*) as n from count_1") == [{"n": 20_001}]
    assert node.child("ingest").memory_info().vms < 2**29
