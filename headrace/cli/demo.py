"""`demo`: a node and a simulated plant, with nothing else to install."""

import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from headrace import demo_plant, supervisor
from headrace.cli import printing
from headrace.client import Client
from headrace.launch import Place, Setup, listen
from storage.config.identity import DEFAULT_PORT
from storage.config.store import ConfigStore
from storage.errors import HeadraceError, UnavailableError
from storage.folder import DataFolder
from storage.terminal import many_lines, start_logging

_NAME = "demo"
_MQTT_PORT = 32150
_QUERY = """select namespace, count(*) as readings, round(avg(value), 1) as mean, max(value) as peak
from "plant/+/temperature" group by namespace order by namespace"""
_START_SECONDS = 120


def demo(
    data: Annotated[Path | None, Option(metavar="DIR", help="Keep the data here. Default: a temporary folder.")] = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, metavar="PORT", help=f"Default: {DEFAULT_PORT}, or else a free one.")
    ] = None,
    listen_mqtt: Annotated[
        int | None, Option(min=1, max=65535, metavar="PORT", help=f"Default: {_MQTT_PORT}, or else a free one.")
    ] = None,
) -> None:
    """Run a node and feed it a simulated plant, until Ctrl-C."""
    if data and (data / "config.db").exists() and ConfigStore(DataFolder(data)).read().identity.name != _NAME:
        raise HeadraceError(f"{data} belongs to another node, and the demo would add its plant to it")
    start_logging("node")
    place = Place(port=_free_port(DEFAULT_PORT) if port is None else port, name=_NAME)
    mqtt_port = listen_mqtt or _free_port(_MQTT_PORT)
    stopped, failed = threading.Event(), threading.Event()

    def feed(url: str) -> None:
        try:
            _run_plant(Client(url), mqtt_port, stopped)
        except Exception as error:
            if not stopped.wait(1):  # Ctrl-C during start-up is no failure.
                print(f"headrace: the demo failed: {many_lines(str(error))}", file=sys.stderr)
                failed.set()
                os.kill(os.getpid(), signal.SIGTERM)

    with ExitStack() as stack:
        folder = DataFolder(data or stack.enter_context(tempfile.TemporaryDirectory(prefix="headrace-demo-")))
        stack.callback(stopped.set)
        supervisor.start(
            folder,
            place,
            Setup(listen_mqtt=mqtt_port),
            on_start=lambda url: threading.Thread(target=feed, args=(url,), name="plant", daemon=True).start(),
        )
    raise Exit(1 if failed.is_set() else 0)


def _free_port(preferred: int) -> int:
    try:
        probe = listen(Place.host, preferred)
    except HeadraceError:
        probe = listen(Place.host, 0)
    with probe:
        return int(probe.getsockname()[1])


def _run_plant(client: Client, mqtt_port: int, stopped: threading.Event) -> None:
    from paho.mqtt import client as mqtt
    from paho.mqtt.enums import CallbackAPIVersion

    deadline = time.monotonic() + _START_SECONDS
    while (health := client.health()).status != "ok":
        if health.ready or time.monotonic() > deadline:
            raise UnavailableError("; ".join(health.problems))
        time.sleep(0.1)
    device = mqtt.Client(CallbackAPIVersion.VERSION2, "demo-plant")
    device.connect(Place.host, mqtt_port)
    device.loop_start()

    def publish(messages: Iterable[tuple[str, bytes]]) -> list[mqtt.MQTTMessageInfo]:
        return [device.publish(topic, payload, qos=1) for topic, payload in messages]

    now = int(time.time())
    past = () if client.tree() else demo_plant.history(now)
    for sent in publish([*past, *demo_plant.messages(now, live=True)]):
        sent.wait_for_publish(_START_SECONDS)
    client.flush()
    printing.show(_welcome(client, mqtt_port))
    while not stopped.wait(1):
        publish(demo_plant.messages(int(time.time()), live=True))


def _welcome(client: Client, mqtt_port: int) -> list[str]:
    return [
        "\nA simulated plant is publishing by MQTT. With no mapping, each topic became a table:\n",
        *printing.tree(client.tree()),
        f"\n{_QUERY}\n",
        *printing.result(client.export(_QUERY, format="json")),
        "\nPublish a topic of your own, and query it:\n",
        f"  curl {client.url}/data/lab/oven -d '{{\"celsius\": 180.5}}'",
        f"  mosquitto_pub -h {Place.host} -p {mqtt_port} -q 1 -t lab/oven -m '{{\"celsius\": 181}}'",
        f"  curl {client.url}/query -d 'select * from oven_1'",
        f"\nThe console is at {client.url}/ and Ctrl-C stops the demo.",
    ]
