"""An empty node, and one that needs credentials."""

import re

from playwright.sync_api import expect

from storage.config.store import ConfigStore
from storage.credentials import add_token, add_user
from storage.folder import DataFolder
from tests.support.mosquitto import Mosquitto
from tests.support.tools import wait_for

AWKWARD_PASSWORD = 'a "b" and c = !d $HOME (é\\'


def test_from_an_empty_node_to_a_chart(start_node, visit, tmp_path):
    node = start_node()
    page = visit(node)
    expect(page.locator("pre")).to_contain_text(f"curl {node.url}/data/")
    with Mosquitto(tmp_path, users={"reader": AWKWARD_PASSWORD}) as broker:
        page.get_by_label("Broker").fill(broker.host)
        page.get_by_label("Port").fill(str(broker.port))
        page.get_by_label("User").fill("reader")
        page.get_by_label("Password").fill(AWKWARD_PASSWORD)
        page.get_by_label("Topic filter").fill("site/#/bad")
        page.get_by_role("button", name="Connect").click()
        expect(page.get_by_role("alert")).to_contain_text("whole last level")
        page.get_by_label("Topic filter").fill("site (a)/#")
        page.get_by_role("button", name="Connect").click()
        source = page.locator("section", has_text=f"{broker.host}:{broker.port}")
        expect(source.get_by_text("Connected", exact=True)).to_be_visible()

        page.get_by_role("link", name="Explore").click()
        page.get_by_role("button", name="Send it from here").click()
        expect(page.get_by_role("treeitem", name="temperature")).to_contain_text("21.5")
        wait_for(lambda: "site (a)/#" in broker.log.read_text())
        broker.publish("site (a)/tank", '{"level": 3.25}', "-u", "reader", "-P", AWKWARD_PASSWORD)
        page.get_by_role("treeitem", name="tank").click()
        expect(page.get_by_role("region", name="Legend")).to_contain_text("3.25")
    page.get_by_role("link", name="Sources").click()
    expect(source.get_by_text("Disconnected")).to_be_visible()

    node.kill()
    expect(page.locator(".offline")).to_have_text("The node does not answer.")


def test_signing_in(start_node, visit):
    node = start_node()
    node.post("plant/temperature", 21.5)
    node.flush()
    with ConfigStore(DataFolder(node.folder)).edit() as config:
        add_user(config, "zoë", AWKWARD_PASSWORD, "read")
        token = add_token(config, "ops", "admin")
        config.authentication = True
    wait_for(lambda: node.http.get("/console/session").status_code == 401)

    page = visit(node, "explore?topic=plant/temperature")
    page.get_by_label(re.compile("^User")).fill("zoë")
    page.get_by_label("Password or token").fill("wrong")
    with page.expect_response("**/console/session") as refusal:
        page.keyboard.press("Enter")
    assert "Basic" not in refusal.value.headers["www-authenticate"]  # That would open the browser's own prompt.
    expect(page.get_by_role("alert")).to_contain_text("does not accept")
    page.get_by_label("Password or token").fill(AWKWARD_PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("region", name="Legend")).to_contain_text("21.5")
    page.get_by_role("link", name="Rejects").click()
    expect(page.get_by_text("No rejects")).to_be_visible()
    page.get_by_role("button", name="Replay").click()
    expect(page.locator(".toast.bad")).to_contain_text("access")

    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Password or token").fill(f" {token} ")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No rejects")).to_be_visible()
