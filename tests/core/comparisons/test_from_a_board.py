"""Logs, folders and bundles that come back from a machine that trtdiff cannot reach."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from core.comparisons import changes
from core.comparisons.imported import ResultFile
from core.errors import Refused
from core.figures.grid import grid_of
from core.verdicts.as_json import comparison_json
from tests.rigs import models, trtexec
from tests.rigs.bundles import exported, reproduce, unpacked
from tests.rigs.homes import verdicts
from tests.rigs.models import T, node, value
from tests.rigs.scenes import write_scenes
from tests.rigs.trtexec import trtexec_export, trtexec_log

X = np.linspace(-1, 1, 768, dtype=np.float32).reshape(1, 3, 16, 16)
NO_KERNEL = "[E] Error[10]: Error Code 10: Internal Error (Could not find any implementation for node conv.)"


@pytest.fixture
def model(tmp_path):
    shape = ["n", 3, 16, 16]
    inputs, outputs = [value("images", T.FLOAT, shape)], [value("y", T.FLOAT, shape)]
    return models.save(tmp_path / "m.onnx", [node("Neg", ["images"], ["y"])], inputs, outputs)


@pytest.fixture
def compare(bench, model, tmp_path):
    X.tofile(dump := tmp_path / "images.input.1.3.16.16.fp32.raw")
    return lambda *results: bench.compare(model, tensors=[(None, dump)], results=results)


def written(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def test_a_log_decides_the_precision_and_a_failed_log_is_never_a_match(compare, tmp_path):
    off = written(tmp_path / "y.json", trtexec_export({"y": -1.009 * X}))
    logs = {
        "fp32": trtexec_log("--onnx=m.onnx --noTF32"),
        "fp16": trtexec_log("--onnx=m.onnx --fp16"),
        "failed": trtexec_log("--onnx=m.onnx --fp16", NO_KERNEL, end="FAILED"),
        "cut": trtexec_log("--onnx=m.onnx --fp16", end=None),
    }
    results = [ResultFile(name, off, written(tmp_path / f"{name}.log", text)) for name, text in logs.items()]
    results += [ResultFile(f"{file.label} alone", log=file.log) for file in results[1:]]
    judged = compare(*results)
    assert verdicts(judged) == ["drift", "match", "failed", "match", "built", "failed", "crashed"]
    fp32, _, failed, cut, *_ = comparison_json(judged)["cells"]
    assert (fp32["flags"], fp32["gpu"], fp32["precision"], fp32["version"]) == ("--noTF32", "Orin", "fp32", "10.3.0")
    assert "conv" in failed["reason"] and "were not judged" in failed["notes"][0]
    assert "stops before PASSED" in cut["notes"][0]
    stopped = written(tmp_path / "stopped.log", trtexec_log("--onnx=m.onnx --fp16", NO_KERNEL, end=None))
    error, stale, *_ = comparison_json(compare(ResultFile("stopped", off, stopped)))["cells"][0]["notes"]
    assert "has an error" in error and "stops before PASSED" in stale
    with pytest.raises(Refused, match="does not show whether an engine was built"):
        compare(ResultFile("note", log=written(tmp_path / "note.log", "It did not work.")))


@pytest.mark.parametrize("as_one_folder", [False, True])
def test_six_results_form_a_table_of_releases_and_flags(compare, tmp_path, as_one_folder):
    results = []
    for version in 100800, 101401:
        for name, flags in ("exact", "--noTF32"), ("plain", ""), ("half", "--fp16"):
            stem, gain = tmp_path / "board" / f"{version}-{name}", 0.3 if version > 100800 and name != "exact" else 1
            text = trtexec_log(f"--onnx=m.onnx --saveEngine=e {flags} --skipInference", version=version)
            log = written(stem.with_suffix(".log"), text + trtexec_log("--loadEngine=e", version=version))
            outputs = written(stem.with_suffix(".json"), trtexec_export({"y": -gain * X}))
            results.append(ResultFile(stem.name, outputs, log))
    written(tmp_path / "board" / "times.json", '[{"startEnqMs": 1}]')
    judged = compare(*([ResultFile("board", tmp_path / "board")] if as_one_folder else results))
    grid = grid_of(judged)
    assert {row.label: [entry.word for entry in row.entries[1:]] for row in grid.rows} == {
        "--noTF32": ["match", "match"],
        "default": ["match", "wrong"],
        "--fp16": ["match", "wrong"],
    }
    assert "TensorRT 10.14.1 on Orin" in grid.columns[2].label and grid.columns[2].label in judged.summary


def test_what_a_bundle_leaves_on_a_board_comes_back_as_a_folder_or_a_zip(bench, model, tmp_path):
    pictures, rows = write_scenes(tmp_path, 3), ["--shapes=images:2x3x16x16"]
    first = bench.compare(model, pictures=pictures, runners=["ort"], flag_sets=rows).comparison
    folder = unpacked(exported(bench, first, "bundle", tmp_path), tmp_path / "bundle")
    with pytest.raises(Refused, match="Run python3 reproduce"):
        changes.add_results(bench.home, first.id, [ResultFile("early", folder)])

    assert reproduce([sys.executable], folder).returncode == 0
    program = f'#!/bin/sh\nexec "{sys.executable}" -P "{trtexec.__file__}" "$@"'
    written(tmp_path / "bin" / "trtexec", program).chmod(0o755)
    path = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    subprocess.run(["sh", folder / "trtexec.sh", "all", "--useDLACore=0"], env={"PATH": path}, check=True)

    judged = bench.finish(changes.add_results(bench.home, first.id, [ResultFile("board", folder / "runs")]))
    assert verdicts(judged) == ["match"] * 3
    assert [cell.all_flags for cell in judged.comparison.matrix] == [*rows, *rows, f"{rows[0]} --useDLACore=0"]
    assert [batch.samples for batch in judged.comparison.matrix[2].batches] == [(0, 1), (2, 0), (0, 0)]

    packed = [ResultFile("board", tmp_path / shutil.make_archive(tmp_path / "back", "zip", folder))]
    assert verdicts(bench.compare(model, pictures=pictures[::-1], results=packed)) == ["match"] * 2
    with pytest.raises(Refused, match="made with other inputs"):
        bench.create(model, pictures=pictures, preprocess={"scale": 1}, results=packed)
