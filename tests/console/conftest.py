import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.tools import require

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"), args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if it raises, opens a dialog, breaks its policy or calls another address."""
    faults, contexts = [], []

    def open_page(node, route="", **options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1280, "height": 800}, **options}))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        # The browser also logs each 4xx reply, which several tests ask for.
        page.on(
            "console", lambda note: note.type == "error" and "Failed to load" not in note.text and faults.append(note)
        )
        page.on("request", lambda call: call.url.removeprefix("blob:").startswith(node.url) or faults.append(call.url))
        page.goto(f"{node.url}/#/{route}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
