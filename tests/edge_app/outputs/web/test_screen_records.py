"""Review, Find, the report and the log in Chromium, against real stations."""

import re
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from edge_app.system.errors import LineguardError
from tests.edge_app.outputs.web.panel import log_in, press, touch, type_on_keys, visit
from tests.edge_app.outputs.web.served import OPERATOR, carry, served_station, two_products
from tests.edge_app.station.rig import FRAME_SIZE

expect = pytest.importorskip("playwright.sync_api").expect

STOPPED = 50  # of tile-a: part A-n has the number n, and every fifth is a REVIEW
ORANGE_PIXELS = """(image) => {
  const pen = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
  pen.drawImage(image, 0, 0);
  const { data } = pen.getImageData(0, 0, pen.canvas.width, pen.canvas.height);
  return data.filter((red, at) => at % 4 === 0 && red - data[at + 2] > 30).length;
}"""
TAP_AGAIN_AS_THE_NEXT_APPEARS = """() => {
  const decisions = document.querySelector("#decisions");
  new MutationObserver((_, observer) => {
    observer.disconnect();
    decisions.querySelector(".good").click();
  }).observe(decisions, { childList: true });
}"""
LINES_OF_CELLS = """(cells) => cells.map((cell) => {
  const range = document.createRange();
  range.selectNodeContents(cell);
  return range.getClientRects().length;
})"""


def recorded(rig, outcome):
    def whole():
        record = rig.history.outcome(outcome.sequence)
        return record and record["views"][0]["evidence"] == outcome.verdict.stops

    rig.wait_until(whole)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shift")
    with served_station(folder, **two_products(folder)) as rig:
        for number in range(1, STOPPED + 1):
            last = carry(rig, f"A-{number}", "REJECT" if number % 5 else "REVIEW")
        recorded(rig, last)
        rig.station.use_product("tile-b", "<b>plc</b>")
        for number in range(3):
            carry(rig, f"B-{number}", "PASS")
        with pytest.raises(LineguardError):
            rig.station.use_profile("none", "plc")
        recorded(rig, rig.inspect("B-3"))
        rig.station.use_profile("guard-0.1", "plc")
        yield rig


@pytest.fixture(autouse=True)
def _unreviewed(rig):
    for record in rig.history.rejects(limit=STOPPED):
        if record["review"]:
            rig.http.delete(f"api/outcomes/{record['sequence']}/review", headers=OPERATOR)


def decisions(rig):
    reviews = (record["review"] for record in rig.history.rejects(limit=STOPPED))
    return {review["sequence"]: review["decision"] for review in reviews if review}


def test_an_inspector_goes_oldest_first_by_touch_or_key_and_can_undo(page, rig):
    def up(part):
        expect(page.locator("#review-title")).to_have_text(re.compile(f"Part {part}$"))
        expect(page.locator("#decisions .good")).to_be_enabled()

    visit(page, rig, "review")
    up("A-1")
    page.keyboard.press("g")
    log_in(page)
    expect(page.locator("#who")).to_have_text("Shift A")
    assert not decisions(rig)
    page.evaluate(TAP_AGAIN_AS_THE_NEXT_APPEARS)
    page.locator("#decisions .good").tap()
    up("A-2")
    assert decisions(rig) == {1: "good"}
    page.keyboard.press("s")
    up("A-3")
    expect(page.locator("#decisions .class").last).to_have_text("<b>pit</b>2")
    page.keyboard.press("2")
    up("A-4")
    assert rig.history.outcome(3)["review"]["class"] == "<b>pit</b>"
    page.keyboard.press("n")
    up("A-5")
    expect(page.locator("#waiting")).to_have_text(f"{STOPPED - 3} waiting")
    assert decisions(rig) == {1: "good", 3: "defective", 4: "new"}
    page.keyboard.press("u")
    up("A-4")
    assert decisions(rig) == {1: "good", 3: "defective"}
    page.keyboard.type("kburr\n")
    up("A-5")
    page.get_by_role("button", name="New: burr").click()
    up("A-6")
    for review in (rig.history.outcome(number)["review"] for number in (4, 5)):
        assert (review["decision"], review["class"]) == ("new", "burr")
    record = rig.history.outcome(1)
    assert (record["verdict"], record["review"]["actor"]) == ("REJECT", "Shift A (web, 127.0.0.1)")

    picture = page.locator("#review-views img")
    assert picture.evaluate(ORANGE_PIXELS) > 100
    with page.expect_response(re.compile("full=true")) as full:
        page.keyboard.press("z")
    assert full.value.headers["content-type"] == "image/png"
    expect(page.locator("#review-views .box")).to_be_in_viewport()
    least = max(1024, FRAME_SIZE[0])  # the full picture may be taking the other's place just now
    rig.wait_until(lambda: picture.evaluate("(image) => image.clientWidth") > least)
    page.keyboard.press("m")
    rig.wait_until(lambda: picture.count() and picture.evaluate(ORANGE_PIXELS) == 0)
    expect(page.locator("#review-views .box")).to_be_hidden()

    page.locator("#review-product").select_option("tile-b")
    expect(page.locator("#review-views")).to_have_text("Nothing waits for a review.")


