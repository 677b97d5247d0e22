"""Turns on a GPU, between real processes. The GPU is only a name."""

import secrets
import subprocess
import sys
import threading
import time

import pytest

from runners import execute
from runners.container import ContainerLauncher
from runners.gpu_turns import LOCK_FOLDER, GpuTurn
from runners.job import Job
from runners.launch import Launch, Limits
from runners.site import Site
from runners.venv import VenvLauncher
from tests.paths import ROOT
from tests.rigs.homes import eventually

OTHER_JOB = """
import sys
from runners.gpu_turns import GpuTurn
turn = GpuTurn(sys.argv[1], alone=sys.argv[2] == "True", give_up=lambda: print("waiting", flush=True))
for line in sys.stdin:
    getattr(turn, line.strip())()
    print("done", flush=True)
"""
WAITING_WORKER = f"""
import json, os, time
def say(**event): print("@trtdiff", json.dumps(event), flush=True)
say(event="stage", stage="run")
for phase, file in {execute.SIGNALS}.items():
    say(event="progress", phase=phase)
    while not os.path.exists(file): time.sleep(0.01)
say(event="progress", phase={execute.FINISHING!r})
open("result/events.jsonl", "w").write('{{"event": "done"}}\\n')
"""


@pytest.fixture
def gpu():
    yield (key := secrets.token_hex(8))
    for path in LOCK_FOLDER.glob(f"trtdiff-gpu-{key}-*"):
        path.unlink()


@pytest.fixture
def other_job(gpu):
    """Starts a process that has a turn. `do` has it call a method, and reads until it says a word."""
    processes = []

    def start(alone=False, until="done"):
        command = [sys.executable, "-c", OTHER_JOB, gpu, str(alone)]
        process = subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

        def do(method, until="done"):
            print(method, file=process.stdin, flush=True)
            assert f"{until}\n" in process.stdout

        process.do = do
        processes.append(process)
        do("start", until)
        return process

    yield start
    for process in processes:
        with process:
            process.kill()


def impatient(gpu, alone=False):
    return GpuTurn(gpu, alone=alone, give_up=lambda: True)


def test_jobs_share_a_gpu_until_one_is_timed(gpu, other_job):
    mine = impatient(gpu)
    assert mine.start() and not mine.had_neighbour
    other = other_job()
    assert mine.had_neighbour and not mine.start_timing()
    other.do("start_timing")
    assert not mine.start()
    other.do("pause")
    assert mine.start() and mine.start_timing()
    mine.end()
    assert not impatient(gpu, alone=True).start(), "a paused job still holds memory"
    assert mine.start() and mine.had_neighbour
    mine.end()


def test_newcomers_wait_behind_a_job_that_needs_the_gpu_alone_and_a_kill_leaves_no_lock(gpu, other_job):
    mine = impatient(gpu)
    assert mine.start()
    builder = other_job(alone=True, until="waiting")
    assert not impatient(gpu).start()
    assert mine.start_timing(), "a job that has begun must be able to finish"
    mine.end()
    assert "done\n" in builder.stdout and not mine.start()
    builder.kill()
    builder.wait()
    last = impatient(gpu, alone=True)
    assert last.start() and not last.had_neighbour
    last.end()


def test_the_most_urgent_job_of_a_process_goes_first(gpu):
    order, waiting, holder = [], set(), impatient(gpu, alone=True)

    def job(rank):
        turn = GpuTurn(gpu, alone=True, give_up=lambda: waiting.add(rank), rank=(rank,))
        turn.start()
        order.append(rank)
        turn.end()

    assert holder.start()
    threads = {rank: threading.Thread(target=job, args=[rank]) for rank in (0, 3, 2, 1)}
    for rank, thread in threads.items():
        thread.start()
        eventually(lambda rank=rank: rank in waiting)
    holder.end()
    for thread in threads.values():
        thread.join()
    assert order == [0, 1, 2, 3]


@pytest.mark.parametrize("via", ["venv", pytest.param("container", marks=pytest.mark.docker)])
def test_a_worker_waits_to_be_timed_and_that_is_not_its_time(via, request, gpu, tmp_path, monkeypatch):
    launcher = VenvLauncher(sys.executable)
    if via == "container":
        site = Site(folder=str(tmp_path), docker_host=request.getfixturevalue("docker_host"))
        launcher = ContainerLauncher(site, request.getfixturevalue("base_image"))
    (tmp_path / "worker.py").write_text(WAITING_WORKER)
    (folder := tmp_path / "job").mkdir()
    monkeypatch.setattr(execute, "WORKER", tmp_path / "worker.py")
    neighbour, waits, limits = impatient(gpu), [], Limits(timeout_s=1.5)

    def neighbour_finishes_late():
        waits.append((folder / execute.MAY_START).exists() and not (folder / execute.MAY_TIME).exists())
        time.sleep(limits.timeout_s)
        neighbour.end()

    assert neighbour.start()
    turn = GpuTurn(gpu, alone=False, give_up=neighbour_finishes_late)
    outcome = execute.run_job(launcher, Job(product="rtx"), Launch(gpu, folder, (), limits=limits), turn=turn)
    assert neighbour.start() and neighbour.start_timing(), "a worker that is finishing has given its turn back"
    for job in turn, neighbour:
        job.end()
    assert outcome.ok and waits == [True]
