"""The contract that both launchers keep, then what each adds to it."""

import dataclasses
import errno
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from runners.container import LABEL, ContainerLauncher, connect
from runners.launch import Exit, Launch, Limits, RunnerUnavailable
from runners.launchers import sweep
from runners.site import Site
from runners.venv import VenvLauncher
from tests.paths import ROOT
from tests.runners.ssh_server import ssh_in_front_of

HANG = "import time; open('result/kept', 'w').write('so far'); print('ready'); time.sleep(600)"
HANG_WITH_CHILD = "import subprocess, time; print(subprocess.Popen(['sleep', '600']).pid); time.sleep(600)"
CLEAN_EXIT = Exit(cause="exited", code=0)


@pytest.fixture
def site(docker_host, tmp_path):
    return Site(folder=str(tmp_path), docker_host=docker_host)


@pytest.fixture
def name():
    return f"trtdiff-test-{secrets.token_hex(4)}"


@pytest.fixture
def container(site, base_image, name):
    yield ContainerLauncher(site, base_image)
    assert containers(site, name) == []


@pytest.fixture(params=["venv", pytest.param("container", marks=pytest.mark.docker)])
def launcher(request):
    return VenvLauncher(sys.executable) if request.param == "venv" else request.getfixturevalue("container")


@pytest.fixture
def run(tmp_path, name):
    """Run some code, and return how it ended and what it printed. `then` is called on each whole line."""

    def run(launcher, code, then=lambda: None, stop_on_output=False, **fields):
        output = bytearray()

        def on_output(chunk):
            output.extend(chunk)
            if output.endswith(b"\n"):
                then()

        launch = Launch(name, tmp_path, ["-c", code], **fields)
        return launcher.run(launch, on_output, lambda: stop_on_output and bool(output)), output.decode()

    return run


def containers(site, name):
    with connect(site) as client:
        return client.containers(all=True, filters={"label": f"{LABEL}={name}"})


def ends_soon(pid):
    for _ in range(200):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z"):
                return True
        except OSError:
            return True
        time.sleep(0.05)
    return False


def start_elsewhere(launcher, name, folder, code):
    """Start a launch in another process, and return that with the launch's first line."""
    program = (
        "import os; from pathlib import PosixPath; from runners.launch import Launch\n"
        "from runners.container import ContainerLauncher, Site; from runners.venv import VenvLauncher\n"
        f"{launcher!r}.run(Launch({name!r}, {folder!r}, ['-c', {code!r}]), lambda out: os.write(1, out), bool)"
    )
    process = subprocess.Popen([sys.executable, "-c", program], cwd=ROOT, stdout=subprocess.PIPE)
    with process.stdout:
        return process, process.stdout.readline()


