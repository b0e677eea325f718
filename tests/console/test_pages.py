"""The console in headless Chromium, on a node with a small plant."""

import csv
import re
import time
from datetime import UTC, datetime
from urllib.parse import urlencode

import polars as pl
import pytest
from playwright.sync_api import expect

HOSTILE = "<img src=x onerror=alert(1)>"
SCRIPT = """
run msg client where broker = rest and user-agent = anylog and topic = (name = "#" and dbms = mydb and dynamic = true)
run msg client where broker = rest and topic = (name = "shared/#" and dbms = mydb and dynamic = true and table = meters)
<run msg client where broker = rest and
    topic = (name = strict/count and dbms = mydb and dynamic = true and column.value.int = "bring [value]")>
"""


def ago(seconds):
    return datetime.fromtimestamp(time.time() - seconds, UTC).isoformat()


@pytest.fixture(scope="module")
def plant(start_module_node):
    node = start_module_node(script=SCRIPT)
    day = [{"timestamp": ago(60 + 10 * step), "value": 950 if step == 4321 else 20} for step in range(8000)]
    node.post("Plant/Line 1/Temperature", [*day, {"timestamp": ago(5), "value": 21.5}])
    node.post("Plant/Line 1/Temperature", {"timestamp": ago(-86_400), "value": -40})
    node.post("Plant/Line 2/Temperature", [{"timestamp": ago(30 - step), "value": 30 + step} for step in range(5)])
    node.post("Plant/Line 1/Motor", {"Speed RPM": 1450, "order": 7, "running": True})
    node.post("Plant/Line 1/Motor", {"Speed RPM": "stalled", "serial": 2**53 + 1})
    node.post(f"Plant/{HOSTILE}", {HOSTILE: HOSTILE, "formula": "=1+1"})
    node.post("odd/extremes", [{"huge": sign * 1.7e308, "tiny": sign * 5e-324, "same": 0} for sign in (1, -1)])
    node.post("shared/a", {"value": 1})
    node.post("shared/b", {"value": 2})
    node.post("strict/count", {"value": 1.5})
    node.post(f"broken/{HOSTILE}", '{"a": ' + HOSTILE)
    node.post("broken/bytes", b"\xff\xfe\x00A")
    node.http.put("/", headers={"dbms": "mydb", "table": "batches"}, json={"weight": 12.5}).raise_for_status()
    node.flush()
    return node


def route(page, **parameters):
    return f"{page}?{urlencode(parameters, doseq=True)}"


def level(page, label):
    return page.get_by_role("treeitem").filter(has=page.get_by_text(label, exact=True))


def legend(page):
    return page.get_by_role("region", name="Legend").locator("tbody tr")


def test_tree_has_original_spellings_and_the_last_value_that_is_not_in_the_future(plant, visit):
    page = visit(plant)
    expect(level(page, "Line 1")).to_be_visible()
    expect(level(page, "Temperature").locator(".value")).to_have_text(["21.5", "34"])
    expect(level(page, "Temperature").first.locator(".age")).to_have_text(re.compile(r"\d+ (s|min)"))
    plant.post("Plant/Live", 1)
    expect(level(page, "Live").locator(".value")).to_have_text("1")
    plant.post("Plant/Live", 2)
    expect(level(page, "Live").locator(".value")).to_have_text("2")


def test_search_and_choose_by_keyboard_alone(plant, visit):
    page = visit(plant)
    expect(level(page, "Motor")).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("plant/+/temperature")
    expect(page.locator(".level .label")).to_have_text(["Plant", "Line 1", "Temperature", "Line 2", "Temperature"])
    for key in ("ArrowDown", "Enter", "End", "Space"):
        page.keyboard.press(key)
    expect(legend(page)).to_contain_text(["Line 1/Temperature", "Line 2/Temperature"])
    expect(page.locator(".chart .line")).to_have_count(2)
    for key in ("ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    expect(level(page, "Line 2")).to_have_attribute("aria-expanded", "false")
    page.locator(".chart").press("ArrowLeft")
    expect(page.locator(".tip")).to_contain_text("21.5")


def test_one_spike_survives_a_day_of_buckets_and_dragging_zooms(plant, visit):
    page = visit(plant, route("explore", topic="plant/line_1/temperature", range="24h"))
    expect(legend(page).locator("td")).to_have_text(["Temperature", "20", "20.12", "950", "8,001"])
    box = page.locator(".chart").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.7, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.9, box["y"] + 100)
    page.mouse.up()
    expect(legend(page).locator("td")).to_have_text(["Temperature", "20", "20", "20", re.compile(r"^1,\d{3}$")])
    page.go_back()
    expect(legend(page)).to_contain_text("950")
    page.get_by_label("To", exact=True).fill("2001-01-02")
    page.keyboard.press("Enter")
    expect(page.locator(".toast.bad")).to_contain_text("the earlier one first")
    page.get_by_label("From", exact=True).fill("2001-01-01 08:00")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No readings in this range")).to_be_visible()


