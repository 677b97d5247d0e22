"""Real engines on a real GPU, through the product."""

import numpy as np
import pytest

from core.comparisons import changes
from core.engines.layers import read_layers
from core.jobs.slots import available_slots, installation_on
from runners import execute
from runners.execute import WORKER
from runners.job import Job
from runners.launch import Launch
from runners.launchers import launcher_for
from tests.paths import CASES
from tests.rigs import models
from tests.rigs.homes import verdicts
from tests.rigs.scenes import DETECTOR, write_scenes

pytestmark = pytest.mark.gpu

RUNS = CASES / "runs"
GRID = [("x", RUNS / "x.npy"), ("grid", RUNS / "grid.npy")]
HEALTHY = {"match", "drift"}
KNOWN = {
    # Model, its inputs, and the verdicts on RTX 1.4, 1.5 and 1.6.
    "runs/gridsample-opset18": (GRID, {"match"}, {"match"}, {"match"}),
    "runs/gridsample-opset20": (GRID, {"wrong"}, {"wrong"}, {"match"}),
    "runs/buried-gridsample-opset18": (GRID, HEALTHY, HEALTHY, HEALTHY),
    "runs/buried-gridsample-opset20": (GRID, {"wrong"}, {"wrong"}, HEALTHY),
    "runs/fp16-overflow": ([], {"match"}, {"match"}, {"match"}),
    "builds/attention-then-fp8": ([], {"wrong"}, {"wrong"}, {"wrong"}),
    "builds/attention-head64": ([], {"crashed"}, {"match"}, {"match"}),
}
MEASURED_ON = ("rtx-1.4", "rtx-1.5", "rtx-1.6")
REFUSED_BY = {
    models.data_dependent: "rtx",
    models.nothing_found: "rtx",
    models.dynamic_shapes: "rtx-1.4",
    models.plain_types: "trt-8.5",  # It wants --fp16 for an FP16 input.
    models.bfloat16: "trt-8",
    **dict.fromkeys([models.int8, models.fp8], ("rtx-1.4", "trt-8")),  # TensorRT 8 wants --int8, and has no FP8.
}


@pytest.mark.parametrize("runner", MEASURED_ON)
@pytest.mark.parametrize("case", KNOWN)
def test_known_faults_get_their_verdicts(gpu_bench, needs_runners, case, runner):
    needs_runners(runner)
    tensors, *expected = KNOWN[case]
    judged = gpu_bench.compare(CASES / f"{case}.onnx", tensors=tensors, runners=[runner])
    assert verdicts(judged)[0] in expected[MEASURED_ON.index(runner)], judged.summary


@pytest.mark.parametrize("make", models.EDGE_CASES, ids=lambda make: make.__name__)
def test_every_kind_of_input_and_output_comes_through(gpu_bench, gpu_runner, make, tmp_path):
    model, tensors = models.with_files(make, tmp_path)
    judged = gpu_bench.compare(model, tensors=tensors, runners=[gpu_runner], flag_sets=["--noTF32"])
    judgement = judged.of(judged.comparison.matrix[0])
    if judgement.verdict == "failed" and gpu_runner.startswith(REFUSED_BY.get(make, ())):
        pytest.skip(f"{gpu_runner} is known to refuse this model: {judgement.reason}")
    assert judgement.verdict == ("inconclusive" if make is models.nothing_found else "match"), judgement.reason


@pytest.fixture
def detector(gpu_runner):
    if gpu_runner.startswith("trt-8.5"):
        pytest.skip("a release that has LayerNormalization")
    return DETECTOR


def test_healthy_engines_of_the_example_detector_are_never_wrong(gpu_bench, gpu_runner, detector, tmp_path):
    pictures = write_scenes(tmp_path, 100)
    judged = gpu_bench.compare(detector, pictures=pictures, runners=[gpu_runner], flag_sets=["", "--fp16"])
    default, half = (judged.of(cell) for cell in judged.comparison.matrix)
    assert default.verdict == "match", default.reason
    assert half.verdict in HEALTHY, half.reason
    assert default.detections.detections == default.detections.reference_detections > 400


