"""Each source on a real node, through a `kill -9`."""

import json
import uuid

from tests.connectors.rig import Wire, connect_packet, publish_packet
from tests.support.mosquitto import publish
from tests.support.tools import free_port, wait_for


def readings(start, stop):
    return [json.dumps({"n": number}) for number in range(start, stop)]


def stored(node, table):
    return [row["n"] for row in node.rows(f"select n from {table} order by n")]


def test_each_acknowledged_message_is_stored_once_across_a_kill(start_node, mosquitto, kafka):
    name, port = f"t{uuid.uuid4().hex}", free_port()
    brokers = ["--mqtt", f"mqtt://{mosquitto.host}:{mosquitto.port}/{name}/#"]
    brokers += ["--kafka", f"kafka://{kafka.servers}/{name}.#"]
    kafka.publish(f"{name}.consumed", readings(0, 1000))
    node = start_node(*brokers, "--listen-mqtt", port)
    mosquitto.publish(f"{name}/subscribed", readings(0, 1000))
    wait_for(lambda: len(stored(node, "subscribed_1")) == len(stored(node, "consumed_1")) == 1000)

    wire = Wire.to(port)
    wire.ask(connect_packet())
    wire.send(b"".join(publish_packet("a/heard", line.encode(), number=1) for line in readings(0, 1000)))
    kafka.publish(f"{name}.consumed", readings(1000, 10_000))
    assert [wire.read().first for _ in range(1000)] == [0x40] * 1000
    node.kill()
    mosquitto.publish(f"{name}/subscribed", readings(1000, 2000))
    kafka.publish(f"{name}.consumed", readings(10_000, 11_000))
    node.start()
    publish(port, "a/heard", readings(1000, 2000), qos=2)

    for table, count in (("heard_1", 2000), ("subscribed_1", 2000), ("consumed_1", 11_000)):
        wait_for(lambda table=table, count=count: len(set(stored(node, table))) == count, 60)
        node.flush()
        assert stored(node, table) == list(range(count))


def test_a_publish_that_no_subscription_matches_is_a_reject_that_can_be_replayed(start_node):
    port = free_port()
    node = start_node(script=f"run message broker where internal_ip = 127.0.0.1 and internal_port = {port}")
    publish(port, "plant/early", '{"n": 1}')
    node.flush()
    assert "plant/early" in node.command("get rejected where format = json")
    node.command("run msg client where broker = local and topic = (name = plant/# and dbms = mydb and dynamic = true)")
    node.command("replay rejected")
    node.flush()
    assert stored(node, "early_1") == [1]
