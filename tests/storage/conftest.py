import pytest

from storage.databases import maintenance, segment_builder
from tests.storage.site import Site


@pytest.fixture(params=["sqlite", "postgres"])
def site(request, tmp_path):
    server = request.getfixturevalue("postgres") if request.param == "postgres" else None
    with Site(tmp_path, server) as site:
        yield site


@pytest.fixture
def sqlite_site(tmp_path):
    with Site(tmp_path) as site:
        yield site


@pytest.fixture
def postgres_site(tmp_path, postgres):
    with Site(tmp_path, postgres) as site:
        yield site


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(segment_builder, "QUIET_SECONDS", 0)
    monkeypatch.setattr(maintenance, "SWEEP_SECONDS", 0)
    monkeypatch.setattr(maintenance, "IDLE_SHARE", 0)
    monkeypatch.setattr(maintenance, "LULL_SECONDS", 0)
