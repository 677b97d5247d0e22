"""A bundle's reproducer on a real GPU."""

import pytest

from tests.paths import CASES
from tests.rigs.bundles import DETECTIONS, GRID_INPUTS, exported, python_of, reproduce, unpacked
from tests.rigs.homes import verdicts

pytestmark = pytest.mark.gpu
GRIDSAMPLE = CASES / "runs/gridsample-opset20.onnx"


def bundle_of(bench, judged, folder):
    return unpacked(exported(bench, judged.comparison, "bundle", folder), folder / "unpacked")


def test_the_gridsample_bundle_shows_the_wrong_numbers_until_they_are_fixed(gpu_bench, needs_runners, tmp_path):
    needs_runners("rtx-1.5", "rtx-1.6")
    judged = gpu_bench.compare(GRIDSAMPLE, tensors=GRID_INPUTS, runners=["rtx-1.5", "rtx-1.6"])
    assert verdicts(judged) == ["wrong", "match"]
    folder = bundle_of(gpu_bench, judged, tmp_path)
    bad, good = (reproduce(python_of(gpu_bench, runner), folder, gpu=True) for runner in ("rtx-1.5", "rtx-1.6"))
    assert bad.returncode == 1 and judged.of(judged.bad_cells[0]).reason in bad.stdout, bad.stdout
    assert good.returncode == 0 and "not checked" not in good.stdout, good.stdout
    assert judged.comparison.matrix[0].result.outcome.observed.gpu in (folder / "issue.md").read_text()


def test_a_healthy_detector_passes_in_a_batch(gpu_bench, gpu_runner, tmp_path):
    request = {"pictures": [DETECTIONS / "frame.png"], "flag_sets": ["", "--shapes=images:4x3x640x640"]}
    judged = gpu_bench.compare(DETECTIONS / "fused.onnx", runners=[gpu_runner], **request)
    assert verdicts(judged) == ["match", "match"]
    done = reproduce(python_of(gpu_bench, gpu_runner), bundle_of(gpu_bench, judged, tmp_path), gpu=True)
    assert done.returncode == 0 and done.stdout.count("Finds the same 12 detections") == 2, done.stdout
