"""A cell beside other jobs on its GPU. nvidia-smi names a GPU here, so TensorRT-RTX builds and then fails to run."""

import json
import os
import secrets

import pytest

from core.cells.setup_faults import may_be_crowded_out
from core.records import Result
from core.store.tables import builds
from runners.gpu_turns import LOCK_FOLDER, GpuTurn
from runners.launch import Exit
from runners.outcome import Outcome
from runners.records import digest
from tests.rigs.homes import eventually
from tests.rigs.jobs import cell_jobs, matmul_chain

FAILED, CRASHED = Exit(cause="exited", code=1), Exit(cause="signal", signal="SIGSEGV")


@pytest.mark.parametrize(
    ("stage", "exit", "error", "expected"),
    [
        (None, Exit(cause="exited", code=0), "", False),
        (None, Exit(cause="exited", code=0), "Error Code 2: OutOfMemory", True),
        ("parse", FAILED, "Failed to parse onnx file", False),
        ("build", CRASHED, "", False),
        ("build", CRASHED, "Cuda Runtime (out of memory)", True),
        ("build", Exit(cause="timeout"), "", True),
        ("build", Exit(cause="signal", signal="SIGKILL"), "", True),
        ("load", FAILED, "Unable to create the execution context", True),
        ("run", CRASHED, "", True),
        ("run", Exit(cause="stopped"), "", False),
    ],
)
def test_which_results_a_neighbour_may_have_caused(new_bench, stage, exit, error, expected):
    result = Result(outcome=Outcome(stage=stage, exit=exit, errors=[error] if error else []))
    assert may_be_crowded_out(new_bench().home.files, result) is expected


def test_a_run_that_fails_beside_a_neighbour_is_tried_again_alone(new_bench, venv_runners, tmp_path):
    uuid = f"GPU-{secrets.token_hex(8)}"
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '0, {uuid}, 590.1, Named only'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    bench = new_bench(venv_runners, PATH=f"{tmp_path}:{os.environ['PATH']}", CUDA_VISIBLE_DEVICES="0")
    key = digest((None, uuid))[:16]
    neighbour, newcomer = (GpuTurn(key, alone=False, give_up=lambda: True) for _ in range(2))
    assert neighbour.start()

    def waits_to_be_alone():
        admitted = newcomer.start()
        newcomer.end()
        return not admitted and any("Waiting for the GPU" in (job.progress or "") for job in cell_jobs(bench))

    command = bench.start("compare", matmul_chain(tmp_path / "m.onnx"), "--runner=rtx-1.6", "--no-control", "--json")
    eventually(lambda: bench.home.database.rows(builds.select()), "a build beside the neighbour")
    eventually(waits_to_be_alone, "the second try")
    assert command.poll() is None
    neighbour.end()

    (cell,) = json.loads(command.communicate()[0])["cells"]
    assert (cell["verdict"], cell["reused"]) == ("unavailable", False)
    for path in LOCK_FOLDER.glob(f"trtdiff-gpu-{key}-*"):
        path.unlink()
