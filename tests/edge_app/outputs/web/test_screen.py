"""The live screen in Chromium, against real stations."""

import re
import shutil
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from edge_app.inspector import Inspector
from edge_app.outputs.web import live, sessions, watch
from edge_app.outputs.web.accounts import Account, Accounts
from edge_app.system.errors import LineguardError, Reason
from tests.edge_app.outputs.plant.plcs import HOST, ModbusPlc, free_port
from tests.edge_app.outputs.web.panel import (
    BOUNCE_MS,
    cut_off,
    log_in,
    press,
    touch,
    type_on_keys,
    visit,
)
from tests.edge_app.outputs.web.served import (
    PIN,
    carry,
    events,
    served_station,
    shoot,
    two_products,
)
from tests.edge_app.station.rig import simulator, stand_in

expect = pytest.importorskip("playwright.sync_api").expect

KEEP_WORDS = """() => {
  window.words = new Set();
  const word = document.querySelector("#word");
  new MutationObserver(() => words.add(word.textContent)).observe(word, { childList: true });
}"""


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    folder = tmp_path_factory.mktemp("line")
    settings = {"name": "<i>Line</i> 3", "drift": {"enabled": False, "on_doubt": "hold"}}
    with served_station(folder, **two_products(folder), **settings) as rig:
        yield rig


@pytest.fixture
def rig(station):
    station.station.use_product("tile-a", "test")
    station.station.use_profile("guard-0.05", "test")
    station.station.acknowledge_doubt("test")
    return station


def card(page, name):
    return page.locator(f"[data-profile='{name}']")


def token_of(page):
    return {"Authorization": "Bearer " + page.evaluate("localStorage['lineguard-token']")}


def test_a_switch_of_profile_says_what_it_changes_and_a_login_alone_makes_none(page, rig):
    visit(page, rig)
    expect(page.locator("h1")).to_have_text("<i>Line</i> 3")
    expect(card(page, "guard-0.05")).to_contain_text(re.compile("stops 12% of sound.*A stand-in"))
    touch(card(page, "guard-0.1"))
    expect(page.locator("#login-title")).to_contain_text("switch from guard-0.05 to guard-0.1")
    page.wait_for_timeout(BOUNCE_MS)
    type_on_keys(page, "000001")
    page.locator("#submit").tap()
    expect(page.locator("#login-message")).to_have_text("Wrong name or PIN.")
    type_on_keys(page, ["9", "Delete", *PIN])
    page.locator("#submit").tap()
    expect(page.locator("#confirm")).to_contain_text(
        re.compile("Now.*stops 12%.*After.*stops 2%.*will name Shift A", re.DOTALL)
    )
    assert rig.station.state().active_profile == "guard-0.05"
    press(page, "Use guard-0.1")
    expect(card(page, "guard-0.1")).to_have_attribute("aria-pressed", "true")
    assert "Shift A (web, 127.0.0.1)" in {event["actor"] for event in events(rig, "profile")}

    touch(card(page, "guard-0.05"))
    expect(page.locator("#confirm")).to_be_visible()
    rig.station.use_product("tile-b", "plc")  # the question is no longer about what is being made
    expect(page.locator("#confirm")).to_be_hidden()
    assert rig.station.state().active_profile == "guard-0.1"


def test_a_double_tap_reaches_nothing_beneath_and_an_abandoned_login_closes(page, rig):
    page.clock.install()
    visit(page, rig)
    touch(card(page, "guard-0.1"))
    cancel = page.locator("#login[open] .close").bounding_box()
    spot = cancel["x"] + cancel["width"] / 2, cancel["y"] + cancel["height"] / 2
    page.mouse.dblclick(*spot)
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).closest('button')", spot)
    expect(page.locator("dialog[open]")).to_have_count(0)
    assert not page.evaluate("location.hash")

    touch(card(page, "guard-0.1"))
    expect(page.locator("#login")).to_be_visible()
    page.clock.fast_forward(61_000)
    expect(page.locator("#login")).to_be_hidden()
    touch(page.locator("#account"))
    log_in(page)
    expect(page.locator("#who")).to_have_text("Shift A")
    expect(page.locator("dialog[open]")).to_have_count(0)
    assert rig.station.state().active_profile == "guard-0.05"