def test_find_pages_both_ways_keeps_its_place_and_searches(page, rig):
    def shows(*numbers):
        expect(page.locator(".tile > b")).to_have_text([f"A-{number}" for number in numbers])

    visit(page, rig, "find")
    shows(*range(50, 26, -1))
    press(page, "Oldest")
    shows(*range(24, 0, -1))
    press(page, "Newer")
    shows(*range(48, 24, -1))
    press(page, "Older")
    shows(*range(24, 0, -1))
    expect(page.get_by_role("button", name="Older")).to_be_disabled()
    press(page, "Log", "nav")
    page.reload()
    press(page, "Find", "nav")
    shows(*range(24, 0, -1))

    press(page, "Search")
    page.locator("#search[open]").wait_for()
    type_on_keys(page, "A-17")
    press(page, "Search", "#search")
    shows(17)
    page.reload()
    shows(17)

    yesterday = datetime.now(ZoneInfo("Europe/Berlin")) - timedelta(days=1)
    press(page, "Search")
    page.locator("#search[open] [name=part]").fill("")
    for name, choice in {"verdict": "REVIEW", "product": "tile-a", "class": "defect"}.items():
        page.locator(f"#search [name={name}]").select_option(choice)
    page.locator("[name=since]").fill(f"{yesterday:%Y-%m-%dT%H:%M}")
    press(page, "Search", "#search")
    shows(*range(50, 0, -5))
    expect(page.locator("#searched")).to_contain_text(f"From {yesterday:%Y-%m-%d %H:%M %Z}")
    visit(page, rig, f"find?until={yesterday.timestamp()}")
    expect(page.locator("#found")).to_have_text("Nothing on record fits.")
    visit(page, rig, f"find?number={STOPPED + 4}")
    expect(page.locator(".tile")).to_contain_text(re.compile("was not ready.*NOT INSPECTED.*B-3"))


