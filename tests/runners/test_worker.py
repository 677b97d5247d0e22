"""The worker's parts that need no GPU: its types, ONNX Runtime, and the log that it leaves."""

import ast
import io
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest

from runners import execute, worker
from runners.execute import WORKER, LogWriter, run_job
from runners.job import Job
from runners.launch import Launch, Limits
from runners.outcome import read_outcome
from runners.venv import VenvLauncher
from tests.rigs import models

NARROW = {
    "BF16": ml_dtypes.bfloat16,
    "FP8": ml_dtypes.float8_e4m3fn,
    "E8M0": ml_dtypes.float8_e8m0fnu,
    "FP4": ml_dtypes.float4_e2m1fn,
    "INT4": ml_dtypes.int4,
}


@pytest.mark.parametrize("dtype", NARROW)
def test_every_bit_pattern_of_a_narrow_type_means_what_ml_dtypes_says(dtype):
    bits = worker.NARROW_BITS[dtype]
    codes = np.arange(2**bits, dtype=np.uint16 if bits == 16 else np.uint8)
    with np.errstate(invalid="ignore"):
        expected = codes.view(NARROW[dtype]).astype(np.float32)
    raw = codes[0::2] | codes[1::2] << 4 if bits == 4 else codes.view(np.uint8)
    np.testing.assert_array_equal(worker.decode(raw, expected.shape, dtype), expected)
    again = worker.encode(expected[:-1], dtype).view(np.uint8)
    assert again.size == worker.byte_count(expected[:-1].shape, dtype)
    np.testing.assert_array_equal(worker.decode(again, expected[:-1].shape, dtype), expected[:-1])


def test_bfloat16_rounds_to_even():
    values = models.normal(4096) * 100
    np.testing.assert_array_equal(worker.encode(values, "BF16"), values.astype(ml_dtypes.bfloat16).view(np.uint16))


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [("*", "a/b", True), ("(Unnamed Layer* 1) [Conv]", "(Unnamed Layer* 1) [Conv]", True), ("a?", "ab", False)],
)
def test_only_the_star_is_special_in_layer_patterns(pattern, name, expected):
    assert worker.matches(pattern, name) is expected


def test_the_worker_stands_alone_on_python_3_10():
    tree = ast.parse(WORKER.read_text(), feature_version=(3, 10))
    imported = {alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert {name.split(".")[0] for name in imported} - sys.stdlib_module_names == {"numpy"}


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (models.bfloat16, [-1.5, 2, -0.25, -384]),
        (models.fp8, [-1.5, 2, -0.25, -448] * 4),
        (models.nothing_found, np.empty((0, 3))),
        (models.scalar, 2 * models.normal(8).max()),
    ],
)
def test_onnx_runtime_takes_and_gives_every_kind_of_tensor(make, expected, tmp_path):
    _, feeds = make(tmp_path / "model.onnx")
    for name, array in feeds.items():
        np.save(tmp_path / f"{name}.npy", array)
    job = Job(product="ort", model="model.onnx", batches=({name: f"{name}.npy" for name in feeds},))
    outcome = run_job(VenvLauncher(sys.executable), job, Launch("worker", tmp_path, ()))
    assert outcome.ok
    assert outcome.output_names == (("y",),)
    np.testing.assert_array_equal(np.load(tmp_path / "result/outputs/0/0.npy"), expected)


def test_an_event_cut_short_by_a_crash_is_left_out(tmp_path):
    (tmp_path / "events.jsonl").write_text('{"event": "stage", "stage": "build"}\n{"event": "do')
    assert read_outcome(tmp_path, None).stage == "build"


def test_progress_is_taken_out_of_the_log_however_it_is_chunked():
    stream = b'one\n@trtdiff {"event": "stage", "stage": "build"}\n@trtdiff nonsense\ntwo'
    file, seen = io.BytesIO(), []
    log = LogWriter(file, seen.append)
    for byte in stream:
        log.write(bytes([byte]))
    log.close()
    assert file.getvalue() == b"one\n@trtdiff nonsense\ntwo"
    assert [progress.stage for progress in seen] == ["build"]


def test_a_log_past_its_limit_keeps_its_start_and_its_end(monkeypatch):
    monkeypatch.setattr(execute, "LOG_HEAD_BYTES", 50)
    monkeypatch.setattr(execute, "LOG_TAIL_BYTES", 50)
    file = io.BytesIO()
    log = LogWriter(file, print)
    for number in range(10_000):
        log.write(f"line {number:4}\n".encode())
    log.close()
    lines = file.getvalue().decode().splitlines()
    assert (lines[0], lines[5], lines[-1]) == ("line    0", "[99,900 bytes of this log are left out here]", "line 9999")


def test_the_time_limit_starts_with_the_model_and_ends_a_run_that_never_would(tmp_path):
    flag, count = models.value("go", models.T.BOOL, []), models.value("count", models.T.INT64, [])
    carried = [models.value(name, models.T.FLOAT, []) for name in ("before", "after")]
    nodes = [models.node("Identity", ["go"], ["again"]), models.node("Sin", ["before"], ["after"])]
    body = onnx.helper.make_graph(
        nodes, "body", [count, flag, carried[0]], [models.value("again", models.T.BOOL, []), carried[1]]
    )
    loop = models.node("Loop", ["", "true", "one"], ["y"], body=body)
    weights = [models.constant("true", True, bool), models.constant("one", 1)]
    models.save(tmp_path / "model.onnx", [loop], [], [models.value("y", models.T.FLOAT, [])], weights)
    launch = Launch("endless", tmp_path, (), limits=Limits(timeout_s=0.01))
    outcome = run_job(VenvLauncher(sys.executable), Job(product="ort", model="model.onnx", batches=({},)), launch)
    assert outcome.exit.cause == "timeout"
    assert outcome.stage in ("load", "run")