def test_batches_keep_their_pictures_apart_and_new_pictures_reuse_the_engine(gpu_bench, gpu_runner, detector, tmp_path):
    if gpu_runner == "trt-8.6.0":
        pytest.skip("a release that builds the example detector for a range of batch sizes")
    flags = "--minShapes=images:1x3x160x160 --optShapes=images:4x3x160x160 --maxShapes=images:4x3x160x160"
    judged = gpu_bench.compare(detector, pictures=write_scenes(tmp_path, 6), runners=[gpu_runner], flag_sets=[flags])
    cell = judged.comparison.matrix[0]
    assert (judged.of(cell).verdict, judged.of(cell).batch_check) == ("match", "passed")

    with gpu_bench.active():
        grown = changes.add_pictures(gpu_bench.home, judged.comparison.id, write_scenes(tmp_path, 3, first=6))
    grown = gpu_bench.finish(grown)
    again = grown.comparison.matrix[0]
    assert again.result.engine_reused
    assert grown.of(again).verdict == "match"
    assert grown.of(again).detections.detections > judged.of(cell).detections.detections
    assert "Engine built" in gpu_bench.home.files.path(again.result.log).read_text()


def test_flags_really_change_the_precision(gpu_bench, gpu_runner, tmp_path):
    if gpu_runner.startswith("trt-8"):
        pytest.skip("a release with strong typing, which --convertGraph needs")
    model, tensors = models.with_files(models.convolution, tmp_path)
    judged = gpu_bench.compare(
        model, tensors=tensors, runners=[gpu_runner], flag_sets=["", "--noTF32", "--fp16 --convertGraph"]
    )
    default, exact, half = judged.comparison.matrix
    assert verdicts(judged) == ["match"] * 3
    if int(default.result.outcome.observed.compute_capability.partition(".")[0]) >= 8:
        assert judged.of(exact).relative_l2 < judged.of(default).relative_l2 / 20
    assert judged.of(half).relative_l2 > 20 * judged.of(exact).relative_l2
    assert "fp16" in {layer.precision for layer in read_layers(gpu_bench.home.files.path(half.result.layers))}
    assert len(half.result.outcome.latencies_ms) >= 3
    assert half.result.outcome.observed.driver


def test_an_fp16_overflow_is_wrong_until_its_nodes_stay_in_fp32(gpu_bench, needs_runners):
    needs_runners("rtx-1.5")
    flag_sets = ["--fp16", "--fp16 --keepFP32=norm/*"]
    judged = gpu_bench.compare(RUNS / "fp16-overflow.onnx", runners=["rtx-1.5"], flag_sets=flag_sets)
    assert verdicts(judged) == ["wrong", "match"]
    assert judged.of(judged.comparison.matrix[0]).nan == 0


def test_the_allocator_for_data_dependent_outputs_gives_the_same_numbers(gpu_bench, gpu_runner, tmp_path, monkeypatch):
    """TensorRT-RTX builds no such output, so a copy of the worker takes that path for an ordinary one."""
    (tmp_path / "copy").mkdir()
    source = WORKER.read_text()
    assert source.count("if -1 in shape:") == 1
    (tmp_path / "copy/worker.py").write_text(source.replace("if -1 in shape:", "if True:"))
    monkeypatch.setattr(execute, "WORKER", tmp_path / "copy/worker.py")
    model, feeds = models.external_weights(tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", feeds["x"])
    slot = available_slots(gpu_bench.home)[0]
    found = installation_on(gpu_bench.home, slot, gpu_runner)
    job = Job(product=found.runner.product, model=model.name, batches=({"x": "x.npy"},) * 2)
    outcome = execute.run_job(launcher_for(found, slot.site), job, Launch("allocator", tmp_path, (), gpu=slot.gpu.uuid))
    assert outcome.ok, outcome
    np.testing.assert_allclose(np.load(tmp_path / "result/outputs/1/0.npy"), feeds["x"] + models.normal(64), atol=1e-6)


def test_a_release_that_refuses_this_gpu_is_unavailable_and_no_regression(gpu_bench, needs_runners):
    needs_runners("rtx-1.7")
    judged = gpu_bench.compare(RUNS / "gridsample-opset20.onnx", tensors=GRID, runners=["rtx-1.7"])
    on_hopper = judged.comparison.matrix[0].result.outcome.observed.compute_capability == "9.0"
    assert verdicts(judged) == ["unavailable" if on_hopper else "match"], judged.summary
