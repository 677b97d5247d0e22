"""What a control does to a cell's verdict and cause. The outputs are put straight into the store."""

import numpy as np
import pytest

from core.cells.controls import control_for
from core.exports.export import contents_of
from core.exports.issue import Issue
from core.figures.grid import entry_of
from core.flags.effective import Effective
from core.home import Home
from core.models.conversion import Conversion
from core.models.info import ModelInfo, TensorInfo
from core.records import Batch, Cell, Comparison, Inputs, ModelFiles, Result, Sample, StoredModel, View, own_tolerance
from core.verdicts.as_json import cell_json
from core.verdicts.judge import judge
from runners.outcome import Outcome
from runners.runner import Runner
from tests.rigs.models import normal
from tests.rigs.stored import ABSENT

TRUE = normal(100, 120) + 5
ORT = Runner(id="ort", product="ort", label="ONNX Runtime")
RTX = Runner(id="rtx-1.6", product="rtx", label="TensorRT-RTX 1.6")
BROKEN = "broken"


def off_by(error, seed=1):
    return (TRUE * (1 + error * np.random.default_rng(seed).choice([-1, 1], TRUE.shape))).astype(np.float32)


def with_one(values, factor):
    values = values.copy()
    values[3, 4] = factor * TRUE[3, 4]
    return values


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return Home(tmp_path_factory.mktemp("home"))


def compared(home, engine, control=None, converted=None, precision="fp16", **fields):
    def result(values):
        if values is BROKEN:
            return Result(outcome=Outcome(stage="run"))
        batch = Batch(samples=(0,), outputs={"y": home.files.put_array(values)})
        return Result(outcome=Outcome(stage=None), batches=(batch,))

    info = ModelInfo(inputs=(), outputs=(TensorInfo(name="y", dtype="float32", shape=TRUE.shape),))
    effective = Effective(precision=precision, conversion=None if converted is None else Conversion(to="fp16"))
    cell = Cell(number=1, runner=RTX, effective=effective, result=result(engine))
    comparison = Comparison(
        id="stored",
        name="m.onnx",
        created_at=0,
        model=StoredModel(name="m.onnx", files=ModelFiles(file=ABSENT), info=info, size_bytes=0),
        inputs=Inputs(samples=(Sample(tensors={}),)),
        cells=(cell, Cell(number=2, role="reference", runner=ORT, effective=Effective(), result=result(TRUE))),
        **fields,
    )
    controls = [
        control_for(comparison, cell, precision, converted=number == -3).replace(number=number, result=result(values))
        for number, values in ((-2, control), (-3, converted))
        if values is not None
    ]
    return comparison.replace(controls=tuple(controls))


def judged(home, *runs, **options):
    return judge(home, compared(home, *runs, **options)).judgements[1]


@pytest.mark.parametrize(
    ("engine", "control", "verdict"),
    [
        (4e-3, 2e-4, "drift"),
        (1e-3, 2e-4, "match"),
        (9e-6, 2e-7, "match"),
        (3e-2, 2e-2, "match"),
        (6e-2, 5e-2, "drift"),
        (0.11, 0.09, "wrong"),
        (4e-3, None, "match"),
        (3e-2, None, "drift"),
        (3e-2, 0.5, "drift"),
    ],
)
def test_the_limit_of_a_match_follows_a_healthy_control(home, engine, control, verdict):
    assert judged(home, off_by(engine), control and off_by(control, 2)).verdict == verdict


def test_a_user_s_own_tolerance_is_not_changed(home):
    assert judged(home, off_by(4e-3), off_by(2e-4), view=View(tolerance=own_tolerance(5e-3, None))).verdict == "match"


def test_one_element_may_be_further_off_where_the_control_has_such_elements(home):
    engine = with_one(off_by(5e-3), 1.7)
    assert judged(home, engine, with_one(off_by(4e-3, 2), 1.2)).verdict == "drift"
    quiet = judged(home, engine, off_by(4e-3, 2))
    assert (quiet.verdict, quiet.cause) == ("wrong", "tensorrt")


