import numpy as np
import onnx
import pytest

from core.detections.tolerances import TOLERANCES as DETECTIONS
from core.investigations.fp32_search import fewest, find_fp32_nodes
from core.investigations.records import RepairProblem
from core.judge.task import Task, Tolerances
from core.models.conversion import Conversion
from core.tensors.tolerances import TOLERANCES as TENSORS
from tests.paths import CASES
from tests.rigs.investigations import investigate

X = np.random.default_rng(0).normal(size=(8, 256)).astype(np.float32)


@pytest.fixture
def search(tmp_path):
    def run(model, to="fp16", xs=(X,), seconds=60, **weights):
        if isinstance(model, str):
            head = '<ir_version: 8, opset_import: ["": 17]> g (float[8, 256] x) => (float[8, 256] y)'
            proto = onnx.parser.parse_model(f"{head} {{ {model} }}")
            proto.graph.initializer.extend(onnx.numpy_helper.from_array(np.float32(w), n) for n, w in weights.items())
            onnx.save(proto, model := tmp_path / "model.onnx")
        samples = [{"x": tmp_path / f"{index}.npy"} for index in range(len(xs))]
        for sample, x in zip(samples, xs, strict=True):
            np.save(sample["x"], x)
        precision = "quantized" if to == "int8" else to
        task, limits = Task(("y",), False, None, 1, None, 0.45), Tolerances(TENSORS[precision], DETECTIONS[precision])
        problem = RepairProblem(model, Conversion(to=to), samples, samples, 1, task, limits)
        return find_fp32_nodes(problem, tmp_path / "repaired.onnx", seconds)

    return run


def test_fewest_finds_scattered_items_in_few_trials():
    trials = []
    found = fewest(list(map(str, range(1000))), lambda kept: trials.append(1) or {"3", "500", "999"} <= set(kept))
    assert found == ["3", "500", "999"] and len(trials) < 60


def test_an_overflow_on_one_of_the_samples_keeps_its_normalisation(search):
    found = search(CASES / "runs" / "fp16-overflow.onnx", xs=(X / 1000, X))
    assert found.nodes == ("norm/square", "norm/mean", "norm/eps", "norm/sqrt")


CANCELLATION = "a = Tanh(x) [up] b = Add(a, big) [down] c = Sub(b, big) d = Sigmoid(c) y = Mul(d, c)"


def test_lost_digits_are_found_although_nothing_overflows(search):
    assert search(CANCELLATION, big=4000).nodes == ("up", "down")


def test_a_search_that_has_no_time_claims_no_repair(search):
    assert search(CANCELLATION, big=4000, seconds=0) is None


def test_a_fault_that_the_cpu_does_not_show_has_no_repair(search):
    assert search(CANCELLATION, big=1) is None


def test_int8_keeps_the_product_whose_input_has_an_outlier(search):
    text = "[first] a = MatMul(x, eye) b = Mul(a, gain) [second] c = MatMul(b, undo) [third] y = MatMul(c, eye)"
    gain = np.r_[1000, np.ones(255)]
    assert search(text, "int8", eye=np.eye(256), gain=gain, undo=np.diag(1 / gain)).nodes == ("second",)


def test_the_workaround_search_repairs_a_cell_with_no_gpu(bench):
    judged = bench.compare(CASES / "runs" / "fp16-overflow.onnx", runners=["ort"], flag_sets=["--fp16"])
    finding = investigate(bench, judged, "workaround")
    (repair,) = finding.workarounds
    assert (repair.verdict, repair.latency_ms) == ("match", None)
    assert repair.flags == repair.flags_11 == "--fp16 --keepFP32=norm/eps,norm/mean,norm/sqrt,norm/square"
    assert "--precisionConstraints=obey --layerPrecisions=norm/eps:fp32," in repair.flags_10
    assert finding.model_name == "fp16-overflow.repaired-fp16.onnx" and bench.home.files.has(finding.model.file)
