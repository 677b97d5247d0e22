import http.server
import io
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest

from runners import selftest
from runners.catalog import Catalog, OwnRunner
from runners.container import connect, image_id
from runners.doctor import diagnose
from runners.images import OWNER_LABEL, _owner
from runners.install import install, uninstall
from runners.installations import find_installation, installed, record_path
from runners.launch import RunnerUnavailable
from runners.site import Site
from tests.paths import ROOT
from tests.rigs.runners import RTX_RUNNERS

CATALOG = Catalog()
SMALL = "ort-1.30"
BOTH_WAYS = ["venv", pytest.param("docker", marks=pytest.mark.docker)]


def without_engine(folder):
    return Site(folder=str(folder), docker_host=f"unix://{folder}/none.sock")


@pytest.fixture
def site(request, tmp_path):
    """An empty runners folder, with an engine if the test is marked for one."""
    if not request.node.get_closest_marker("docker"):
        return without_engine(tmp_path / "runners")
    return Site(folder=str(tmp_path / "runners"), docker_host=request.getfixturevalue("docker_host"))


@pytest.fixture
def rtx_python(venv_runners):
    return venv_runners / find_installation(CATALOG, without_engine(venv_runners), "rtx-1.5").python


@pytest.fixture
def own_image(docker_host, docker_runners, tmp_path):
    """Makes an image of the user's: rtx-1.5's, changed by a shell command."""
    site, tag = Site(folder=str(docker_runners), docker_host=docker_host), f"own-{tmp_path.name.lower()}:1"

    def make(command):
        recipe = f"FROM {find_installation(CATALOG, site, 'rtx-1.5').image}\nLABEL {OWNER_LABEL}=\nRUN {command}"
        with connect(site) as client:
            list(client.build(fileobj=io.BytesIO(recipe.encode()), tag=tag, rm=True, network_mode="none"))
        return tag

    yield make
    with connect(site) as client:
        client.remove_image(tag)


@pytest.fixture
def empty_index(monkeypatch):
    class NothingHere(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), NothingHere) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("PIP_INDEX_URL", f"http://me:hunter2@127.0.0.1:{server.server_port}/simple")
        yield
        server.shutdown()


def leftovers(site, runner_id=SMALL, catalog=CATALOG):
    found = [path.name for path in Path(site.folder).glob(f"{runner_id}/*")]
    if "none.sock" not in site.docker_url:
        with connect(site) as client:
            ours = {"label": f"{OWNER_LABEL}={_owner(site, catalog.get(runner_id))}"}
            found += client.images(quiet=True, filters=ours)
    return found


@pytest.mark.parametrize("via", BOTH_WAYS)
def test_every_rtx_release_installs_at_its_pin_and_builds(request, site, via):
    shared = site.replace(folder=str(request.getfixturevalue(f"{via}_runners")))
    *found, builtin = installed(CATALOG, shared)
    assert [one.runner for one in found] == [CATALOG.get(runner_id).runner for runner_id in RTX_RUNNERS]
    assert all(one.via == via and one.self_test.ok for one in found)
    assert len({one.build_id for one in found}) == len(found)
    assert builtin.via == "builtin"


@pytest.mark.parametrize("via", BOTH_WAYS)
def test_two_installs_at_once_make_one_runner_and_uninstalling_leaves_nothing(site, via):
    lines = []
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: install(CATALOG, site, SMALL, on_progress=lines.append), range(2))
    assert first == second == find_installation(CATALOG, site, SMALL)
    assert (first.via, first.runner.version, first.self_test.ok, first.self_test.ran) == (via, "1.30.0", True, True)
    assert lines.count("Downloading ONNX Runtime 1.30") == 1
    assert len(leftovers(site)) == 2  # The record, and the environment or image.
    assert uninstall(CATALOG, site, SMALL)
    assert leftovers(site) == []


@pytest.mark.parametrize("via", BOTH_WAYS)
def test_a_failed_install_names_the_cause_hides_the_password_and_leaves_nothing(site, via, empty_index):
    lines = []
    with pytest.raises(RunnerUnavailable, match="the package index has no onnxruntime") as failure:
        install(CATALOG, site, SMALL, via, on_progress=lines.append)
    assert "hunter2" not in "".join([*lines, str(failure.value), failure.value.log])
    assert leftovers(site) == []


@pytest.mark.parametrize("via", BOTH_WAYS)
def test_a_cancelled_install_leaves_nothing(site, via):
    lines = []
    with pytest.raises(RunnerUnavailable, match="cancelled"):
        install(CATALOG, site, SMALL, via, on_progress=lines.append, should_stop=lambda: len(lines) > 1)
    assert leftovers(site) == []


