"""trtdiff as users install it: from a wheel, and run from a folder that has nothing to do with it."""

import os
import subprocess
import sys
import sysconfig
import venv

import httpx
import pytest
from playwright.sync_api import expect
from uv import find_uv_bin

from tests.paths import ROOT
from tests.rigs.browser import free_port
from tests.rigs.homes import eventually

pytestmark = pytest.mark.browser


@pytest.fixture
def installed(tmp_path):
    """The trtdiff command of a new environment. It has the wheel, and borrows only the dependencies from this one."""
    subprocess.run([find_uv_bin(), "build", "-q", "--python", sys.executable, "-o", tmp_path, ROOT], check=True)
    venv.create(tmp_path / "env")
    install = [find_uv_bin(), "pip", "install", "-q", "--no-deps", "--python", tmp_path / "env/bin/python"]
    subprocess.run([*install, *tmp_path.glob("*.whl")], check=True)
    packages = next((tmp_path / "env").glob("lib/*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert (packages / "runners/Dockerfile").is_file()
    return tmp_path / "env/bin/trtdiff"


def test_the_wheel_serves_its_theme_and_runs_an_example_from_any_folder(
    installed, new_bench, venv_runners, page, tmp_path
):
    bench, port = new_bench(venv_runners), free_port()
    (tmp_path / "elsewhere/core").mkdir(parents=True)
    (tmp_path / "elsewhere/core/__init__.py").write_text("raise SystemExit('the wrong core')")
    environment = {
        name: value for name, value in (os.environ | bench.environment).items() if name not in ("PYTHONPATH", "DISPLAY")
    }
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen(
            [installed, "--port", str(port)], cwd=tmp_path / "elsewhere", env=environment, stderr=log
        )

    def answers():
        assert server.poll() is None, (tmp_path / "log").read_text()
        try:
            return httpx.get(f"http://127.0.0.1:{port}/_stcore/health").is_success
        except httpx.TransportError:
            return False

    try:
        eventually(answers)
        assert f"ssh -L {port}:" in (tmp_path / "log").read_text()
        page.goto(f"http://127.0.0.1:{port}")
        page.locator(".st-key-example-detector").get_by_role("button", name="Run").click()
        expect(page.locator("button.cell").filter(has_text="built")).to_have_count(4)
        expect(page.get_by_role("button", name="Build", exact=True)).to_have_css("background-color", "rgb(37, 99, 201)")
    finally:
        server.kill()
        server.wait()
