import shutil

import pytest

from tests.calibration_tool.strip_folders import CPU, change_model, strip_bundle, strip_folder

MARKUP = '<img src=x onerror="document.title=1">{{7*7}} $x^$ 傷'


def test_in_a_browser_it_is_whole_alone_and_names_stay_text(
    lineguard, bundle, data, other_data, tmp_path
):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    change_model(bundle, name=f"model {MARKUP}", classes=(f"class {MARKUP}", "patch", "scratch"))
    for file in other_data.glob("*/*.png"):
        file.rename(file.with_stem(f"{file.stem} {MARKUP}"))
    for goal in (["--per-class"], ["--risk", "false-reject"]):
        lineguard("calibrate", bundle.path, data, "--alpha", 0.3, *goal, *CPU)
    rival, out = strip_bundle(tmp_path / MARKUP, gain=0.2), tmp_path / "report.html"
    lineguard("calibrate", rival.path, data, *CPU)
    options = "--group-pattern", r"^\d+", "--compare", rival.path, "--profile", "false-reject-0.3"
    lineguard("report", bundle.path, other_data, *options, "--out", out)

    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(out.as_uri())
        text = page.inner_text("body")
        assert page.title() == f"Calibration report: model {MARKUP}"
        assert [url for url in requested if not url.startswith("data:")] == [out.as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.locator("img.plot").count() == 3
        assert page.locator(".pictures").count() == 2
        assert f"class {MARKUP}" in page.inner_text(".profile table")
        assert f"{MARKUP}.png" in page.inner_text("figcaption")
        assert f"2. {MARKUP}" in page.inner_text("#models")
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 688, "height": 1000})  # A4, less the margins
        assert page.evaluate("document.documentElement.scrollWidth") == 688
    assert "Measured on the held-out set" in text
    assert "at most 30% of defect-free frames are rejected" in text


def test_with_no_held_out_data_it_says_so(lineguard, bundle, tmp_path):
    data, out = strip_folder(tmp_path / "three", parts=3, frames=4), tmp_path / "report.html"
    lineguard("calibrate", bundle.path, data, "--alpha", 0.5, *CPU)
    lineguard("report", bundle.path, "--out", out)
    assert "Measured on the calibration set itself" in out.read_text()
    assert "too few parts to split" in out.read_text()
    assert "no test" in lineguard("report", bundle.path, data, "--out", out, fails=True).err
    assert ".html" in lineguard("report", bundle.path, "--out", "report.pdf", fails=True).err
