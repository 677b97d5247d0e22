"""How fast pages open in Chromium: beside an empty Streamlit page, with a long history, huge logs, and a crowd."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from core.comparisons import changes, storage
from core.comparisons.imported import ResultFile
from core.jobs.queue import new_id
from tests.paths import CASES
from tests.rigs.browser import Server, free_port, launch
from tests.rigs.homes import Bench
from tests.rigs.runners import provide

DETECTIONS = CASES / "detections"
ROUNDS, CELLS, LOG_LINES, CROWD = 7, 40, 400_000, 20
FINISHED = "[data-test-script-state=notRunning]"
DETAIL = FINISHED, "[data-testid=stImage] img", "[data-testid=stDataFrame] canvas"


def opening_s(browser, url, *selectors):
    """The median time, in a new tab with a warm browser cache, until each selector has appeared in turn."""
    times = []
    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context:
        for _ in range(ROUNDS + 1):
            page, started, marks = context.new_page(), time.perf_counter(), []
            page.goto(url, wait_until="commit")
            for selector in selectors:
                page.locator(selector).first.wait_for(state="attached", timeout=60_000)
                marks.append(time.perf_counter() - started)
            times.append(marks)
            page.close()
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def empty_page_s(browser, folder):
    (folder / "empty.py").write_text("import streamlit as st\nst.text('empty')")
    port = free_port()
    options = ["--server.address=127.0.0.1", f"--server.port={port}", "--server.headless=true"]
    command = [sys.executable, "-m", "streamlit", "run", "empty.py", *options, "--browser.gatherUsageStats=false"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            while b"URL" not in process.stdout.readline():
                assert process.poll() is None
            return opening_s(browser, f"http://127.0.0.1:{port}", "[data-testid=stText]")[0]
        finally:
            process.kill()


def forty_cells(bench, folder):
    """Results from elsewhere, each with a different log of LOG_LINES lines."""
    body = "".join(f"[01/02/2026-03:04:05] [V] [TRT] Tactic 0x{n:x} of layer {n // 9}\n" for n in range(LOG_LINES))
    files, results = sorted(DETECTIONS.glob("*.json")), []
    for number in range(CELLS):
        (log := folder / f"{number}.log").write_text(f"[01/02/2026-03:04:05] [I] Build {number}\n{body}")
        results.append(ResultFile(f"result {number}", files[number % len(files)], log))
    return bench.compare(DETECTIONS / "fused.onnx", pictures=[DETECTIONS / "frame.png"], results=results).comparison


def copy(home, comparison, count):
    with home.database.writing() as connection:
        for number in range(count):
            twin = comparison.replace(id=new_id(), created_at=comparison.created_at - number - 1)
            storage.write_header(connection, twin)
            storage.write_cells(connection, twin.id, twin.cells)


def logs(browser, url):
    sizes = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: sizes.append(len(frame))))
        steps = {
            "open two logs": (lambda: page.goto(f"{url}&view=Build+logs"), ".log"),
            "search both": (lambda: _search(page, "of layer 4242"), ".log div:first-child:has-text('layer 4242')"),
            "diff them": (lambda: page.get_by_text("Differences only").click(), ".log .a"),
        }
        for name, (act, selector) in steps.items():
            started = time.perf_counter()
            act()
            page.locator(selector).first.wait_for(state="attached", timeout=60_000)
            print(f"  {name:15}{time.perf_counter() - started:6.2f} s")
    print(f"  {sum(sizes) / 1e3:.0f} KB went to the browser in all")


def _search(page, words):
    page.get_by_role("textbox", name="Search").fill(words)
    page.keyboard.press("Enter")


def crowd(browser, server, bench):
    """Everyone watches 200 real builds for a minute. Then the rest are cancelled, and every page must show the end."""
    flag_sets = [f"--memPoolSize=workspace:{1000 + number}" for number in range(50)]
    comparison = bench.create(CASES / "builds/buried-attention.onnx", flag_sets=flag_sets)
    small = {"viewport": {"width": 800, "height": 500}, "reduced_motion": "reduce"}
    with contextlib.ExitStack() as stack:
        pages = [stack.enter_context(browser.new_context(**small)).new_page() for _ in range(CROWD)]
        for page in pages:
            page.goto(f"{server.url}/results?id={comparison.id}", wait_until="commit")
        for page in pages:
            page.locator("button.cell").first.wait_for(timeout=300_000)
        waiting = sum(not cell.finished for cell in storage.load(bench.home, comparison.id).matrix)
        pages[0].wait_for_timeout(60_000)
        started, judged = time.perf_counter(), bench.finish(changes.cancel(bench.home, comparison.id))
        for page in pages:
            page.locator(".finding", has_text=judged.summary).wait_for(timeout=300_000)
        ended_s = time.perf_counter() - started
        errors = sum(page.get_by_test_id("stException").count() for page in pages)
        logged = server.log.read_text() + (bench.path / "jobs.log").read_text()
    built = sum(not cell.cancelled for cell in judged.comparison.matrix)
    print(f"{CROWD} browsers on 200 cells: {waiting} waited once all were open, and {built} were done a minute later")
    print(f"  every page showed the end within {ended_s:.0f} s; errors on pages: {errors}, ", end="")
    print(f"tracebacks: {logged.count('Traceback')}, locked database: {logged.count('locked')}")


def main():
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright, contextlib.ExitStack() as stack:
        folder, browser = Path(scratch), launch(playwright)
        bench = stack.enter_context(contextlib.closing(Bench(folder / "home", provide("venv"))))
        stack.enter_context(bench.active())
        large = forty_cells(bench, folder)
        small = bench.compare(CASES / "builds/attention-head64.onnx").comparison
        bench.kill_job_process()
        server = stack.enter_context(contextlib.closing(Server(bench)))
        url = f"{server.url}/results?id={large.id}"

        empty_s = empty_page_s(browser, folder)
        matrix_s, *_, whole_s = opening_s(browser, url, "button.cell", *DETAIL)
        print(f"an empty Streamlit page  {empty_s:5.2f} s")
        print(f"{CELLS} cells: the matrix     {matrix_s:5.2f} s  {matrix_s / empty_s:.2f}x")
        print(f"{CELLS} cells: the whole page {whole_s:5.2f} s  {whole_s / empty_s:.2f}x")
        print(f"logs of {LOG_LINES:,} lines")
        logs(browser, url)
        for stored, more in (10, 8), (10_000, 9_990):
            copy(bench.home, small, more)
            history_s = opening_s(browser, f"{server.url}/history", "text=attention-head64", FINISHED)[-1]
            results_s = opening_s(browser, url, "button.cell", *DETAIL)[-1]
            print(f"{stored:6,} comparisons: history {history_s:.2f} s, results {results_s:.2f} s")
        crowd(browser, server, bench)


if __name__ == "__main__":
    main()
