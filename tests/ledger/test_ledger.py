import sqlite3

import pytest

from storage.errors import HeadraceError, UnavailableError
from storage.ledger import ledger as ledger_module
from storage.ledger.ledger import Ledger
from storage.ledger.namespace import link, match, tree
from storage.ledger.policies import all_policies
from tests.mapping.harness import Mapper


class Network:
    """A master and its operators in one process. Nodes over real sockets are in tests/network."""

    def __init__(self, path, monkeypatch):
        self.path, self.master, self.is_up = path, Mapper(path / "master"), True
        monkeypatch.setattr(ledger_module, "call_peer", self._call)

    def operator(self, name):
        mapper = Mapper(self.path / name)
        with mapper.config.edit() as config:
            config.identity.role, config.identity.master = "operator", "127.0.0.1:1"
        return mapper

    def _call(self, identity, address, path, body, seconds):
        if not self.is_up:
            raise UnavailableError("connection refused")
        return self.master.ledger.serve(body)


@pytest.fixture
def network(tmp_path, monkeypatch):
    return Network(tmp_path, monkeypatch)


@pytest.fixture
def plant(tmp_path):
    return Mapper(tmp_path).send_all([("Plant/Line 1/temp", 1), ("Plant/Line 2/temp", 2)]).ledger


def uns(namespace, **keys):
    return {"uns": {"name": namespace.rpartition("/")[2], "namespace": namespace, **keys}}


def test_operators_that_draft_different_names_end_with_the_masters(network):
    first, second = network.operator("first"), network.operator("second")
    first.send_all([("a/t", {"x+": 1, "x-": "one"}), ("b/t", 2)])
    second.send_all([("b/t", 3), ("a/t", {"x-": 4, "x+": 5})])
    assert (first.rows("t_1"), second.rows("t_1")) == ([{"x": 1, "x_2": "one"}], [{"x": 5, "x_2_num": 4}])
    assert (second.rows("t_2"), first.schema.member, second.schema.member) == ([{"value": 3}], "1", "2")
    assert len(network.master.table().holders) == 2


def test_without_the_master_known_shapes_flow_and_new_ones_are_parked(network):
    operator = network.operator("operator").send({"a": 1})
    network.is_up = False
    operator.send({"a": 2.5}, [{"b": 1}, {"a": 3}])
    assert operator.rows() == [{"a": 1}, {"a": 2.5}, {"a": 3}]
    assert [(item.payload, item.parked_under) for item in operator.rejects] == [(b'{"b": 1}', 2)]
    assert list(operator.types()) == ["timestamp", "a"]
    network.is_up, operator.schema.master_error = True, ""
    operator.send({"a": 4})
    assert not network.master.table().columns["a"].whole


def test_a_copy_from_another_network_is_refused(network):
    stranger = Mapper(network.path / "stranger").send(1)
    with stranger.config.edit() as config:
        config.identity.master = "127.0.0.1:1"
    with pytest.raises(HeadraceError, match="another network"):
        stranger.ledger.sync()


def test_a_changed_block_fails_its_hash(tmp_path):
    mapper = Mapper(tmp_path).send(1)
    with sqlite3.connect(tmp_path / "ledger.db") as connection:
        connection.execute("update blocks set body = cast(replace(body, 't_1', 't_9') as blob)")
    with pytest.raises(HeadraceError, match="hash"), Ledger(mapper.folder, mapper.config).view():
        pass


def test_a_newer_format_is_refused(tmp_path):
    Mapper(tmp_path).ledger.file.read("pragma user_version = 2")
    with pytest.raises(HeadraceError, match="format version 2"):
        Mapper(tmp_path)


def test_a_topic_gives_uns_object_and_table_policies(plant):
    with plant.view() as catalog:
        leaf = catalog.namespaces["plant/line_1/temp"].body
        assert leaf["parent"] == catalog.namespaces["plant/line_1"].body["id"]
        assert catalog.policies[leaf["object_id"]].body["name"] == leaf["table"] == "temp_1"
        assert [policy.body["name"] for policy in all_policies(catalog, ["table"])] == ["temp_1", "temp_2"]
        assert [line["original"] for line in tree(catalog)[0]["children"]] == ["Line 1", "Line 2"]


def test_inserting_the_same_policy_again_changes_nothing(plant):
    id = plant.insert(uns("acme", unit="bar"))
    with plant.view() as catalog:
        length = catalog.length
    assert plant.insert(uns("acme", unit="bar")) == id
    assert catalog.length == length


def test_references_are_enforced(plant):
    with plant.view() as catalog:
        line, leaf = (catalog.namespaces[path].body for path in ("plant/line_1", "plant/line_1/temp"))
    refused = {
        "parent nope is not": uns("a", parent="nope"),
        "object nope is not": uns("a", object_id="nope"),
        "cycle": uns("a", parent=leaf["id"], object_id=line["object_id"]),
        "already in the ledger": uns("plant"),
        "another policy": uns("a", id=leaf["id"]),
        "needs 'namespace'": {"uns": {"name": "a"}},
    }
    for complaint, policy in refused.items():
        with pytest.raises(HeadraceError, match=complaint):
            plant.insert(policy)
    for id in (line["id"], leaf["object_id"], leaf["id"]):
        with pytest.raises(HeadraceError, match="refer"):
            plant.delete(id)
    plant.delete(plant.insert(uns("a")))
    assert "a" not in catalog.namespaces


def test_a_linked_object_counts_once(plant):
    assert link(plant, "plant/line_1", "Acme/North") == link(plant, "Plant/Line 1", "Acme/North") == "Acme/North/line_1"
    with plant.view() as catalog:
        assert [leaf.table for leaf in match(catalog, "acme/north/#")] == ["temp_1"]
        assert [leaf.table for leaf in match(catalog, "#")] == ["temp_1", "temp_2"]
    with pytest.raises(HeadraceError, match="cycle"):
        link(plant, "plant", "plant/line_1")