@pytest.mark.parametrize(
    ("kept", "control", "verdict"), [(0.48, 9e-3, "drift"), (0.48, 2e-4, "wrong"), (0, 9e-3, "wrong")]
)
def test_a_weak_row_may_shrink_only_in_a_noisy_model(home, monkeypatch, kept, control, verdict):
    monkeypatch.setitem(globals(), "TRUE", TRUE * np.where(np.arange(100) == 7, 0.02, 1).astype(np.float32)[:, None])
    engine = off_by(control)
    engine[7] *= kept
    assert judged(home, engine, off_by(control, 2)).verdict == verdict


def test_a_quantized_engine_far_beyond_its_control_is_tensorrt_s_fault(home):
    control = with_one(off_by(0.01, 2), 2.2)
    assert judged(home, off_by(0.87), control, precision="quantized").cause == "tensorrt"


@pytest.mark.parametrize(
    ("engine", "control", "converted", "cause"),
    [
        (off_by(0.9), off_by(1e-3), None, "tensorrt"),
        (with_one(TRUE, np.nan), off_by(1e-3), off_by(1e-3), "tensorrt"),
        (off_by(0.9), off_by(0.9, 2), off_by(0.9, 3), "precision"),
        (off_by(0.11), off_by(0.09, 2), None, "precision"),
        (with_one(TRUE, np.inf), with_one(TRUE, np.nan), None, "precision"),
        (off_by(0.9), off_by(1e-3), off_by(0.9, 2), "conversion"),
        (off_by(0.12), off_by(0.03, 2), None, None),
        (off_by(0.9), with_one(off_by(1e-3), -1.5), off_by(0.2), None),
        (off_by(0.9), off_by(1e-3), BROKEN, None),
        (off_by(0.9), BROKEN, None, None),
        (off_by(0.9), None, None, None),
        (off_by(1e-3), off_by(1e-3, 2), None, None),
    ],
    ids=range(12),
)
def test_a_cause_needs_evidence(home, engine, control, converted, cause):
    assert judged(home, engine, control, converted).cause == cause


def test_in_fp32_the_reference_is_the_control(home):
    assert judged(home, off_by(0.9), precision="fp32").cause == "tensorrt"


def test_a_verdict_waits_for_its_control(home):
    comparison = compared(home, off_by(1e-3), off_by(1e-3))
    waiting = comparison.replace(controls=(comparison.controls[0].replace(state="running", result=None),))
    assert (judge(home, waiting).judgements[1].reason, waiting.finished) == ("waiting for the control", False)


def test_the_cause_and_both_figures_are_shown_and_only_tensorrt_s_faults_are_offered_to_nvidia(home):
    comparison = compared(home, off_by(0.9), off_by(0.8, 2))
    found, cell = judge(home, comparison), comparison.cell(1)
    assert found.summary == "TensorRT-RTX 1.6 is off by 90 % in y because of the precision itself."
    assert entry_of(found, cell).detail == "error 0.9 (control 0.8) · cause: precision"
    assert (cell_json(found, cell)["cause"], cell_json(found, cell)["control_l2"]) == ("precision", pytest.approx(0.8))

    def issue(comparison):
        return Issue(contents_of(home, comparison, with_model=False, with_pictures=False))

    assert "no bug for NVIDIA, since the cause is the precision" in issue(comparison).body()
    assert "Nothing shows yet" in issue(comparison.replace(controls=())).warning
    assert issue(compared(home, off_by(0.9), off_by(1e-3))).warning is None


def test_a_cell_says_that_its_error_covers_more_than_the_worst_sample(home):
    comparison = compared(home, TRUE, precision="fp32")

    def with_second(cell):
        second = Batch(samples=(1,), outputs={"y": home.files.put_array(off_by(0.9) if cell.number == 1 else TRUE)})
        return cell.replace(result=cell.result.replace(batches=(*cell.batches, second)))

    inputs = comparison.inputs.replace(samples=comparison.inputs.samples * 2)
    comparison = comparison.replace(inputs=inputs, cells=tuple(map(with_second, comparison.cells)))
    assert entry_of(judge(home, comparison), comparison.cell(1)).detail.startswith("error 0.64 over all samples")
