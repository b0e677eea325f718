"""Other ways to run a network: the example script, and one Bytewax cluster as the operators' ingest."""

import contextlib
import subprocess
import sys
from pathlib import Path

from headrace.client import Client
from storage.errors import UnavailableError
from tests.support.node import environment
from tests.support.tools import free_port, wait_for

EXAMPLE = Path(__file__).parents[2] / "examples" / "network"


@contextlib.contextmanager
def running(command, variables=None):
    with subprocess.Popen(command, env=environment(variables)) as process:
        try:
            yield process
        finally:
            process.terminate()


def is_ok(client):
    with contextlib.suppress(UnavailableError):
        return client.health().status == "ok"


def test_the_example_network(tmp_path):
    ports = {f"{name}_PORT": str(free_port()) for name in ("MASTER", "OP1", "OP2", "QUERY")}
    program = {"HEADRACE": str(Path(sys.executable).with_name("headrace"))}
    with running([EXAMPLE / "run.sh", tmp_path], ports | program) as script:
        _, *operators, query = clients = [Client(f"127.0.0.1:{port}") for port in ports.values()]
        wait_for(lambda: all(map(is_ok, clients)), 90)
        for value, operator in enumerate(operators):
            operator.publish(f"plant/line{value}/temperature", value)
            operator.flush()
        assert query.query('select value from "plant/+/temperature" order by 1')["value"].to_list() == [0, 1]
    assert script.returncode == 0


def test_one_bytewax_cluster_ingests_for_two_operators(start_node, kafka, tmp_path):
    master = start_node("--role", "master", wait=False)
    operators = [start_node("--master", master.address, subcommand="serve", wait=False) for _ in range(2)]
    wait_for(lambda: all(operator.health() for operator in operators))
    kafka.publish("clustered.meter", "-1")
    (script := tmp_path / "group.al").write_text(
        f"run kafka consumer where ip = {kafka.host} and port = {kafka.port} and group = clustered"
        " and topic = (name = clustered.meter and dynamic = true)\n"
        "run msg client where broker = rest and topic = (name = direct and dynamic = true)\n"
    )
    addresses = ";".join(f"127.0.0.1:{free_port()}" for _ in operators)
    with contextlib.ExitStack() as stack:
        processes = []
        for index, operator in enumerate(operators):
            flow = f"headrace:flow('{script}', data='{operator.folder}')"
            command = [sys.executable, "-m", "bytewax.run", flow, "-i", str(index), "-a", addresses]
            processes.append(stack.enter_context(running(command)))
        # A cluster's process ends only once all of them have been told to.
        stack.callback(lambda: [process.terminate() for process in processes])
        for operator in operators:
            operator.wait_ready().post("direct", 1)
        for n in range(40):
            kafka.publish("clustered.meter", str(n), partition=n % 4)
        sql = "select count(*) as n, count(distinct value) as different from meter_1"
        wait_for(lambda: master.rows(sql) == [{"n": 41, "different": 41}], 60)
        wait_for(lambda: master.rows("select count(distinct tsd_name) as n from direct_1") == [{"n": 2}])
