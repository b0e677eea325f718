import pytest


@pytest.fixture(scope="module")
def node(start_module_node):
    """A node with no script, shared by a module's tests. Each test keeps to topics of its own."""
    return start_module_node()