def test_a_held_line_says_so_and_a_double_tap_on_acknowledge_switches_nothing(page, rig):
    rig.station.raise_doubt("top: the light is at 65%.")
    visit(page, rig, logged_in=True)
    expect(page.locator(".notice.doubt")).to_contain_text(re.compile("Line held.*at 65%"))
    expect(page.locator("#detail")).to_contain_text("The line is held")
    expect(card(page, "guard-0.05")).to_contain_text("in doubt")
    page.locator(".notice.doubt button").dblclick(delay=150)
    page.wait_for_timeout(BOUNCE_MS)
    assert rig.station.state().held
    page.get_by_role("button", name="Acknowledge and release the line").dblclick(delay=150)
    expect(page.locator(".notice.doubt")).to_have_count(0)
    assert rig.station.state().ready and rig.station.state().active_profile == "guard-0.05"


def test_products_and_batches_are_set_and_a_refusal_stands_until_a_valid_choice(page, rig):
    visit(page, rig, logged_in=True)
    press(page, re.compile("Product.*tile-a"))
    press(page, re.compile("tile-b"), "#products")
    expect(page.locator("#confirm")).to_contain_text(re.compile("Now · tile-a.*After · tile-b"))
    press(page, "Inspect tile-b")
    expect(card(page, "guard-0.1")).to_have_attribute("aria-pressed", "true")
    press(page, re.compile("Batch"))
    page.locator("#batch[open]").wait_for()
    type_on_keys(page, "B-7")
    press(page, "Set")
    expect(page.locator("#making")).to_contain_text(re.compile("tile-b.*B-7", re.DOTALL))
    outcome = carry(rig, "a", "PASS")
    assert (outcome.product, outcome.batch_id) == ("tile-b", "B-7")

    for refused in (rig.station.use_product, rig.station.use_profile):
        with pytest.raises(LineguardError):
            refused("9", "plc")
    expect(page.locator("#word")).to_have_text("NOT READY")
    expect(page.locator(".refusal")).to_contain_text(["no product '9'", "'9' is not allowed"])
    press(page, "Choose product")
    press(page, re.compile("tile-b"), "#products")
    press(page, "Inspect tile-b")
    touch(card(page, "guard-0.1"))
    press(page, "Use guard-0.1")
    expect(page.locator(".refusal")).to_have_count(0)
    assert rig.station.state().ready


def test_review_has_its_own_word_and_a_reject_outlasts_the_next_passes(page, rig, monkeypatch):
    carry(rig, "<img src=x>", "REVIEW")
    visit(page, rig)
    expect(page.locator("#word")).to_have_text("REVIEW")
    expect(page.locator("#verdict use")).to_have_attribute("href", "#icon-review")
    expect(page.locator("#detail")).to_contain_text("Part <img src=x>")
    expect(page.locator("[data-share=review_share]")).to_have_text(re.compile(r"^[1-9].*%"))
    worded = page.evaluate("import('./static/words.js').then(({ REASONS }) => REASONS)")
    assert set(worded) == {reason.value for reason in Reason}

    monkeypatch.setattr(watch, "HOLD_SECONDS", 600)  # so that any machine is a fast line
    monkeypatch.setattr(watch, "PASS_SECONDS", 600)
    for number, verdict in enumerate(("PASS", "REJECT", "PASS", "PASS")):
        carry(rig, f"F-{number}", verdict)
    expect(page.locator("#total")).to_have_text(str(sum(rig.station.state().counts.values())))
    expect(page.locator("#verdict")).to_contain_text(re.compile("REJECT.*Part F-1", re.DOTALL))
    monkeypatch.setattr(watch, "HOLD_SECONDS", 0)
    expect(page.locator("#verdict")).to_contain_text(re.compile("PASS.*Part F-3", re.DOTALL))


