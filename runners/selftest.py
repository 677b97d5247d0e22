"""A tiny build and run, which tells a broken runner from a runtime that fails on the user's model."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from runners.execute import LOG_FILE, run_job
from runners.installations import Installation, SelfTest
from runners.job import Job
from runners.launch import RESULT_FOLDER, Launch, Limits
from runners.launchers import launcher_for
from runners.outcome import Outcome
from runners.site import Site

MODEL = Path(__file__).with_name("selftest.onnx")
"""y = Relu(x @ [[1, 2], [3, -4]]). Small whole numbers are exact at any precision."""
INPUT, EXPECTED = [[1, 2], [5, -1]], [[7, 0], [2, 14]]
LIMITS = Limits(timeout_s=180)


def self_test(installation: Installation, site: Site, gpu: str | None, name: str) -> SelfTest:
    """Build the tiny model. Given a GPU, or for ONNX Runtime, also run it and check the numbers."""
    product = installation.runner.product
    runs = gpu is not None or product == "ort"
    job = Job(product=product, model=MODEL.name, batches=({"x": "x.npy"},) if runs else ())
    with tempfile.TemporaryDirectory(prefix="trtdiff-") as scratch:
        folder = Path(scratch)
        shutil.copyfile(MODEL, folder / MODEL.name)
        np.save(folder / "x.npy", np.array(INPUT, np.float32))
        launch = Launch(name, folder, (), gpu=None if product == "ort" else gpu, limits=LIMITS)
        outcome = run_job(launcher_for(installation, site), job, launch)
        stage, problem = outcome.stage, None
        if not outcome.ok:
            problem = _describe_failure(outcome, folder / LOG_FILE)
        elif runs and (output := np.load(folder / RESULT_FOLDER / "outputs/0/0.npy").tolist()) != EXPECTED:
            stage, problem = "run", f"A 2 × 2 matrix product gave {output}, not {EXPECTED}."
    # Later jobs may run on another GPU.
    seen = outcome.observed.replace(compute_capability=None, driver_cuda=None)
    return SelfTest(ok=problem is None, stage=stage, problem=problem, version=seen.version, observed=seen, ran=runs)


def _describe_failure(outcome: Outcome, log: Path) -> str:
    if outcome.exit and outcome.exit.cause != "exited":
        return f"It was ended at the {outcome.stage} stage by {outcome.exit.signal or outcome.exit.cause}."
    last_line = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
    reason = next(iter(outcome.errors), None) or outcome.fault or outcome.unsupported or last_line
    return reason[:1000] or "It ended with no message."
