"""The History and Queue pages, in a browser."""

import pytest
from playwright.sync_api import expect

from core.comparisons import storage
from core.jobs import queue
from tests.rigs.jobs import WAITS, job_of, reaches, start_script

pytestmark = pytest.mark.browser
NAME = "![x](y) **night** run"


def test_a_comparison_is_found_renamed_and_deleted(bench, server, page, tmp_path):
    comparison = start_script(bench, tmp_path, "print('to be deleted')")
    bench.finish(comparison)
    page.goto(f"{server.url}/history?search={comparison.id}")

    page.get_by_role("button", name="Rename").click()
    page.get_by_role("textbox", name="Name", exact=True).fill(NAME)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text(NAME)).to_be_visible()
    assert storage.recent(bench.home, search="**night**") == [comparison.id]

    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Delete permanently").click()
    expect(page.get_by_text("No comparison matches this search.")).to_be_visible()

    page.reload()
    page.get_by_role("button", name="Disk use").click()
    expect(page.get_by_text("Engines, which can be built again")).to_be_visible()


def test_a_dead_hosts_job_is_moved_with_a_button(bench, server, page, tmp_path):
    comparison = start_script(bench, tmp_path, WAITS, [tmp_path / "go"])
    reaches(bench, comparison, "run")
    job = job_of(bench, comparison)
    with bench.home.database.writing() as connection:
        queue.requeue(connection, job.id, job.slot.replace(host="rack-2"))
    (tmp_path / "go").touch()
    page.goto(f"{server.url}/queue")

    expect(page.get_by_text("The team host rack-2 is not responding")).to_be_visible()
    expect(page.get_by_role("heading", name="Slots")).to_be_visible()
    page.get_by_role("button", name="Move its jobs").click()

    expect(page.get_by_text("Moved 1 job.")).to_be_visible()
    assert bench.finish(comparison).exit_code == 0
