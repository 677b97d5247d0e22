"""A newcomer's machine: no GPU, no runner, and a package index that cannot be reached."""

import re

import pytest
from playwright.sync_api import expect

from tests.rigs.browser import Server, free_port

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("pages")]


def test_the_recorded_run_opens_in_one_click_and_a_failed_install_says_why(page, new_bench):
    index = f"127.0.0.1:{free_port()}"
    bench = new_bench(DOCKER_HOST="unix:///nonexistent", PIP_INDEX_URL=f"http://{index}/simple", UV_HTTP_RETRIES="0")
    server = Server(bench)
    try:
        page.goto(server.url)
        page.get_by_role("button", name="Open the recorded run").click()
        expect(page.get_by_text("This is a recording of real builds")).to_be_visible()
        expect(page.locator("button.cell").filter(has_text="wrong")).to_have_count(1)
        boxes = page.get_by_alt_text(re.compile("picture with [1-9]"))
        expect(boxes).to_have_count(3)
        left, middle, right = (one.bounding_box() for one in boxes.all())
        assert left["y"] == middle["y"] == right["y"] and left["x"] < middle["x"] < right["x"]

        page.get_by_role("link", name="Runners").click()
        others = page.locator(".st-key-other-runner").get_by_role("combobox")
        others.click()
        others.press_sequentially("ort-1.30")
        page.get_by_role("option", name="ort-1.30").click()
        page.locator(".st-key-install-ort-1-30").get_by_role("button").click()
        why = page.get_by_role("alert").filter(has_text=f"could not be installed, because {index} cannot be reached")
        expect(why).to_be_visible()
        page.reload()
        expect(why).to_be_visible()
        page.get_by_text("The installer's log").click()
        expect(page.get_by_text("Connection refused")).to_be_visible()
    finally:
        server.close()
