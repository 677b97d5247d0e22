"""A suite from the history to its report, in a browser."""

import tomllib

import pytest
from playwright.sync_api import expect

from core.comparisons import storage
from tests.paths import CASES

pytestmark = pytest.mark.browser
NAME = "![x](y) <b>night</b>"


def test_a_suite_is_made_from_the_history_watched_downloaded_and_deleted(bench, server, page):
    earlier = bench.compare(CASES / "builds/attention-head64.onnx", runners=["rtx-1.6"], name=NAME).comparison
    page.goto(f"{server.url}/suites")
    page.get_by_role("combobox", name="Comparisons").fill(earlier.id[:6])
    page.get_by_role("option", name=NAME).click()
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Check 1 model")).to_be_visible()
    page.get_by_role("combobox", name="Candidate").fill("rtx-1.7")
    page.get_by_role("option", name="rtx-1.7", exact=True).click()
    expect(page.get_by_role("button", name="Check 1 model")).to_be_enabled()
    page.get_by_role("button", name="Check 1 model").click()

    expect(page.get_by_text("No-go: the move from rtx-1.6 to rtx-1.7")).to_be_visible()
    expect(page.get_by_role("button", name="Cancel all")).to_have_count(0)
    saved = {}
    for button in "Suite file", "Report":
        with page.expect_download() as download:
            page.get_by_role("button", name=button).click()
        saved[button] = download.value.path().read_text()
    assert "crashes while building" in saved["Report"]
    (model,) = tomllib.loads(saved["Suite file"])["models"]

    page.get_by_role("link", name=NAME).click()
    expect(page.get_by_text("TensorRT-RTX 1.7 crashes while building").first).to_be_visible()
    assert f"/results?id={model['like']}" in page.url

    page.goto(f"{server.url}/suites")
    page.get_by_role("button", name="Delete").first.click()
    page.get_by_role("button", name="Delete the suite").click()
    expect(page.get_by_text("rtx-1.6 to rtx-1.7", exact=True)).to_have_count(0)
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert storage.load(bench.home, model["like"]).finished