def test_a_part_stays_named_when_its_plc_stops_the_line_or_the_camera_goes(page, tmp_path):
    port, part = free_port(), "WO-88213-LINE3-2027-01-02-{}-SIDE-A-FINISHING"
    modbus = {"port": port, "controllers": [HOST], "timeout": 600}
    with (
        served_station(tmp_path, modbus=modbus, **two_products(tmp_path)) as rig,
        closing(ModbusPlc(port)) as plc,
    ):
        visit(page, rig)
        plc.arm()
        for number, verdict in enumerate(("PASS", "REJECT", "PASS"), 1):
            plc.write(part_id=part.format(number), trigger=number)
            shoot(rig, verdict)
            if not rig.wait_until(plc.take)["result_ok"]:
                plc.write(line_stopped=True)  # the next part is already under the camera
        named = page.locator("[data-verdict=REJECT]")
        for word in ("LINE STOPPED", "NOT READY"):
            expect(page.locator("#word")).to_have_text(word)
            expect(named).to_contain_text(re.compile(f"REJECT.* CES?T.*Part {part.format(2)}"))
            shutil.rmtree(tmp_path / "inbox", ignore_errors=True)
        uninspected = rig.inspect(part.format(4))
        expect(page.locator("#detail")).to_contain_text(uninspected.views[0].detail)
        expect(page.locator("#detail")).to_contain_text(part.format(4))
        assert not cut_off(page, "#detail, #last-stopped button, .notice .text")
        touch(named)
        expect(page.locator("#evidence-title")).to_have_text(f"REJECT · Part {part.format(2)}")
        page.evaluate("import('./static/evidence.js').then((m) => m.openEvidence(4))")
        expect(page.locator("#evidence-facts")).to_contain_text("No. 4")
        expect(page.locator("#evidence-finding")).to_contain_text("The camera is away")


def test_logins_that_run_out_are_removed_or_end_offline(page, rig, monkeypatch):
    accounts = Accounts(rig.app.config.data_folder)
    visit(page, rig)
    touch(page.locator("#account"))
    log_in(page)
    expect(page.locator("#who")).to_have_text("Shift A")
    with monkeypatch.context() as patch:
        later = time.time() + sessions.CHANGE_SECONDS
        patch.setattr(sessions, "time", SimpleNamespace(time=lambda: later))
        touch(card(page, "guard-0.1"))
        expect(page.locator("#login-message")).to_contain_text("Shift A's login has run out")
        expect(page.locator("#who")).to_contain_text("ran out")

    token = token_of(page)
    page.context.set_offline(True)
    press(page, "Log out")
    expect(page.locator("#who")).to_have_text("Log in")
    assert rig.http.get("api/session", headers=token).json()["name"] == "Shift A"
    page.context.set_offline(False)
    press(page, "Log", "nav")
    expect(page.locator("#events")).to_contain_text("logoutShift A (web, 127.0.0.1)")
    assert rig.http.get("api/session", headers=token).json()["name"] is None

    accounts.add(Account.with_password("Shift B", "operator", PIN))
    wrong = {"name": "Shift C", "password": PIN}  # which must not lock Shift B out
    assert [rig.http.post("api/session", json=wrong).status_code for _ in range(6)][-1] == 429
    touch(page.locator("#account"))
    press(page, "Shift B")
    log_in(page)
    expect(page.locator("#who")).to_have_text("Shift B")
    accounts.remove("Shift B")
    expect(page.locator("#who")).to_have_text("Log in")


