"""What pages read from a stored conclusion."""

import math

from core.exports.redact import redacted
from core.home import Home
from core.investigations.chart import CEILING, depth_points
from core.investigations.conclusions import measurements, working_flags
from core.records import Comparison, Conclusion, Measurement


def conclusion(kind, **fields):
    stored = Conclusion(id="a", kind=kind, cell=1, summary="", **fields).model_dump_json(exclude_unset=True)
    return Conclusion.model_validate_json(stored)


def test_figures_do_not_depend_on_the_words_of_the_table():
    table = ({"tried": "Other", "flags": "--fp16", "result": "cures it"},)
    infinite = Measurement(node="n", depth=3, error=math.inf, off=True)
    stored = conclusion("locate", table=table, measurements=(infinite,), working_flags=())
    assert depth_points(stored) == [{"node": "n", "depth": 3, "error": "inf", "drawn": CEILING, "result": "off"}]
    assert working_flags(stored) == ()


def test_format_1_conclusions_keep_their_flags_and_chart():
    tried = (
        {"tried": "TF32 off", "flags": "--noTF32", "result": "cures it"},
        {"tried": "A rewrite", "flags": "", "result": "cures it"},
        {"tried": "Level 2", "flags": "--builderOptimizationLevel=2", "result": "no change"},
    )
    assert working_flags(conclusion("workaround", table=tried)) == (("TF32 off", "--noTF32"),)
    measured = (
        {"node": "a", "depth": "1", "relative L2 error": "1.2e-07", "result": "right"},
        {"node": "b", "depth": "2", "relative L2 error": "", "result": "hides the fault"},
    )
    assert measurements(conclusion("locate", table=measured)) == (
        Measurement(node="a", depth=1, error=1.2e-7, off=False),
    )


def test_user_paths_are_removed_from_the_figures_before_sharing(tmp_path):
    private = "/home/alice/secret/model.plan"
    measured = Measurement(node=private, depth=1, error=0.5, off=True)
    stored = conclusion("locate", measurements=(measured,), working_flags=(("TF32 off", f"--saveEngine={private}"),))
    comparison = Comparison(id="a", name="m", created_at=0, conclusions=(stored,))
    shared = redacted(Home(tmp_path), comparison, with_model=True, with_pictures=True)
    assert "alice" not in shared.model_dump_json()
    assert shared.conclusions[0].measurements[0].error == 0.5
