"""Verdicts for cells that have no outputs to judge."""

import re

from core.cells.setup_faults import explain_failure
from core.logs.explain import Explanation
from core.records import Cell, Inputs, Result
from core.store.files import Files
from core.verdicts.records import Judgement
from runners.launch import OUTSIDE_SIGNALS
from runners.outcome import Stage

_RUNTIME_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from \S+ failed: ?"
    r"|/\S+\.(?:cc|h):\d+ (?:[^()]{0,200}::\S+\([^()]*\)(?: const)? )?"
)
DOING: dict[Stage, str] = {
    "setup": "starting",
    "parse": "parsing",
    "build": "building",
    "load": "loading",
    "run": "running",
}


def pending(cell: Cell) -> Judgement:
    progress = cell.progress
    if cell.state == "queued":
        return Judgement(verdict=None, reason="queued")
    if progress is None or progress.stage == "setup":
        return Judgement(verdict=None, reason=(progress and progress.phase) or "starting")
    share = f" {progress.fraction * 100:.0f} %" if progress.fraction else ""
    return Judgement(verdict=None, reason=DOING[progress.stage] + share)


def judge_stop(files: Files, cell: Cell, *, script: bool) -> Judgement | None:
    """Return the verdict of a cell that has not finished or did not get to its outputs; None if it did."""
    if cell.cancelled:
        return Judgement(verdict="cancelled", reason="Stopped by a person.", finding="was cancelled")
    if cell.result is None:
        return pending(cell)
    result, outcome = cell.result, cell.result.outcome
    if result.trouble:
        return _unavailable(result.trouble)
    if outcome.exit and outcome.exit.cause == "out_of_memory":
        return _unavailable(
            f"It passed trtdiff's memory limit of {result.memory_limit_mb} MB. Raise memory_limit_mb in the settings."
        )
    if reason := result.not_applicable or outcome.unsupported:
        return Judgement(verdict="not_applicable", reason=reason, finding="cannot use these flags")
    if not outcome.ok:
        elsewhere = cell.role == "imported" and not outcome.errors
        found = _broken(result, explain_failure(files, result), script, elsewhere=elsewhere)
        if not cell.runner.uses_gpu and found.verdict == "failed" and outcome.errors and not script:
            found = found.replace(reason=_whole_refusal(outcome.errors[-1]), explanation=None)
        return found if cell.runner.uses_gpu or found.cause != "tensorrt" else found.replace(cause=None)
    if script:
        return Judgement(verdict="built", reason="The script exited with 0.", finding="runs the script to its end")
    if not result.batches:
        skipped = cell.effective and cell.effective.skip_inference
        why = "as --skipInference asks" if skipped else "since there is no GPU here"
        why = "or its outputs were not given" if cell.role == "imported" else why
        return Judgement(verdict="built", reason=f"It builds, and was not run, {why}.", finding="builds it")
    return None


def _whole_refusal(message: str) -> str:
    """ONNX Runtime puts the cause last, after an error code, a path and a place in its source code."""
    return f"ONNX Runtime says: {_RUNTIME_NOISE.sub('', ' '.join(message.split())).rstrip('. ')}."


def with_guess(inputs: Inputs, cell: Cell, stop: Judgement | None) -> Judgement | None:
    """A run that fails on the CPU may only have been given a size that the model does not take."""
    if stop and inputs.guess and stop.verdict == "failed" and stop.stage == "run" and not cell.runner.uses_gpu:
        return stop.replace(reason=f"{stop.reason} The size may be the cause. {inputs.guess}")
    return stop


def _unavailable(reason: str, explanation: Explanation | None = None) -> Judgement:
    finding = "is unavailable"
    return Judgement(verdict="unavailable", reason=reason, finding=finding, cause="setup", explanation=explanation)


def _broken(result: Result, known: Explanation | None, script: bool, *, elsewhere: bool = False) -> Judgement:
    outcome = result.outcome
    exit, stage = outcome.exit, outcome.stage
    assert stage
    if exit is None or exit.cause == "stopped":
        return Judgement(verdict="cancelled", reason="Stopped before it finished.", finding="was cancelled")
    doing = "running the script" if script else DOING[stage]
    where = f"while {doing}" + (f", in the phase “{outcome.phase}”" if outcome.phase and stage == "build" else "")
    # Only these four stages are TensorRT's; a hang or kill before them is the set-up's.
    if stage == "setup":
        return _unavailable(f"The runner did not start: {exit.signal or exit.cause}.")
    if exit.cause == "timeout":
        return Judgement(
            verdict="timeout",
            stage=stage,
            reason=f"Stopped after {result.timeout_s or 0:g} s {where}.",
            finding=f"runs out of time while {doing}",
            fingerprint=f"timeout/{stage}",
        )
    if exit.cause == "signal" and not exit.signal:
        return Judgement(
            verdict="crashed",
            stage=stage,
            reason=f"Its log stops {where}, before PASSED or FAILED. It crashed or was killed, or the log is cut.",
            finding=f"stops while {doing}",
            fingerprint=f"crashed/{stage}",
        )
    if exit.cause == "signal" and known and known.signature == "library-missing":
        return _unavailable(known.summary, known)  # cuDNN aborts the process when a part of it is missing.
    if exit.cause == "signal":
        outside = " That signal comes from outside: a person, or a system short of memory."
        return Judgement(
            verdict="crashed",
            stage=stage,
            reason=f"Killed by {exit.signal} {where}.{outside if exit.signal in OUTSIDE_SIGNALS else ''}",
            finding=f"crashes while {doing} ({exit.signal})",
            fingerprint=f"crashed/{stage}/{exit.signal}",
            cause=None if exit.signal in OUTSIDE_SIGNALS else "tensorrt",
            explanation=known,
        )
    said = f"{known.summary}{f' Node: {known.node}' if known.node else ''}" if known else ""
    if known and known.blames == "setup" and not elsewhere:
        return _unavailable(said, known)
    exited = "Its log ends in a failure, and names no cause." if elsewhere else f"It exited with {exit.code}."
    return Judgement(
        verdict="failed",
        stage=stage,
        reason=f"{exited} {said}".strip() if script or not known else said,
        finding="fails the script" if script else f"fails to {stage} it",
        fingerprint=f"failed/{stage}/{known.fingerprint if known else exit.code}",
        cause=known.blames if known else None,
        explanation=known,
    )
