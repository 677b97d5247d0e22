"""A real server and a real Chromium."""

import shutil
import socket
import subprocess

import pytest

from tests.rigs.homes import eventually
from tests.rigs.needs import missing

PATIENCE_MS = 60_000
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Server:
    """`trtdiff serve` on a bench's home."""

    def __init__(self, bench, *arguments, port=None):
        self.bench, self.port = bench, port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = bench.path / f"server-{self.port}.log"
        with self.log.open("a") as log:
            self.process = bench.start("serve", "--port", self.port, *arguments, stdout=log, stderr=subprocess.STDOUT)
        eventually(self._listens, "the server")

    def _listens(self):
        assert self.process.poll() is None, self.log.read_text()
        with socket.socket() as knock:
            return knock.connect_ex(("127.0.0.1", self.port)) == 0

    def close(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="session")
def server(shared_bench):
    """Serves the home of `bench`, on loopback."""
    running = Server(shared_bench)
    yield running
    running.close()


def cut_off(page, selector):
    """Return the texts of the elements that are too narrow for them, at 1024 or 1440 px."""
    texts = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.textContent.trim())"
    found = []
    for width in 1024, 1440:
        page.set_viewport_size({"width": width, "height": 1000})
        assert page.locator(selector).count()
        found += page.locator(selector).evaluate_all(texts)
    return found


def launch(playwright):
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        missing("Chromium on the PATH")
    return playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def page(browser):
    """A tab with no cookies. The test fails if a page shows an uncaught exception."""
    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context:
        context.set_default_timeout(PATIENCE_MS)
        tab = context.new_page()
        yield tab
        assert tab.get_by_test_id("stException").count() == 0, "The server's log has the traceback."
