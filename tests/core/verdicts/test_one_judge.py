"""Each judging case gets its verdict in the app, and the same one from the bundle's reproducer."""

import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from core.exports.bundle import Packer, add_reproducer
from core.exports.contents import Contents
from core.home import Home
from core.records import View, own_tolerance
from core.verdicts.judge import judge
from tests.rigs.bundles import reproduce, unpacked
from tests.rigs.detectors import DETECTORS, model_for, objects
from tests.rigs.stored import stored_comparison

PYTHON = os.environ.get("TRTDIFF_TEST_REPRODUCER_PYTHON", sys.executable)
"""Set this to try the reproducer on an old Python and NumPy."""
JUDGE_EVERY_CASE = """
import json, pathlib, sys
sys.modules.update(scipy=None, pydantic=None, ml_dtypes=None)
import reproduce
plan, found = json.loads(pathlib.Path("reproduce.json").read_text("utf-8")), {}
for case, batches in zip(plan["cases"], json.load(sys.stdin)):
    outcome = reproduce.judge(plan, case, [reproduce.mapped(*batch) for batch in batches])
    found[case["runner"]] = [*outcome, reproduce.conclude(plan, [(case, outcome)])]
print(json.dumps(found))
"""
EXIT_CODES = {"match": 0, "drift": 0, "wrong": 1, "nonfinite": 1, "inconclusive": 3}
ROWS = DETECTORS["yolo-end-to-end"].outputs(objects())["output0"]
POSE = np.concatenate([ROWS, np.full((1, 300, 9), 50, np.float32)], axis=2)
NO_KEYPOINTS = POSE * (np.arange(15) < 6)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return Home(tmp_path_factory.mktemp("home"))


def bundled(home, judged, folder):
    contents = Contents(home, judged, with_model=False, with_pictures=False)
    with zipfile.ZipFile(folder / "bundle.zip", "w") as archive:
        add_reproducer(contents, Packer(archive))
    unpacked(folder / "bundle.zip", folder)
    return contents


