import pytest

from headrace.commands.session import Session
from headrace.commands.startup import run_startup
from headrace.node import Node
from storage.folder import DataFolder


@pytest.fixture
def node(tmp_path):
    """A node's files with no process running, which is what a start-up script meets."""
    node = Node(DataFolder(tmp_path / "data"))
    node.ledger.join()
    yield node
    node.close()


@pytest.fixture
def run(node):
    """One command as it would arrive over HTTP, each in a session of its own."""
    return lambda text, access="admin", method="POST": Session(node, access).run(text, method).text


@pytest.fixture
def script(node):
    """A script as it would arrive over HTTP. Gives the lines that it printed."""
    return lambda text: Session(node).run_text(text).text.splitlines()


@pytest.fixture
def start(node, tmp_path):
    """Start up with a script's text or bytes, or with none. Gives the configuration."""

    def start(text, **flags):
        path = None if text is None else tmp_path / "start.al"
        if path:
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        run_startup(node, path, **flags)
        return node.config.read()

    return start
