"""The launcher for boards, against a real OpenSSH server."""

import os
import signal
import sys

import pytest

from runners import board_agent
from runners.board import BoardLauncher, close_idle_connections
from runners.launch import Exit, Launch, Limits, RunnerUnavailable
from runners.ssh import ssh_arguments
from tests.rigs.board import Board
from tests.rigs.homes import eventually

HANGS = """
import os, subprocess, tempfile, time
subprocess.Popen(["sleep", "600"])
tempfile.mkstemp()
print(os.getppid(), flush=True)
time.sleep(600)
"""


@pytest.fixture
def board(tmp_path, monkeypatch):
    (tmp_path / "board").mkdir()
    (tmp_path / "job").mkdir()
    board = Board(tmp_path / "board")
    monkeypatch.setenv("PATH", board.path)
    yield board
    close_idle_connections()
    eventually(board.is_clean, "the board to be as it was")
    board.close()


def run(board, source, *, ssh="orin", python=sys.executable, on_output=None, should_stop=lambda: False, **launch):
    launcher, output = BoardLauncher(ssh, python, {"TMPDIR": str(board.temporary)}), bytearray()
    launch = Launch("test", board.folder.parent / "job", ["-c", source], **launch)
    return launcher.run(launch, on_output or output.extend, should_stop), output.decode()


def test_no_model_or_engine_is_sent_twice(board, tmp_path):
    job, size = tmp_path / "job", 1 << 20
    (job / "model.onnx").write_bytes(os.urandom(size))
    (job / "empty").touch()
    builds = (
        "open('result/engine.plan', 'wb').write(open('model.onnx', 'rb').read()[::-1] + open('empty', 'rb').read())"
    )
    assert run(board, builds)[0] == Exit(cause="exited", code=0)
    assert (job / "result/engine.plan").read_bytes() == (job / "model.onnx").read_bytes()[::-1]

    (job / "result/engine.plan").rename(job / "engine.plan")
    _, output = run(board, "print(open('engine.plan', 'rb').read()[::-1] == open('model.onnx', 'rb').read())")
    assert output == "True\n"
    assert (board.logins, board.received_bytes // size) == (1, 1)


def test_a_time_limit_ends_the_job_and_its_children_and_the_connection_serves_the_next(board):
    assert run(board, HANGS, limits=Limits(timeout_s=0.3))[0] == Exit(cause="timeout")
    exit, output = run(board, "import os; print(repr(os.environ['CUDA_VISIBLE_DEVICES'])); raise SystemExit(255)")
    assert (exit, output, board.logins) == (Exit(cause="exited", code=255), "''\n", 1)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGALRM], ids=["killed", "the host is silent"])
def test_nothing_is_left_however_the_agent_ends(board, ending):
    with pytest.raises(RunnerUnavailable, match="connection to the board orin was lost"):
        run(board, HANGS, on_output=lambda line: line.strip() and os.kill(int(line), ending))
    eventually(board.is_clean, "the board to be as it was")


def test_a_cancel_during_a_download_leaves_no_part_of_a_result(board, tmp_path):
    engine = tmp_path / "job/result/engine.plan"
    exit, _ = run(board, "open('result/engine.plan', 'wb').truncate(4 << 30)", should_stop=engine.exists)
    assert (exit, engine.exists()) == (Exit(cause="stopped"), False)


def test_what_a_power_cut_left_goes_at_the_next_login(board):
    left = board.temporary / f"{board_agent.FOLDER_PREFIX}old"
    left.mkdir()
    (left / "lock").touch()
    os.utime(left, (0, 0))
    run(board, "pass")
    assert not left.exists()


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"ssh": "stranger"}, "host key of the board stranger is unknown. Run `ssh stranger` once"),
        ({"ssh": "flashed"}, "host key of the board flashed has changed"),
        ({"ssh": "locked"}, "ssh-copy-id"),
        ({"python": "~/no such/python"}, "~/no such/python is missing"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_login_that_fails_says_what_to_do(board, where, message):
    known = (board.folder / "known_hosts").read_text()
    with pytest.raises(RunnerUnavailable, match=message):
        run(board, "pass", **where)
    assert (board.folder / "known_hosts").read_text() == known


def test_a_port_may_follow_the_host():
    assert ssh_arguments("me@orin:2222") == ["-p", "2222", "me@orin"]
    assert ssh_arguments("ssh://me@orin:2222") == ["ssh://me@orin:2222"]
    assert ssh_arguments("me@fd00::2") == ["me@fd00::2"]
