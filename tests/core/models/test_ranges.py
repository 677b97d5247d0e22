import numpy as np
import pytest

from core.errors import Refused
from core.models import operations, ranges
from core.models.conversion import Conversion
from core.models.graph.converting import convert
from core.models.graph.peaks import fp16_overflows
from tests.paths import CASES

OVERFLOW = CASES / "runs" / "fp16-overflow.onnx"


def test_names_the_square_first_with_its_peak_over_all_samples(write_sample):
    samples = [write_sample(x=np.full((8, 256), level, np.float32)) for level in (1, -2, 0.1)]
    first, *rest = operations.fp16_overflows(OVERFLOW, samples)
    assert first == ranges.Overflow(node="norm/square", op_type="Mul", tensor="squared", peak=640_000)
    assert [found.node for found in rest] == ["norm/mean", "norm/eps"]


def test_small_inputs_overflow_nothing(write_sample):
    assert fp16_overflows(OVERFLOW, [write_sample(x=np.full((8, 256), 0.1, np.float32))]) == []


@pytest.mark.parametrize("to", ["fp16", "bf16"])
def test_half_precision_graph_is_measured_in_fp32(write_sample, tmp_path, to):
    convert(OVERFLOW, Conversion(to=to), tmp_path / "half")
    assert fp16_overflows(tmp_path / "half", [write_sample(x=(8, 256))])[0].node == "norm/square"


def test_weights_and_inputs_count_but_infinity_and_integers_do_not(write_model, write_sample):
    text = """g (bfloat16[2] x) => (float[2] y, int64[2] n, float[0] none) {
        f = Cast<to=1>(x)
        [shrink] d = Div(f, w)
        y = Add(d, mask)
        n = Cast<to=7>(f)
        none = Slice(y, zero, zero)
    }"""
    path = write_model(text, w=np.float32([1e6, 1]), mask=np.float32([-np.inf, 0]), zero=np.int64([0]))
    found = fp16_overflows(path, [write_sample(x=np.float32([2**17, 1]))])
    assert [(o.node, o.tensor) for o in found] == [("Cast_f", "x"), ("Cast_f", "f"), ("shrink", "w")]


def test_model_that_cannot_run_is_refused(write_model, write_sample):
    with pytest.raises(Refused, match=r"ONNX Runtime cannot run this model.*Plugin"):
        fp16_overflows(write_model("g (float[1] x) => (float[1] y) { y = acme.Plugin(x) }"), [write_sample(x=(1,))])


def test_masks_are_told_from_other_overflows(write_model):
    text = "g (float[1] x) => (float[1] y) { a = Add(x, mask) y = Mul(a, gain) }"
    path = write_model(text, mask=np.float32([np.finfo(np.float32).min]), gain=np.float32([1e9]))
    assert [(found.tensor, found.is_mask) for found in fp16_overflows(path, [])] == [("mask", True), ("gain", False)]
