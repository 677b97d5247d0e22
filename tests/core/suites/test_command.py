"""`trtdiff suite` on real TensorRT-RTX, without a GPU."""

import json
import re
import shutil
from xml.etree import ElementTree

from core.accuracy.truth import load_truth
from core.comparisons import storage as comparisons
from core.home import Home
from core.housekeeping.backup import back_up
from core.housekeeping.restore import restore
from core.suites import storage
from core.suites.decide import decide, suite_json
from core.suites.file import file_text, read_plan
from core.suites.start import comparisons_of, start
from tests.paths import CASES
from tests.rigs.scenes import DETECTOR, coco_of_scenes, write_scenes

SUITE = """baseline = "rtx-1.6"
candidate = "rtx-1.7"

[[models]]
model = "attention-head64.onnx"

[[models]]
name = "<b>@team | grid"
model = "gridsample-opset18.onnx"
"""


def test_a_crash_is_no_go_and_a_model_that_only_builds_is_unknown(bench, tmp_path):
    for model in "builds/attention-head64.onnx", "runs/gridsample-opset18.onnx":
        shutil.copy(CASES / model, tmp_path)
    (file := tmp_path / "suite.toml").write_text(SUITE)
    xml, summary, html = (tmp_path / f"out.{suffix}" for suffix in ("xml", "md", "html"))
    printed = bench.json("suite", file, "--junit", xml, "--markdown", summary, "--html", html, exit=1)
    assert [printed["decision"], *(model["decision"] for model in printed["models"])] == ["no-go", "no-go", "unknown"]
    assert "crashes while building (SIGSEGV)" in printed["models"][0]["reason"]

    cases = ElementTree.parse(xml).findall("testsuite/testcase")
    assert [(case.get("name"), case[0].tag) for case in cases] == [
        ("attention-head64.onnx", "failure"),
        ("<b>@team | grid", "error"),
    ]
    assert "| `<b>@team \\| grid` | **? unknown** |" in summary.read_text()
    assert "&lt;b&gt;@team" in html.read_text() and printed["summary"] in html.read_text()

    # The file that the app offers runs the suite again, and nothing is built twice.
    suite = storage.load(bench.home, printed["id"])
    file.write_text(file_text(suite, comparisons_of(bench.home, suite)))
    again = suite_json(decide(bench.home, start(bench.home, read_plan(file))))
    assert [model["reason"] for model in again["models"]] == [model["reason"] for model in printed["models"]]
    assert all(
        row[side]["reused"] for model in again["models"] for row in model["rows"] for side in ("baseline", "candidate")
    )

    assert bench.run("delete", suite.id, "--yes").returncode == 0
    assert storage.find(bench.home, suite.id) is None
    assert all(comparisons.load(bench.home, model["comparison"]).finished for model in printed["models"])


def test_a_backup_keeps_suites_and_annotations(bench, tmp_path):
    write_scenes(tmp_path / "val", 2)
    (tmp_path / "val.json").write_text(json.dumps(coco_of_scenes(2)))
    entry = f'model = "{DETECTOR}"\npictures = "val"\nannotations = "val.json"\nmax_map_drop = 0.01\n'
    entry += 'no_control = true\npreprocess = { pad = [1, 2, 3], anchor = "center" }'
    (file := tmp_path / "suite.toml").write_text(f'baseline = "ort"\ncandidate = "trt-10.14"\n[[models]]\n{entry}')
    suite = start(bench.home, read_plan(file))
    comparison = bench.finish(comparisons.load(bench.home, suite.members[0].comparison_id)).comparison
    back_up(bench.home, tmp_path / "backup.tar")
    restore(other := Home(tmp_path / "other"), tmp_path / "backup.tar")

    assert load_truth(other, comparison.annotations) == load_truth(bench.home, comparison.annotations)
    printed = suite_json(decide(other, storage.load(other, suite.id)))
    assert printed == suite_json(decide(bench.home, suite))
    assert (printed["decision"], printed["exit_code"]) == ("unknown", 3)
    assert printed["models"][0]["rows"][0]["baseline"]["map"] > 0.7

    # With its commented lines in place of `like`, the suite's file needs nothing from this home.
    text = file_text(suite, comparisons_of(bench.home, suite)).split("\n", 2)[2]
    file.write_text(re.sub(r"(?m)^like = .*|^# ", "", text).replace("pictures/", "val"))
    shutil.copy(DETECTOR, tmp_path)
    again = comparisons.load(bench.home, start(bench.home, read_plan(file)).members[0].comparison_id)
    assert (again.inputs, again.annotations) == (comparison.inputs, comparison.annotations)
