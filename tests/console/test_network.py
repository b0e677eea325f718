"""A query node's console, which holds no data of its own."""

import json

import pytest
from playwright.sync_api import expect

from connectors.journal import Batch, Journal
from storage import clock
from storage.config.sources import REST
from storage.config.store import ConfigStore
from storage.folder import DataFolder

LEAVES = 10_000


@pytest.fixture(scope="module")
def network(start_module_node):
    east = start_module_node("--name", "east")
    joining = ("--master", east.address)
    west = start_module_node("--role", "operator", "--name", "west", *joining, wait=False)
    viewer = start_module_node("--role", "query", "--name", "viewer", *joining)
    return east, west.wait_ready(), viewer


def test_ten_thousand_leaves_draw_and_fetch_only_what_is_on_screen(start_node, visit):
    node = start_node()
    # One shared table, since making 10,000 would take most of the suite's time.
    topic = 'name = "site/#" and dbms = mydb and dynamic = true and table = readings'
    node.command(f"run msg client where broker = rest and topic = ({topic})")
    folder = DataFolder(node.folder)
    topics, payloads = [f"site/tags/tag {n}" for n in range(LEAVES)], [b"%d" % n for n in range(LEAVES)]
    batch = Batch(REST, ConfigStore(folder).read().mapping_version, topics, payloads, [clock.now()] * LEAVES)
    Journal(folder).append([batch])
    node.flush()

    page = visit(node)
    asked = []
    page.on("request", lambda call: call.url.endswith("/latest") and asked.append(len(call.post_data_json)))
    expect(page.get_by_text("10,000 topics")).to_be_visible()
    page.get_by_role("treeitem", name="tags").locator(".twisty").click()
    page.get_by_role("tree").press("End")
    expect(page.get_by_role("treeitem", name="tag 9999").locator(".value")).to_have_text("9,999")
    assert page.get_by_role("treeitem").count() < 50
    page.get_by_role("searchbox").fill("tag 4321")
    expect(page.locator(".level .value")).to_have_text(["4,321"])
    assert 0 < max(asked) < 100


def test_a_query_node_shows_every_operator(network, visit):
    east, west, viewer = network
    east.post("plant/flow", {"value": 10, "side": "a"})
    west.post("plant/flow", {"value": 30, "side": "b"})
    west.post("plant/broken", "{")
    east.flush()
    west.flush()
    curated = {"name": "Side A", "namespace": "side_a", "dbms": "mydb", "table": "flow_1", "where": "side = 'a'"}
    policy = json.dumps({"uns": curated | {"unit": "litres"}})
    east.command("blockchain insert where policy = !p", f"<p = {policy}>")

    page = visit(viewer, "explore?topic=plant/flow")
    legend = page.get_by_role("region", name="Legend").locator("td")
    expect(legend).to_contain_text(["flow", "10", "20", "30", "2"])
    expect(page.locator(".facts")).to_contain_text("east, west")
    expect(page.locator(".level .value")).to_have_text(["30", "10"])
    page.get_by_role("treeitem", name="Side A").click()
    expect(legend).to_have_text(["Side A", "10", "10", "10", "1"])
    expect(page.locator(".facts")).to_contain_text("litres")

    page.get_by_role("link", name="Sources").click()
    expect(page.locator("section > header .hint")).to_have_text(["on east", "on west"])
    page.get_by_role("link", name="Rejects").click()
    expect(page.locator("section", has_text="1 reject on west")).to_contain_text("plant/broken")
    page.get_by_role("searchbox").fill("elsewhere/#")
    page.get_by_role("button", name="Replay").click()
    expect(page.locator(".toast", has_text="west")).to_contain_text("Replayed: 0")
    page.get_by_role("searchbox").fill("")
    page.get_by_role("button", name="Replay").click()
    expect(page.locator(".toast", has_text="west").last).to_contain_text("Replayed: 1")

    west.kill()
    page.get_by_role("link", name="Nodes").click()
    expect(page.locator("section > header .badge")).to_have_text(["Healthy", "Healthy", "No answer"])
    page.get_by_role("link", name="Explore").click()
    expect(page.get_by_role("alert")).to_contain_text("west")
    expect(page.get_by_role("treeitem", name="flow").locator(".value")).to_have_text("10")