def test_extreme_numbers_are_drawn(plant, visit):
    page = visit(plant, route("explore", topic="odd/extremes"))
    expect(legend(page)).to_contain_text(["1.70e+308", "4.94e-324", "same"])
    assert "NaN" not in page.locator(".chart").inner_html()


def test_times_are_local_or_utc(plant, visit):
    page = visit(plant, route("sql", sql="select timestamp '2026-07-01 12:00:00.000125'"), timezone_id="Asia/Kolkata")
    expect(page.locator("tbody td")).to_have_text("2026-07-01 17:30:00.000125")
    page.get_by_role("button", name="Local time").click()
    expect(page.locator("tbody td")).to_have_text("2026-07-01 12:00:00.000125")


def test_columns_show_source_keys_and_changes(plant, visit):
    page = visit(plant, route("explore", topic="plant/line_1/motor"))
    expect(legend(page)).to_contain_text(["speed_rpm", "order", "running"])
    expect(page.get_by_role("region", name="Recent rows")).to_contain_text(str(2**53 + 1))
    page.get_by_role("button", name="Columns").click()
    expect(page.get_by_role("row", name="speed_rpm double precision Speed RPM")).to_be_visible()
    page.get_by_role("button", name="Changes").click()
    expect(page.get_by_role("row", name="New type for a known key speed_rpm_str Speed RPM")).to_be_visible()


def test_tables_outside_the_namespace_and_shared_ones(plant, visit):
    page = visit(plant)
    level(page, "batches").click()
    expect(legend(page)).to_contain_text("12.5")
    level(page, "b").click()
    expect(legend(page).locator("td")).to_have_text(["b", "2", "2", "2", "1"])
    expect(level(page, "a").locator(".value")).to_have_text("1")
    expect(level(page, "meters")).to_have_count(0)


def test_markup_stays_text_and_exports_are_whole(plant, visit):
    page = visit(plant)
    level(page, HOSTILE).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    expect(page.get_by_role("region", name="Recent rows")).to_contain_text(HOSTILE)
    with page.expect_download() as saved:
        page.get_by_role("button", name="CSV").click()
    (row,) = csv.DictReader(saved.value.path().read_text().splitlines())
    assert row["img_src_x_onerror_alert_1"] == HOSTILE
    assert row["formula"] == "'=1+1"
    page.get_by_role("button", name="Columns").click()
    expect(page.get_by_role("region", name="Columns")).to_contain_text(HOSTILE)
    assert page.locator("main img").count() == 0

    page = visit(plant, route("explore", topic="plant/line_1/temperature", range="all"))
    expect(legend(page)).to_contain_text("950")
    with page.expect_download() as saved:
        page.get_by_role("button", name="Parquet").click()
    assert pl.read_parquet(saved.value.path()).height == 8001


def test_sql_gives_a_table_a_chart_and_a_link(plant, visit):
    page = visit(plant, "sql", permissions=["clipboard-read"])
    sql = 'select namespace, max(value) as top from "plant/+/temperature" group by namespace order by 1 -- 100% #&+'
    page.get_by_role("textbox", name="SQL").fill(sql)
    page.keyboard.press("Control+Enter")
    expect(page.locator("tbody td")).to_have_text(["plant/line_1/temperature", "950", "plant/line_2/temperature", "34"])
    page.get_by_role("button", name="Chart").click()
    expect(page.locator(".bars b")).to_have_text(["950", "34"])

    page.get_by_role("button", name="Copy link").click()
    link = page.evaluate("navigator.clipboard.readText()")
    page = visit(plant, link.removeprefix(f"{plant.url}/#/"))
    expect(page.get_by_role("textbox", name="SQL")).to_have_value(sql)
    expect(page.locator(".bars b")).to_have_text(["950", "34"])
    page.get_by_role("textbox", name="SQL").fill('select * from "plant/+/temperature"')
    page.get_by_role("button", name="Run").click()
    expect(page.locator(".keys > span")).to_have_text(["plant/line_1/temperature", "plant/line_2/temperature"])


