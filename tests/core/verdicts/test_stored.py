"""What the cache of judgements depends on, and what is read from stored records."""

import shutil

import pytest
from pydantic import ValidationError

from core.engines.speed import spread
from core.exports.reproducer_plan import reproducer_imports
from core.home import Home
from core.records import View
from core.verdicts.as_json import cell_json
from core.verdicts.judge import CORE, judge, judge_version
from tests.rigs.detectors import DETECTORS, objects
from tests.rigs.stored import stored_comparison


def test_the_version_follows_the_code_that_forms_opinions_and_no_other(tmp_path):
    core = shutil.copytree(CORE, tmp_path / "core", ignore=shutil.ignore_patterns("__pycache__"))

    def changes_it(name):
        before = judge_version.__wrapped__(core)
        with (tmp_path / name).open("a") as file:
            file.write("# changed\n")
        return judge_version.__wrapped__(core) != before

    reads_files = ("core/__init__", "core/errors", "core/inputs/")
    opinions = [name for name in reproducer_imports() if not name.startswith(reads_files)]
    opinions += [
        f"core/{name}.py" for name in ("verdicts/outputs", "detections/recognise", "detections/families/grids")
    ]
    assert "core/judge/outputs.py" in opinions and all(map(changes_it, opinions))
    shown = ["figures/grid", "figures/class_names", "verdicts/as_json", "verdicts/flag_names", "verdicts/summary"]
    assert not any(changes_it(f"core/{name}.py") for name in shown)


@pytest.mark.parametrize("change", [{"match": -1}, {"match": 0.5}, {"wrong": 0}, {"element": 0}, {"flipped": "NaN"}])
def test_a_stored_tolerance_is_checked(change):
    usual = {"match": 0, "wrong": 0.1}
    assert View.model_validate({"tolerance": usual}).tolerance.element == 0.5
    with pytest.raises(ValidationError):
        View.model_validate({"tolerance": usual | change})


def test_json_and_pages_have_one_median_for_an_even_number_of_runs(tmp_path):
    home, detector, latencies = Home(tmp_path), DETECTORS["dfine"], (10.0, 1.0, 4.0, 2.0)
    outputs = detector.outputs(objects())
    judged = judge(home, stored_comparison(home, detector.model, outputs, {"a": outputs}))
    assert judge(home, judged.comparison) == judged, "The cached judgement differs."
    (cell,) = judged.comparison.matrix
    timed = cell.replace(result=cell.result.replace(outcome=cell.result.outcome.replace(latencies_ms=latencies)))
    assert cell_json(judged, timed)["latency_ms"] == spread(latencies).median_ms == 3