def test_files_variables_output_and_exit_code_come_through(launcher, run, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/data").write_bytes(os.urandom(3_000_001))
    (tmp_path / "result").mkdir()
    (tmp_path / "result/stale").touch()
    code = "import os, shutil, sys; shutil.copytree('in', 'result/out'); print(os.environ['A']); sys.exit('B')"
    exit, output = run(dataclasses.replace(launcher, environment={**launcher.environment, "A": "é"}), code)
    assert (exit, output) == (Exit(cause="exited", code=1), "é\nB\n")
    assert (tmp_path / "result/out/data").read_bytes() == (tmp_path / "in/data").read_bytes()
    assert not (tmp_path / "result/stale").exists()


def test_standard_output_and_error_keep_their_order(launcher, run):
    _, output = run(launcher, "import os\nfor n in range(5000): os.write(1 + n % 2, b'%d ' % n)")
    assert output.split() == [str(n) for n in range(5000)]


@pytest.mark.parametrize(("crash", "signal"), [("ctypes.string_at(0)", "SIGSEGV"), ("os.abort()", "SIGABRT")])
def test_a_crash_is_named_and_loses_nothing(launcher, run, tmp_path, crash, signal):
    exit, output = run(launcher, f"import ctypes, os; open('result/kept', 'w').close(); print('x' * 10**6); {crash}")
    assert (exit, len(output)) == (Exit(cause="signal", signal=signal), 10**6 + 1)
    assert (tmp_path / "result/kept").exists()


def test_a_stop_keeps_the_results_so_far(launcher, run, tmp_path):
    assert run(launcher, HANG, stop_on_output=True)[0] == Exit(cause="stopped")
    assert (tmp_path / "result/kept").read_text() == "so far"


@pytest.mark.parametrize("code", [HANG, "while True: print('x' * 999)"], ids=["silent", "endless log"])
def test_time_runs_out(launcher, run, code):
    assert run(launcher, code, limits=Limits(timeout_s=0.3))[0] == Exit(cause="timeout")


def test_memory_is_limited_but_addresses_are_not(launcher, run):
    limits = Limits(memory_mb=100, timeout_s=60)
    assert run(launcher, f"held = b'x' * 300_000_000; {HANG}", limits=limits)[0] == Exit(cause="out_of_memory")
    reserve = "import mmap, time; held = mmap.mmap(-1, 1 << 36, mmap.MAP_PRIVATE, prot=0); time.sleep(0.3)"
    assert run(launcher, reserve, limits=limits)[0] == CLEAN_EXIT


def test_a_full_disk_is_raised_again(launcher, run):
    def fail():
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space left"):
        run(launcher, HANG, then=fail)


def test_secrets_and_core_dumps_stay_out(launcher, run, monkeypatch):
    for variable in ("AWS_SECRET_ACCESS_KEY", "PYTHONPATH", "NVIDIA_TF32_OVERRIDE"):
        monkeypatch.setenv(variable, "hunter2")
    output = run(launcher, "import os, resource; print(os.environ, resource.getrlimit(resource.RLIMIT_CORE))")[1]
    assert "hunter2" not in output
    assert output.endswith("(0, 0)\n")


def test_an_environment_sees_only_its_gpu(run):
    code = "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])"
    assert [run(VenvLauncher(sys.executable), code, gpu=gpu)[1] for gpu in (None, "1")] == ["\n", "1\n"]


def test_another_tensorrt_on_the_library_path_cannot_shadow_the_pin(run, tmp_path, monkeypatch):
    (tmp_path / "libnvinfer.so.10").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}:/driver")
    code = "import os; print(os.environ['LD_LIBRARY_PATH'])"
    assert run(VenvLauncher(sys.executable, pinned=True), code)[1] == "/driver\n"


def test_no_grandchild_outlives_a_run(run):
    exit, output = run(VenvLauncher(sys.executable), "import subprocess as s; print(s.Popen(['sleep', '600']).pid)")
    assert exit == CLEAN_EXIT
    assert ends_soon(int(output))


def test_no_grandchild_outlives_a_killed_parent(name, tmp_path):
    parent, line = start_elsewhere(VenvLauncher(sys.executable), name, tmp_path, HANG_WITH_CHILD)
    parent.kill()
    parent.wait()
    assert ends_soon(int(line))


def test_a_vanished_interpreter_is_unavailable(run, tmp_path):
    with pytest.raises(RunnerUnavailable, match="gone/python is missing"):
        run(VenvLauncher(str(tmp_path / "gone/python")), "")


@pytest.mark.docker
def test_a_container_is_confined(container, run):
    code = """
import json, os, socket
status = dict(line.split(":\\t", 1) for line in open("/proc/self/status").read().splitlines() if ":\\t" in line)
flags = {name: int(open(f"/sys/class/net/{name}/flags").read(), 16) for _, name in socket.if_nameindex()}
print(json.dumps({
    "uid": os.getuid(),
    "capabilities": int(status["CapBnd"], 16),
    "new_privileges": status["NoNewPrivs"] != "1",
    "interfaces_up": [name for name, bits in flags.items() if bits & 1],
    "read_only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
    "is_init": os.getpid() == 1,
}))"""
    assert json.loads(run(container, code)[1]) == {
        "uid": 65534,
        "capabilities": 0,
        "new_privileges": False,
        "interfaces_up": ["lo"],
        "read_only": True,
        "is_init": False,
    }


