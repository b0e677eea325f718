import pytest

from tests.query.asker import Asker


@pytest.fixture(scope="session")
def empty(tmp_path_factory):
    """A folder with no tables, for queries that bring their own rows."""
    return Asker(tmp_path_factory.mktemp("empty"))
