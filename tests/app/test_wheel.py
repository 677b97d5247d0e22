"""trtdiff as users install it, on a machine where their own app.py and core/ are on PYTHONPATH."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

import httpx
import pytest
from playwright.sync_api import expect
from uv import find_uv_bin

from tests.paths import ROOT
from tests.rigs.browser import free_port
from tests.rigs.homes import eventually
from tests.rigs.manual import all_commands

SCRIPT = """
import importlib.util, os
assert "PYTHONPATH" not in os.environ
assert not any(map(importlib.util.find_spec, ["app", "core", "runners", "trtdiff"]))
"""


def wheel(folder):
    subprocess.run([find_uv_bin(), "build", "-q", "--python", sys.executable, "-o", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the files as they are now, whether or not they are committed."""
    git = ["git", "--git-dir", folder / "trtdiff.git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q", "--bare"], check=True)
    for arguments in ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "Test"]:
        subprocess.run([*git, "--work-tree", ROOT, *arguments], cwd=ROOT, check=True)
    return f"git+{(folder / 'trtdiff.git').as_uri()}"


def install(source, folder):
    """Return the bin folder of a new environment. It borrows only the dependencies from this one."""
    venv.create(folder / "env")
    pip = [find_uv_bin(), "pip", "install", "-q", "--no-deps", "--python", folder / "env/bin/python"]
    subprocess.run([*pip, source(folder)], check=True)
    packages = next((folder / "env").glob("lib/*/site-packages"))
    assert [path.name for path in packages.iterdir() if path.suffix != ".dist-info"] == ["trtdiff"]
    assert (packages / "trtdiff/runners/Dockerfile").is_file()
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "env/bin"


@pytest.fixture
def as_user(new_bench, venv_runners, tmp_path):
    """The options that start a process in the user's project, which uses the same module names as trtdiff."""
    project = tmp_path / "project"
    (project / "core").mkdir(parents=True)
    (project / "core/__init__.py").write_text("OWNER = 'the user'")
    for name in "app.py", "runners.py":
        (project / name).write_text(f"raise SystemExit('trtdiff imported the {name} of the user')")
    environment = os.environ | new_bench(venv_runners, DOCKER_HOST="unix:///nonexistent").environment
    environment.pop("DISPLAY", None)
    return {"cwd": project, "env": environment | {"PYTHONPATH": str(project)}}


def test_the_first_triage_runs_to_its_bundle_beside_the_users_own_modules(as_user, tmp_path):
    programs, project, comparison_id = install(git_url, tmp_path), as_user["cwd"], None
    # The wheel has the same files, so the triage need not run twice.
    with zipfile.ZipFile(wheel(tmp_path)) as packed:
        packages = next(programs.parent.glob("lib/*/site-packages"))
        installed = {str(path.relative_to(packages)): path for path in packages.glob("trtdiff/**/*") if path.is_file()}
        assert {name: path.read_bytes() for name, path in installed.items()} == {
            name: packed.read(name) for name in packed.namelist() if name.startswith("trtdiff/")
        }

    def run(program, *words, exits=(0,)):
        done = subprocess.run([programs / program, *words], capture_output=True, text=True, **as_user)
        assert done.returncode in exits and "Traceback" not in done.stderr, (words, done.stdout, done.stderr)
        return done.stdout

    for words in all_commands(ROOT / "docs/triage.md"):
        if words[0] == "compare":
            (project / words[1]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / words[1], project / words[1])
            printed = run("trtdiff", *words, exits=(1,))
            assert "TensorRT-RTX 1.7 crashes" in printed
            comparison_id = re.search(r"Comparison (\w+)\.", printed)[1]
        elif words[0] != "runners":  # They are installed, in a folder that tests must not change.
            exits = (0, 1) if words[0] in ("extend", "show") else (0,)
            run("trtdiff", *(comparison_id if word == "ID" else word for word in words), exits=exits)
        if "bundle" in words:
            break
    with zipfile.ZipFile(project / words[words.index("-o") + 1]) as bundle:
        assert any(name.endswith("reproduce.py") for name in bundle.namelist())

    assert run("python", "-P", "-c", "import trtdiff, core; print(core.OWNER)") == "the user\n"
    (project / "check.py").write_text(SCRIPT)
    run("trtdiff", "script", "check.py", "--runner", "rtx-1.6")


@pytest.mark.browser
def test_the_wheel_serves_its_theme_and_runs_an_example(as_user, page, tmp_path):
    command, port = install(wheel, tmp_path) / "trtdiff", free_port()
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen([command, "--port", str(port)], stderr=log, **as_user)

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
