import pytest

from tests.connectors.rig import Rig


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path / "data")
    yield rig
    rig.stop()
