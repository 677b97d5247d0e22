"""The detections table of the cases."""

import json

import numpy as np
import onnxruntime
import pytest

from core.detections.decode import decode
from core.detections.judge import count_detections, judge_detections
from core.detections.pairs import pair_up
from core.detections.recognise import preset_for, recognise
from core.detections.tolerances import TOLERANCES
from core.models.inspect import inspect_model
from tests.paths import CASES

FOLDER, SIZE = CASES / "detections", (640, 640)


@pytest.fixture(scope="module")
def model():
    return inspect_model(FOLDER / "fused.onnx")


@pytest.fixture(scope="module")
def sides(model):
    session = onnxruntime.InferenceSession(FOLDER / "fused.onnx")
    outputs = {"output": session.run(None, {"images": np.zeros((1, 3, *SIZE), np.float32)})[0]}
    decoder = recognise(model, outputs, SIZE)

    def read(name):
        values = json.loads((FOLDER / f"{name}.json").read_text().replace("nan", "NaN"))[0]["values"]
        return decode(decoder, outputs, 1, SIZE), decode(decoder, {"output": np.reshape(values, (1, 300, 6))}, 1, SIZE)

    return read


def test_the_fused_model_gets_the_reports_recipe(model):
    assert preset_for(model) == "dfine-fused"


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("name", "verdict", "detections", "lost", "extra", "max_score", "finding"),
    [
        ("rounded", "match", 12, 0, 0, 0.9189, "finds the same 12 detections"),
        ("reordered", "match", 12, 0, 0, 0.9189, "finds the same 12 detections"),
        ("borderline", "drift", 11, 0, 0, 0.9189, "differs in 1 borderline detection"),
        ("one-lost", "wrong", 11, 1, 0, 0.9199, "loses 1 of 12 detections"),
        ("crushed", "wrong", 0, 12, 0, 0.3117, "loses 12 of 12 detections"),
        ("duplicated", "wrong", 15, 0, 3, 0.9189, "duplicates 3 detections"),
        ("relabelled", "wrong", 12, 0, 0, 0.9189, "relabels 1 of 12 detections"),
        ("all-nan", "wrong", 0, 12, 0, None, "loses 12 of 12 detections"),
    ],
)
def test_each_row(sides, precision, name, verdict, detections, lost, extra, max_score, finding):
    report = judge_detections(*sides(name), 0.45, TOLERANCES[precision], SIZE)
    assert (report.verdict, report.finding, report.reference_detections) == (verdict, finding, 12)
    assert (report.detections, report.lost, report.extra) == (detections, lost, extra)
    assert report.max_score == pytest.approx(max_score, abs=1e-4)


def test_a_crushed_detection_is_found_below_the_threshold(sides):
    (reference,), (crushed,) = sides("crushed")
    best = pair_up(reference, crushed, 0.45, TOLERANCES["fp16"], SIZE)[0]
    assert (best.kind, round(best.reference.score, 2), round(best.candidate.score, 2)) == ("lost", 0.92, 0.31)
    assert best.iou > 0.999
    assert [count_detections([reference, crushed], threshold) for threshold in (0, 0.45, 0.95)] == [600, 12, 0]