@pytest.mark.docker
def test_a_container_has_few_processes(container, run):
    code = "import subprocess; [subprocess.Popen(['sleep', '60']) for _ in range(40)]"
    assert "Resource temporarily unavailable" in run(container, code, limits=Limits(processes=20))[1]


@pytest.mark.docker
@pytest.mark.parametrize("removed", [False, True])
def test_a_container_killed_from_outside_ends_with_sigkill(container, run, site, name, removed):
    volumes = []

    def kill():
        with connect(site) as client:
            volumes.extend(mount["Name"] for mount in client.inspect_container(name)["Mounts"] if "Name" in mount)
            client.remove_container(name, v=True, force=True) if removed else client.kill(name)

    assert run(container, HANG, then=kill)[0] == Exit(cause="signal", signal="SIGKILL")
    with connect(site) as client:
        assert volumes and not client.volumes({"name": volumes})["Volumes"]


@pytest.mark.docker
@pytest.mark.parametrize("swept", [False, True])
def test_what_a_killed_parent_left_is_swept_or_replaced(container, run, site, name, tmp_path, swept):
    parent, _ = start_elsewhere(container, name, tmp_path, HANG)
    parent.kill()
    parent.wait()
    sweep(site, f"{name}-other")
    assert len(containers(site, name)) == 1
    if swept:
        sweep(site, name[:-1])
    else:
        assert run(container, "")[0] == CLEAN_EXIT
    assert containers(site, name) == []


@pytest.mark.docker
def test_a_vanished_image_is_unavailable(site, run):
    with pytest.raises(RunnerUnavailable, match="Install the runner again"):
        run(ContainerLauncher(site, "sha256:" + "0" * 64), "")


def test_an_absent_engine_is_unavailable(run, tmp_path):
    site = Site(folder=str(tmp_path), docker_host=f"unix://{tmp_path}/none.sock")
    with pytest.raises(RunnerUnavailable, match=r"none\.sock does not answer: No such file"):
        run(ContainerLauncher(site, "any"), "")


def make_certificates(folder):
    """One self-signed certificate serves as authority, server and client."""
    folder.mkdir()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", "key.pem", "-out", "cert.pem"], cwd=folder, check=True)
    shutil.copy(folder / "cert.pem", folder / "ca.pem")
    return [f"--tls{option}={folder}/{file}.pem" for option, file in [("cacert", "ca"), ("cert",) * 2, ("key",) * 2]]


@pytest.mark.docker
def test_an_engine_behind_tls_runs_a_job_and_is_missed_when_it_dies(
    private_engine, docker_host, base_image, run, name, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as free:
        host = f"tcp://127.0.0.1:{free.getsockname()[1]}"
    private_engine.copy_image(docker_host, base_image)
    private_engine.kill()
    private_engine.start("--host", host, "--tlsverify", *make_certificates(tmp_path / "tls"))
    site = Site(folder=str(tmp_path), docker_host=host, tls_folder=str(tmp_path / "tls"))
    remote = ContainerLauncher(site, base_image)

    assert run(remote, HANG, stop_on_output=True) == (Exit(cause="stopped"), "ready\n")
    assert (tmp_path / "result/kept").read_text() == "so far"

    with pytest.raises(RunnerUnavailable, match=f"{host} went away"):
        run(remote, HANG, then=private_engine.kill)
    private_engine.start()
    sweep(private_engine.site, name)
    assert containers(private_engine.site, name) == []


@pytest.mark.docker
def test_an_engine_behind_ssh_runs_a_job(docker_host, base_image, run, tmp_path, tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    (tmp_path / "data").write_bytes(os.urandom(3_000_000))
    with ssh_in_front_of(docker_host, home) as host:
        remote = ContainerLauncher(Site(folder=str(tmp_path), docker_host=host), base_image)
        code = f"import shutil; shutil.copy('data', 'result'); {HANG}"
        assert run(remote, code, stop_on_output=True) == (Exit(cause="stopped"), "ready\n")
    assert (tmp_path / "result/data").read_bytes() == (tmp_path / "data").read_bytes()
