"""A suite on a real fault: TensorRT-RTX 1.5 gets GridSample wrong at opset 20, and 1.6 does not."""

import json

import onnx
import pytest

from tests.rigs.scenes import DETECTOR, at_opset_20, coco_of_scenes, write_scenes

pytestmark = pytest.mark.gpu

ENTRY = (
    '[[models]]\nmodel = "{}"\npictures = "val"\nannotations = "val.json"\nflags = "--noTF32"\nmax_map_drop = 0.01\n'
)


def test_from_1_6_to_1_5_the_opset_20_detector_is_no_go_and_the_healthy_one_is_go(gpu_bench, needs_runners, tmp_path):
    needs_runners("rtx-1.5", "rtx-1.6")
    write_scenes(tmp_path / "val", 20)
    (tmp_path / "val.json").write_text(json.dumps(coco_of_scenes(20)))
    onnx.save(at_opset_20(), tmp_path / "opset20.onnx")
    entries = "".join(map(ENTRY.format, ["opset20.onnx", DETECTOR]))
    (file := tmp_path / "suite.toml").write_text(f'baseline = "rtx-1.6"\ncandidate = "rtx-1.5"\n{entries}')
    printed = gpu_bench.json("suite", file)
    print(printed["summary"], *(model["reason"] for model in printed["models"]), sep="\n")
    assert [model["decision"] for model in printed["models"]] == ["no-go", "go"]
    assert printed["exit_code"] == 1 and "past the budget" in printed["models"][0]["reason"]
