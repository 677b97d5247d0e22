import numpy as np
import onnx
import pytest

from core.errors import Refused
from core.models.conversion import Conversion
from core.models.graph import files
from core.models.graph.converting import convert
from core.models.graph.editing import constant_of

BLOCK = """g (float[2, 4, 6, 6] x) => (float[2, 4, 6, 6] a, float[2, 4, 6, 6] y) {
    [first] c = Conv(x, w, bias)
    a = Relu(c)
    [second] d = Conv(a, w)
    [third] e = Conv(a, w)
    [residual] f = Add(d, a)
    [product] y = Mul(e, f)
}"""


@pytest.fixture
def quantized(write_model, write_sample, tmp_path):
    rng = np.random.default_rng(0)
    path = write_model(BLOCK, w=rng.normal(size=(4, 4, 1, 1)).astype(np.float32), bias=np.ones(4, np.float32))
    sample = write_sample(x=np.repeat(rng.normal(size=(1, 4, 6, 6)).astype(np.float32), 2, axis=0))

    def quantize(*kept):
        convert(path, Conversion(to="int8", keep_fp32=kept), tmp_path / "int8.onnx", [sample])
        onnx.checker.check_model(tmp_path / "int8.onnx", full_check=True)
        return path, tmp_path / "int8.onnx", sample

    return quantize


def quantized_inputs(path):
    graph = files.load(path).graph
    uses = [use for node in graph if node.op_type == "DequantizeLinear" for use in node.outputs[0].uses()]
    return sorted((node.name, position) for node, position in uses)


def test_the_graph_has_the_form_that_tensorrt_takes(quantized, run_model):
    original, path, sample = quantized()
    convolutions = [(name, position) for name in ("first", "second", "third") for position in (0, 1)]
    assert quantized_inputs(path) == sorted([*convolutions, ("residual", 1)])
    for node in (node for node in files.load(path).graph if node.op_type == "DequantizeLinear"):
        zero_point = constant_of(node.inputs[2]).numpy()
        assert (node.inputs[0].producer().op_type, zero_point.dtype, zero_point.any()) == ("QuantizeLinear", "int8", 0)
    exact, rounded = run_model(original, sample), run_model(path, sample)
    assert 1e-3 < np.linalg.norm(rounded["y"] - exact["y"]) / np.linalg.norm(exact["y"]) < 0.05


def test_a_kept_node_reads_floats_although_its_neighbour_is_quantized(quantized):
    _, path, _ = quantized("first", "third")
    assert quantized_inputs(path) == [("residual", 1), ("second", 0), ("second", 1)]


def test_a_model_with_nothing_to_quantize_is_refused(write_model, write_sample, tmp_path):
    path = write_model("g (float[4] x) => (float[4] y) { y = Relu(x) }")
    with pytest.raises(Refused, match="nothing can be quantized"):
        convert(path, Conversion(to="int8"), tmp_path / "int8.onnx", [write_sample(x=(4,))])
