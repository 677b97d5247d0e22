"""A board as a runner, from the settings file to the verdicts: a real OpenSSH server, and real TensorRT-RTX."""

import shutil
import sys

import pytest

from core.cells.steps import live_log
from core.comparisons import changes, storage
from core.jobs.slots import available_slots, cpu_slot, fitting_slots
from runners.catalog import Catalog
from runners.gpus import Gpu
from runners.install import install
from runners.installations import Installation, find_installation
from runners.launch import RunnerUnavailable
from runners.site import Site
from tests.paths import CASES, ROOT
from tests.rigs.board import Board
from tests.rigs.homes import Bench, eventually, verdicts
from tests.rigs.investigations import chain, investigate
from tests.rigs.jobs import WAITS, job_of, record_runner, start_script


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    board = Board(tmp_path_factory.mktemp("board"))
    yield board
    board.close()


@pytest.fixture(scope="module")
def bench(board, venv_runners):
    """`old` and `new` are two releases on the board, and `faulty` is the ONNX Runtime of faulty_runtime.py there."""
    site = Site(folder=str(venv_runners))
    old, new = (venv_runners / find_installation(Catalog(), site, name).python for name in ("rtx-1.4", "rtx-1.5"))
    shutil.copy(ROOT / "tests/rigs/faulty_runtime.py", board.folder / "sitecustomize.py")
    settings = (
        board.runner("old", old, "rtx")
        + board.runner("new", new, "rtx")
        + board.runner("faulty", sys.executable, "ort", PYTHONPATH=board.folder)
        + board.runner("stranger", new, "rtx", ssh="stranger")
    )
    bench = Bench(board.folder / "home", settings=settings, PATH=board.path)
    with bench.active():
        for runner_id in "old", "new", "faulty":
            install(bench.home.catalog, bench.home.site, runner_id)
    yield bench
    bench.close()


def test_a_matrix_with_a_segfault_and_a_bisection_run_on_the_board(bench):
    judged = bench.compare(CASES / "builds/attention-head64.onnx", runners=["old", "new"], flag_sets=["", "--noTF32"])
    assert verdicts(judged) == ["crashed", "crashed", "built", "built"]
    crashed = judged.comparison.matrix[0]
    assert "SIGSEGV while building" in judged.of(crashed).reason
    assert "=== build ===" in bench.home.files.path(crashed.result.log).read_text()
    assert (crashed.result.via, job_of(bench, judged.comparison).slot.id) == ("ssh", "old/cpu")

    finding = investigate(bench, judged, "bisect")
    assert (finding.first_bad, finding.fixed_in, finding.skipped) == ("old", "new", ())


def test_wrong_numbers_come_back_from_the_board_and_are_located_there(bench, tmp_path):
    judged = bench.compare(chain(tmp_path / "nan.onnx", "Softsign", "Exp"), runners=["faulty"])
    assert verdicts(judged) == ["nonfinite"]
    assert investigate(bench, judged, "locate").nodes == ("Softsign0",)


@pytest.mark.parametrize("verdict", ["cancelled", "unavailable"])
def test_a_cancel_ends_the_job_and_a_dropped_connection_leaves_nothing(bench, board, tmp_path, verdict):
    comparison = start_script(bench, tmp_path, WAITS, [tmp_path / "never"], runner="new")

    def is_ready():
        log = live_log(bench.home, storage.load(bench.home, comparison.id).cells[0])
        return log and "ready" in log.read_text()

    eventually(is_ready, "the live log")
    assert board.processes(jobs_only=True)
    if verdict == "cancelled":
        changes.cancel(bench.home, comparison.id)
        eventually(lambda: not board.processes(jobs_only=True), "the script to end")
    else:
        board.drop_connections()
        eventually(board.is_clean, "the board to be as it was")
    judged = bench.finish(comparison)
    assert verdicts(judged) == [verdict]
    if verdict == "unavailable":
        (cell,) = judged.comparison.cells
        assert "connection to the board orin was lost" in judged.of(cell).reason
        assert bench.home.files.path(cell.result.log).read_text() == "ready\n"


def test_an_unknown_host_key_stops_an_installation_and_makes_a_cell_unavailable(bench, tmp_path):
    home, message = bench.home, "The host key of the board stranger is unknown. Run `ssh stranger` once"
    with bench.active(), pytest.raises(RunnerUnavailable, match=message):
        install(home.catalog, home.site, "stranger")
    known = find_installation(home.catalog, home.site, "new")
    record_runner(home, home.site, known.replace(runner=home.catalog.get("stranger").runner, ssh="stranger"))
    judged = bench.finish(start_script(bench, tmp_path, "pass", runner="stranger"))
    assert verdicts(judged) == ["unavailable"]
    assert message in judged.of(judged.comparison.cells[0]).reason


def test_boards_of_one_model_have_a_slot_each_and_take_only_their_own_runners(tmp_path):
    boards = {"one": "me@a", "one-more": "me@a", "two": "me@b"}
    settings = "".join(f'[runners.{name}]\nssh = "{ssh}"\npython = "python3"\n' for name, ssh in boards.items())
    home = Bench(tmp_path, settings=f"gpus = []\n{settings}").home
    gpus = (Gpu(index=0, uuid="GPU-same", name="Orin", driver="unknown"),)
    for name, ssh in boards.items():
        runner = home.catalog.get(name).runner
        record_runner(home, home.site, Installation(runner=runner, via="ssh", build_id=name, ssh=ssh, gpus=gpus))

    slots = available_slots(home)
    chosen = {name: [slot.id for slot, _ in fitting_slots(home, slots, name, None)] for name in (*boards, "ort")}
    assert chosen == {"one": ["one/gpu-0"], "one-more": ["one/gpu-0"], "two": ["two/gpu-0"], "ort": ["cpu"]}
    assert cpu_slot(home).id == "cpu"