def test_a_published_screen_takes_any_name_and_shows_each_cameras_own_profile(page, tmp_path):
    bundle = str(stand_in(tmp_path / "bundle"))
    source = simulator(frame_rate=2, defect_rate=1)
    cameras = [
        {"name": "top", "source": source, "bundle": bundle},
        {"name": "bottom", "source": source, "bundle": bundle, "profile": "fnr-0.2"},
    ]
    with served_station(tmp_path, {"names": ["line3.test"]}, cameras=cameras, shadow=True) as rig:
        Accounts(tmp_path / "data").add(Account.with_password("Jü Ж", "operator", PIN))
        rig.station.raise_doubt("The picture has blurred. " * 20)
        rig.station.raise_alarm("disk", "The disk is full. " * 20)
        visit(page, rig)
        expect(page.locator("#word")).to_have_text("LOCKED")
        assert rig.http.get("api/session", headers={"Host": "line3.test"}).json()["letters"] == ""
        type_on_keys(page, ["j", "äé", "ü", "Space", "ж", "Keyboard"])
        expect(page.locator("#name:focus")).to_have_attribute("inputmode", "text")
        log_in(page)

        expect(page.locator("#notices")).to_contain_text(re.compile("blurred.*SHADOW.*disk is"))
        expect(card(page, "fnr-0.05")).to_contain_text("bottom keeps fnr-0.2")
        size = page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]")
        assert size == [1024, 600]
        press(page, "Guarantee", "nav")
        expect(page.locator("#guarantee h2")).to_have_text(["fnr-0.05 · top", "fnr-0.2 · bottom"])
        press(page, "Find", "nav")
        touch(page.locator(".tile", has_text="bottom").last)
        expect(page.locator("#evidence h3")).to_have_text("bottom: REJECT · fnr-0.2")

        Accounts(tmp_path / "data").remove("Jü Ж")
        expect(page.locator("#word")).to_have_text("LOCKED")
        expect(page.locator("#evidence")).to_be_hidden()
        expect(page.locator("#find")).to_be_hidden()


def test_neither_silence_nor_delay_nor_a_hung_loop_leaves_a_pass_up(page, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "STALL_SECONDS", 1)
    with served_station(tmp_path, source=simulator(frame_rate=10, defect_rate=0)) as rig:
        page.goto(rig.app.url)
        word = page.locator("#word")
        expect(word).to_have_text("PASS")

        async def silent(_):
            pass

        with monkeypatch.context() as patch:  # the connection stays open, as behind a cut cable
            patch.setattr(live.Live, "tick", silent)
            expect(word).to_have_text("OFFLINE", timeout=15_000)
        expect(word).to_have_text("PASS")

        event = live._event
        with monkeypatch.context() as patch:  # messages keep coming, but they were sent long ago
            patch.setattr(
                live,
                "_event",
                lambda kind, data: event(kind, {**data, "clock": 0} if kind == "state" else data),
            )
            expect(word).to_have_text("OFFLINE", timeout=15_000)
        expect(word).to_have_text("PASS")

        free = threading.Event()
        monkeypatch.setattr(Inspector, "_collect", lambda *_: free.wait() / 0)
        try:
            expect(word).to_have_text("STALLED")
            assert rig.http.get("health").status_code == 503
        finally:
            free.set()


def test_a_pass_whose_picture_is_already_old_is_not_shown(page, tmp_path, monkeypatch, brake):
    monkeypatch.setattr(watch, "PASS_SECONDS", 1)
    (tmp_path / "inbox").mkdir()
    with served_station(tmp_path, source="watch:inbox") as rig:
        visit(page, rig)
        expect(page.locator("#detail")).to_have_text("No frame has come yet")
        page.evaluate(KEEP_WORDS)
        brake.seconds = 1.1
        shoot(rig, "PASS")  # and then the camera falls silent
        expect(page.locator("#detail")).to_contain_text("The last frame came")
        assert rig.catch_up()[0].ok and "PASS" not in page.evaluate("[...words]")


def test_a_stream_is_renewed_without_a_flicker(page, tmp_path, monkeypatch):
    monkeypatch.setattr(live, "STREAM_SECONDS", 0.3)
    with served_station(tmp_path, source=simulator(frame_rate=10, defect_rate=0)) as rig:
        page.goto(rig.app.url)
        expect(page.locator("#word")).to_have_text("PASS")

        def steady():  # a starved machine may rightly show OFFLINE now and then
            page.evaluate(KEEP_WORDS)
            for _ in range(3):
                page.wait_for_event("request", lambda request: request.url.endswith("api/live"))
            return page.evaluate("[...words]") == ["PASS"]

        rig.wait_until(steady)