def assert_both_judge(home, folder, model, reference, cases, **view):
    """`cases` maps a label to the verdict and the run."""
    runs = {label: run for label, (_, run) in cases.items()}
    judged = judge(home, stored_comparison(home, model, reference, runs, view=View(**view)))
    cells = judged.comparison.matrix
    assert {cell.runner.id: judged.of(cell).verdict for cell in cells} == {k: v for k, (v, _) in cases.items()}

    contents = bundled(home, judged, folder)
    batches = json.dumps([[(cell.batches[0].samples, contents.output_paths(cell, 0))] for cell in cells])
    command = [PYTHON, "-E", "-c", JUDGE_EVERY_CASE]
    done = subprocess.run(command, cwd=folder, input=batches, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    for cell in cells:
        verdict, reason, exit_code = found[cell.runner.id]
        assert verdict == judged.of(cell).verdict and reason.endswith(judged.of(cell).reason)
        assert exit_code == EXIT_CODES[verdict]
    return judged


def changed(index, value):
    rows = objects()
    rows[index] = value
    return rows


@pytest.mark.parametrize("layout", DETECTORS)
def test_every_fault_on_every_layout(home, tmp_path, layout):
    encode = DETECTORS[layout].outputs
    healthy = encode(objects())
    one_table = layout == "torchvision"
    cases = {
        "reordered": ("match", encode(objects()[::-1])),
        "borderline": ("drift", encode(changed((7, 4), 0.448))),
        "lost": ("wrong", encode(changed((0, 4), 0.3))),
        "crushed": ("wrong", encode(changed((slice(None), 4), 0.3))),
        "relabelled": ("wrong", encode(changed((0, 5), 9))),
        "moved": ("wrong", encode(objects(shift=12))),
        "nan": ("nonfinite", {name: a * np.nan if a.dtype.kind == "f" else a for name, a in healthy.items()}),
        "shape": ("wrong", {name: array[None] for name, array in healthy.items()}),
        "missing": ("wrong", dict(list(healthy.items())[1:])),
        "batch": ("inconclusive" if one_table else "match", (2, encode(objects(), objects()))),
        "second-differs": ("inconclusive" if one_table else "wrong", (2, encode(objects(), changed((0, 4), 0.3)))),
    }
    assert assert_both_judge(home, tmp_path, DETECTORS[layout].model, healthy, cases).reading.decoder.layout == layout


MASKS = np.ones((1, 300, 4, 4), np.float32)
SCORES = np.linspace(1, 2, 64, dtype=np.float32)[None]
BLANK = {"y": np.zeros((5, 3), np.float32)}
OTHER_CASES = {
    "pose": (
        {"y": POSE},
        {},
        {"healthy": ("match", {"y": POSE[:, ::-1]}), "zeros": ("wrong", {"y": NO_KEYPOINTS})},
    ),
    "masks": ({"y": ROWS, "masks": MASKS}, {}, {"zeros": ("wrong", {"y": ROWS, "masks": MASKS * 0})}),
    "duplicates": ({"y": ROWS}, {}, {"twice": ("wrong", {"y": ROWS[:, [*range(299), 0]]})}),
    "nothing-detected": ({"y": ROWS}, {"threshold": 0.99}, {"same": ("inconclusive", {"y": ROWS})}),
    "blank-reference": (BLANK, {}, {"blank": ("inconclusive", BLANK)}),
    "own-tolerance": ({"y": SCORES}, {"tolerance": own_tolerance(1e-8, None)}, {"a": ("drift", {"y": SCORES * 1.001})}),
    "integers": (
        {"y": np.arange(64)[None]},
        {},
        {"same": ("match", {"y": np.arange(64)[None]}), "reversed": ("wrong", {"y": np.arange(64)[None, ::-1]})},
    ),
    "tensors": (
        {"y": SCORES},
        {},
        {
            "rounded": ("match", {"y": np.float16(SCORES)}),
            "close": ("drift", {"y": SCORES * 1.02}),
            "far": ("wrong", {"y": SCORES * 2}),
            "infinite": ("nonfinite", {"y": SCORES * np.inf}),
            "short": ("wrong", {"y": SCORES[:, 1:]}),
            "second-differs": ("wrong", (2, {"y": np.concatenate([SCORES, -SCORES])})),
            "cannot-be-split": ("inconclusive", (2, {"y": SCORES})),
        },
    ),
}


@pytest.mark.parametrize("name", OTHER_CASES)
def test_tensors_and_what_the_layout_does_not_read(home, tmp_path, name):
    reference, view, cases = OTHER_CASES[name]
    assert_both_judge(home, tmp_path, model_for(reference), reference, cases, **view)


def test_without_a_reference_only_nan_is_a_fault(home, tmp_path):
    cases = {"plain": ("inconclusive", {"y": SCORES}), "nan": ("nonfinite", {"y": SCORES * np.nan})}
    assert_both_judge(home, tmp_path, model_for({"y": SCORES}), None, cases)


@pytest.mark.parametrize(("rows", "word", "exit_code"), [(NO_KEYPOINTS, "WRONG", 1), (POSE, "match", 0)])
def test_check_finds_zeroed_keypoints_in_a_trtexec_export(home, tmp_path, rows, word, exit_code):
    comparison = stored_comparison(home, model_for({"y": POSE}), {"y": POSE}, {"zeros": {"y": NO_KEYPOINTS}})
    bundled(home, judge(home, comparison), tmp_path)
    export = [{"name": "y", "dimensions": "1x300x15", "values": rows.ravel().tolist()}]
    (tmp_path / "out.json").write_text(json.dumps(export))
    done = reproduce([PYTHON], tmp_path, "--check", "out.json")
    assert done.returncode == exit_code
    assert next(line.split()[2] for line in done.stdout.splitlines() if " here " in line) == word