def test_sql_errors_are_placed_and_long_results_say_that_they_are_cut(plant, visit):
    page = visit(plant, route("sql", sql="select\n  valu from temperature_1"))
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r'"value".*line 2, column 3'))
    assert page.locator("textarea").evaluate("box => box.value.slice(box.selectionStart, box.selectionEnd)") == "valu"
    twice = "select '}{\"\\' as text from temperature_1"
    page.goto(f"{plant.url}/#/" + route("sql", sql=f"{twice} union all {twice}"))
    expect(page.get_by_text("The first 10,000 rows")).to_be_visible()
    page.get_by_role("button", name="Next page").click()
    expect(page.get_by_text("101 to 200 of 10,000")).to_be_visible()
    expect(page.locator("tbody td").first).to_have_text('}{"\\')


def test_sources_and_nodes_show_counts_and_rates(plant, visit):
    page = visit(plant, "sources")
    shared = page.get_by_role("row", name="shared/#").locator("td")
    expect(shared).to_contain_text(["shared/#", "0/s", "2", "2", "0", "ago", "mydb", "into meters"])
    page.get_by_role("link", name="Nodes").click()
    expect(page.get_by_role("row", name="mydb SQLite Up")).to_be_visible()
    expect(page.get_by_role("main").get_by_text("Healthy")).to_be_visible()


def test_rejects_show_their_bytes_and_replay(plant, visit):
    page = visit(plant, "rejects")
    expect(page.locator(".reject pre")).to_contain_text(['{"value": 1.5}', HOSTILE, "ff fe 00 41"])
    page.get_by_role("searchbox").fill("strict/#")
    page.keyboard.press("Enter")
    expect(page.locator(".reject")).to_have_count(1)
    expect(page.locator(".reason")).to_contain_text("1.5")
    plant.command(
        "run msg client where broker = rest and topic = (name = strict/count and dbms = mydb and dynamic = true)"
    )
    page.get_by_role("button", name="Replay").click()
    expect(page.get_by_text("No rejects")).to_be_visible()
    assert plant.sql('select count(*) as n from "strict/count"') == [{"n": 1}]
    assert len(plant.json("get rejected where format = json")) == 2


def test_narrow_screens_and_themes(plant, visit):
    page = visit(plant, viewport={"width": 360, "height": 700}, color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 20, 24)")
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 246, 248)")
    level(page, "Motor").click()
    expect(legend(page).first).to_be_visible()
    expect(page.get_by_role("tree")).to_be_hidden()
    overflowing = "[...document.querySelectorAll('html, main, .detail')].some(e => e.scrollWidth > e.clientWidth)"
    assert not page.evaluate(overflowing)
    for name, sign in (("SQL", ".example"), ("Sources", "table"), ("Nodes", "table"), ("Rejects", ".reject")):
        page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        expect(page.locator(sign).first).to_be_visible()
        assert not page.evaluate(overflowing), name


def test_only_the_consoles_own_files_are_served_and_under_a_strict_policy(plant):
    policy = plant.http.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert plant.http.get("/console/static/%2e%2e/routes.py").status_code == 404


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/console/latest", b"{", 400, "bad parameters"),
        ("/console/latest", b"[" + b",".join([b"{}"] * 501) + b"]", 413, "at most 500"),
        ("/console/columns?path=plant/nowhere", None, 400, "plant/nowhere"),
        ("/console/tables?version=new", None, 400, "version"),
    ],
    ids=["not json", "too many", "no such path", "not a number"],
)
def test_bad_requests_are_explained(plant, path, body, status, words):
    reply = plant.http.request("POST" if body else "GET", path, content=body)
    assert reply.status_code == status
    assert words in reply.json()["error"]