def test_evidence_opens_at_its_top_fits_a_phone_and_tells_what_retention_removed(page, rig):
    with closing(sqlite3.connect(rig.history.folder / "evidence.sqlite")) as evidence, evidence:
        evidence.execute("DELETE FROM evidence WHERE sequence = 48")  # as retention does
        evidence.execute("INSERT INTO removed (sequence, camera) VALUES (48, 'top')")
    page.set_viewport_size({"width": 360, "height": 330})
    visit(page, rig, "find")
    expect(page.locator(".tile", has_text="A-48")).to_contain_text("Retention has removed")
    body = page.locator("#evidence .dialog-body")
    for part in ("A-50", "A-49"):
        touch(page.locator(".tile", has_text=part))
        expect(page.locator("#evidence-title")).to_contain_text(part)
        expect(page.locator("#evidence img")).to_have_js_property("naturalWidth", FRAME_SIZE[0])
        assert body.evaluate("(body) => body.scrollTop") == 0
        assert body.evaluate("(body) => (body.scrollTop = 999, body.scrollTop)") > 0
        cells = page.locator("#evidence td:not(:first-child)")
        assert set(cells.evaluate_all(LINES_OF_CELLS)) == {1}
        page.keyboard.press("Escape")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_report_gives_a_period_by_product_and_prints_whole(page, rig):
    def row(*cells):
        expect(page.locator("#summary")).to_contain_text("".join(map(str, cells)))

    rig.http.put("api/outcomes/1/review", json={"decision": "good"}, headers=OPERATOR)
    visit(page, rig, "report")
    row("Yield", "5.6%", "Outcomes", 54, "PASS", 3, "REVIEW", 10, "NOT INSPECTED", 1, "REJECT", 40)
    row("tile-b", 4, "75.0%", 0, 1, 0)
    row("defect", 50, "100%")
    row("The station was not ready", 1)
    row("REJECT overruled", 1)
    row("product", "<b>plc</b>", "tile-a -> tile-b")
    hours = page.locator("article", has_text="By hour").locator("td:nth-child(2)")
    assert sum(map(int, hours.all_inner_texts())) == 54

    page.emulate_media(media="print")
    expect(page.locator("nav")).to_be_hidden()
    assert page.locator("#summary").evaluate("(all) => all.scrollHeight <= all.clientHeight + 1")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(media="screen")

    page.locator("#report-product").select_option("tile-b")
    row("Yield", "75.0%", "Outcomes", 4)
    page.locator("#report-since").fill("2020-03-29T06:00")
    page.locator("#report-until").fill("2020-03-29T14:00")
    row("tile-b · 2020-03-29 06:00 CEST to 2020-03-29 14:00 CEST", "No outcome is on record")
    press(page, "The period before")  # the night on which summer time began
    row("2020-03-28 22:00 CET to 2020-03-29 06:00 CEST")


def test_open_pages_follow_the_station_through_a_restart_and_the_log_has_it_all(page, tmp_path):
    settings = two_products(tmp_path)
    with served_station(tmp_path, **settings) as rig:
        visit(page, rig, "find")
        expect(page.locator("#found")).to_have_text("Nothing on record fits.")
        carry(rig, "A-1", "REJECT")
        expect(page.locator(".tile")).to_have_count(1)
        carry(rig, "A-2", "PASS")
    expect(page.locator("#word")).to_have_text("OFFLINE")
    expect(page.locator("#trouble")).to_have_text("The station does not answer.")
    assert "PASS" not in page.inner_text("body")

    with closing(sqlite3.connect(tmp_path / "data" / "records.sqlite")) as records, records:
        records.execute("DELETE FROM events WHERE kind = 'stop'")  # as after a kill
        records.execute("DELETE FROM results WHERE sequence = 2")  # which lost the last record
        records.execute("UPDATE accounted SET sequence = 1")
    with served_station(tmp_path, {"port": rig.http.base_url.port}, wait=False, **settings) as rig:
        expect(page.locator("#trouble")).to_be_empty()
        press(page, "Log", "nav")
        kill = page.locator("#events td", has_text=re.compile("^kill$"))
        expect(kill).to_be_visible()
        expect(page.locator("#events")).to_contain_text("gapstationNumbers 2 to 2 have no record")
        for number in range(60):
            rig.station.set_coil(f"C-{number}", "plc")
        expect(page.locator("#events tbody tr").first).to_contain_text("C-59")
        expect(kill).to_have_count(0)
        press(page, "Older")
        expect(kill).to_be_visible()
        page.locator("#log-kinds").select_option(label="Starts, stops and losses")
        expect(page.locator("#events")).not_to_contain_text("coil")
        expect(kill).to_be_visible()