def test_a_killed_install_is_not_installed_and_is_cleared_away_later(site):
    program = (
        "import os; from runners.install import Catalog, Site, install\n"
        f"install(Catalog(), {site!r}, {SMALL!r}, on_progress=lambda line: 'tiny' in line and os.kill(os.getpid(), 9))"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == -9
    assert leftovers(site) and find_installation(CATALOG, site, SMALL) is None
    assert not uninstall(CATALOG, site, SMALL)
    assert leftovers(site) == []


@pytest.mark.docker
def test_an_image_holds_no_settings_of_pip(docker_host, docker_runners):
    site = Site(folder=str(docker_runners), docker_host=docker_host)
    with connect(site) as client:
        history = client.history(find_installation(CATALOG, site, "rtx-1.5").image)
    assert not [step for step in history if "/tmp/pip" in step["CreatedBy"]]


def test_an_own_interpreter_is_checked_and_recorded_with_its_variables(site, rtx_python):
    packages = str(next(rtx_python.parents[1].glob("lib/*/site-packages")))
    own = OwnRunner(python=str(rtx_python.resolve()), product="rtx", environment={"PYTHONPATH": packages})
    catalog = Catalog({"mine": own})
    assert find_installation(catalog, site, "mine") is None
    done = install(catalog, site, "mine")
    assert (done.via, done.runner.version, done.self_test.ok) == ("python", "1.5.0.114", True)
    assert find_installation(Catalog({"mine": own.replace(label="Ours")}), site, "mine").runner.label == "Ours"
    assert find_installation(Catalog({"mine": own.replace(environment={})}), site, "mine") is None
    assert find_installation(catalog, site.replace(containers_only=True), "mine") is None


@pytest.mark.parametrize(("runner_id", "fields"), [("rtx-1.6", {}), ("mine", {"product": "rtx", "version": "1.6"})])
def test_another_version_than_the_pin_is_refused(site, rtx_python, runner_id, fields):
    catalog = Catalog({runner_id: OwnRunner(python=str(rtx_python), **fields)})
    with pytest.raises(RunnerUnavailable, match=r"pinned to 1\.6.* but reports 1\.5\.0\.114"):
        install(catalog, site, runner_id)
    assert leftovers(site, runner_id) == []


def test_an_interpreter_without_the_runtime_is_refused(site, rtx_python):
    with pytest.raises(RunnerUnavailable, match="No module named 'tensorrt'"):
        install(Catalog({"mine": OwnRunner(python=str(rtx_python))}), site, "mine")


def test_a_runner_that_cannot_run_here_stays_installed_and_doctor_says_why(site, rtx_python):
    catalog = Catalog({"rtx-1.5": OwnRunner(python=str(rtx_python))})
    done = install(catalog, site, "rtx-1.5", gpu="GPU-absent")
    assert not done.self_test.ok
    checks = {check.name: check for check in diagnose(catalog, site)}
    assert [checks[name].status for name in ("rtx-1.5", "ort", "Docker", "uv")] == ["warn", "ok", "warn", "ok"]
    assert done.self_test.problem in checks["rtx-1.5"].detail


def test_doctor_finds_a_runner_that_has_vanished(site, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} "$@"')
    python.chmod(0o755)
    catalog = Catalog({"mine": OwnRunner(python=str(python), product="ort")})
    install(catalog, site, "mine")
    python.unlink()
    check = diagnose(catalog, site)[-1]
    assert (check.name, check.status, check.fix) == ("mine", "fail", "Run `trtdiff runners install mine`.")


@pytest.mark.docker
def test_an_own_image_is_used_as_it_is_and_outlives_uninstalling(own_image, site):
    tag = own_image("true")
    catalog = Catalog({"mine": OwnRunner(image=tag, product="rtx")})
    done = install(catalog, site, "mine")
    assert (done.via, done.runner.version, done.self_test.ok) == ("image", "1.5.0.114", True)
    assert uninstall(catalog, site, "mine")
    with connect(site) as client:
        assert image_id(client, tag) == done.image


@pytest.mark.docker
def test_an_image_with_only_the_libraries_gains_the_bindings_and_numpy(own_image, site):
    tag = own_image("mv /opt/trtdiff/tensorrt_rtx_libs/*.so* /usr/lib/ && rm -r /opt/trtdiff && ldconfig")
    catalog, lines = Catalog({"mine": OwnRunner(image=tag, product="rtx")}), []
    done = install(catalog, site, "mine", on_progress=lines.append)
    assert (done.runner.version, done.self_test.ok) == ("1.5.0.114", True)
    assert not [line for line in lines if "libs" in line]
    uninstall(catalog, site, "mine")
    assert leftovers(site, "mine", catalog) == []


@pytest.mark.docker
def test_an_image_without_tensorrt_is_refused(site, base_image):
    with pytest.raises(RunnerUnavailable, match="has no TensorRT"):
        install(Catalog({"mine": OwnRunner(image=base_image)}), site, "mine")


@pytest.mark.docker
def test_a_container_is_preferred_while_its_engine_answers(site, venv_runners, docker_runners):
    entry = CATALOG.get("rtx-1.5")
    Path(site.folder, "rtx-1.5").mkdir(parents=True)
    for here, expected in (site, "docker"), (without_engine(site.folder), "venv"):
        for via, folder in ("venv", venv_runners), ("docker", docker_runners):
            shutil.copy(record_path(site.replace(folder=str(folder)), entry, via), record_path(here, entry, via))
        assert find_installation(CATALOG, here, "rtx-1.5").via == expected


def test_looking_for_runners_loads_no_heavy_library(site):
    program = (
        "import sys; from runners.installations import Catalog, Site, installed\n"
        f"installed(Catalog(), {site!r}); print(sorted({{'docker', 'numpy', 'onnxruntime'}} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "[]\n"


def test_the_self_test_notices_wrong_numbers(site, tmp_path, monkeypatch):
    model = onnx.load(selftest.MODEL)
    model.graph.node[-1].op_type = "Identity"
    onnx.save(model, tmp_path / "other.onnx")
    monkeypatch.setattr(selftest, "MODEL", tmp_path / "other.onnx")
    result = selftest.self_test(find_installation(CATALOG, site, "ort"), site, None, "test")
    assert (result.ok, result.stage) == (False, "run")
    assert "-6.0" in result.problem
