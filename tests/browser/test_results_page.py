"""What only a browser shows of the results page: its address, its dialogs, and that nothing is cut off."""

import re

import pytest
from playwright.sync_api import expect

from core.comparisons import storage
from core.records import View
from tests.rigs.browser import cut_off
from tests.rigs.pages import boxes_comparison, built

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("pages")]


def button(page, name):
    return page.get_by_role("button", name=re.compile(f"{name}$"))


def test_an_address_restores_the_view_and_a_dialog_stays_behind(page, server, bench):
    comparison, _newer = boxes_comparison(bench.home), boxes_comparison(bench.home)
    page.goto(f"{server.url}/results?id={comparison.id}&view=Environment")
    page.get_by_role("slider").press("ArrowRight")
    expect(page).to_have_url(re.compile("threshold=0.46"))
    button(page, "Settings").click()
    page.get_by_role("combobox", name="Reference").click()
    page.get_by_role("option", name="shifted").click()
    button(page, "Apply").click()
    expect(page).to_have_url(re.compile("reference=2"))
    page.reload()
    expect(page.locator(".finding")).to_contain_text("agrees moves")
    expect(page.get_by_text("Only at this address: threshold 0.46, reference shifted.")).to_be_visible()
    assert storage.load(bench.home, comparison.id).view == View()
    button(page, "Reset").click()
    expect(page.locator(".finding")).to_contain_text("shifted moves")

    button(page, "Edit").click()
    page.get_by_role("combobox", name="Row or column").click()
    page.get_by_role("option", name="broken").click()
    button(page, "Remove this column").click()
    expect(page.get_by_text("1 earlier version")).to_be_visible()
    expect(page.locator("button.cell")).to_have_count(3)

    page.get_by_role("link", name="History").click()
    page.get_by_role("textbox", name="Search").fill(comparison.id[:8])
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Open")).to_have_count(1)
    page.get_by_role("link", name="Open").click()
    button(page, "Settings").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("textbox", name="Search")).to_have_value(comparison.id[:8])
    expect(page.get_by_role("link", name="Open")).to_have_count(1)
    page.get_by_role("link", name="Open").click()
    expect(page.get_by_role("tab", name="Detections")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_nothing_is_cut_off(page, server, bench):
    comparison = boxes_comparison(bench.home, [built(bench.home, 4, "1.7", "--noTF32 --builderOptimizationLevel=0")])
    page.goto(f"{server.url}/results?id={comparison.id}&cells=1-2-3")

    expect(page.locator(".figures")).to_have_count(4)
    assert cut_off(page, ".figures, .scroll, .cell b") == []
    page.set_viewport_size({"width": 1024, "height": 1000})
    last_tab = page.get_by_role("tab", name="Environment").bounding_box()
    assert last_tab["x"] + last_tab["width"] < page.locator(".st-key-threshold").bounding_box()["x"]
    for title, words in ("Tensors", "counted on the raw outputs"), ("Environment", "Preprocessing"):
        page.get_by_role("tab", name=title).click()
        expect(page.get_by_text(words)).to_be_visible()
        assert cut_off(page, ".figures") == []
