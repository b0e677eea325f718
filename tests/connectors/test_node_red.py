"""The example flows in a real Node-RED, which is installed from npm. Run with `pytest -m node_red`."""

import json
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.tools import free_port, require, wait_for

pytestmark = pytest.mark.node_red

FLOWS = Path(__file__).parents[2] / "examples" / "node-red"


def test_messages_through_both_flows_are_queryable(start_node, mosquitto, kafka, tmp_path):
    packages = ["node-red@4", "node-red-contrib-kafkajs@0.0.7"]
    subprocess.run([require("npm"), "install", "--no-audit", "--prefix", tmp_path, *packages], check=True)
    node = start_node("--kafka", f"kafka://{kafka.servers}/factory/#?kafka_topic=mqtt-bridge&path_from=key")

    flows = json.dumps([item for path in FLOWS.glob("*.json") for item in json.loads(path.read_text())])
    for usual, port in ((1883, mosquitto.port), (9092, kafka.port), (32149, node.port)):
        flows = flows.replace(f":{usual}", f":{port}").replace(f'"{usual}"', f'"{port}"')
    (tmp_path / "flows.json").write_text(flows)
    port, log = free_port(), tmp_path / "node-red.log"
    settings = {"uiHost": "127.0.0.1", "uiPort": port, "flowFile": "flows.json", "telemetry": {"enabled": False}}
    (tmp_path / "settings.js").write_text(f"module.exports = {json.dumps(settings)};")

    def inject(name):
        httpx.post(f"http://127.0.0.1:{port}/inject/{name}", trust_env=False).raise_for_status()

    command = [tmp_path / "node_modules/.bin/node-red", "--no-telemetry", "--userDir", tmp_path]
    with log.open("wb") as out, subprocess.Popen(command, stdout=out, stderr=out) as node_red:
        try:
            wait_for(lambda: "factory/#" in mosquitto.log.read_text(), 90)
            inject("post-inject")
            assert wait_for(lambda: node.rows('select value from "factory/line2/temperature"')) == [{"value": 21.5}]
            inject("bridge-inject")
            mosquitto.publish("factory/10.0.0.1/state", '{"value": "é"}')
            assert wait_for(lambda: node.rows('select value from "factory/line1/temperature"')) == [{"value": 21.5}]
            assert wait_for(lambda: node.rows("select value from state_1")) == [{"value": "é"}]
        finally:
            node_red.terminate()
            print(log.read_text())
