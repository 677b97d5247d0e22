"""A rounded graph gives what the narrow type would, also after ONNX Runtime's optimizer has seen it."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto as T

from core.models.conversion import Conversion
from core.models.graph.converting import convert
from core.models.graph.rounding import round_file
from core.models.rounding import Rounding
from tests.rigs.models import bfloat16, constant, node, normal, save, value

LOWEST = np.finfo(np.float32).min
TYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16}


def model(folder, nodes, weights=(), shape=("n",), opset=17):
    ends = [value("x", T.FLOAT, shape)], [value("y", T.FLOAT, None)]
    return save(folder / "model.onnx", nodes, *ends, weights, opset)


def run(path, x, to=None, keep=()):
    out = path.with_name("rounded.onnx")
    round_file(path, to and Rounding(to=to, keep_fp32=keep), out)
    return onnxruntime.InferenceSession(out).run(None, {"x": np.float32(x)})[0]


def squares(folder):
    nodes = [node("Mul", ["x", "x"], ["s"], name="square"), node("Sqrt", ["s"], ["y"], name="root")]
    return model(folder, nodes)


@pytest.mark.parametrize("opset", [9, 17])
@pytest.mark.parametrize("to", TYPES)
def test_inputs_weights_and_results_are_rounded(tmp_path, to, opset):
    x, w = normal(2, 500)
    path = model(tmp_path, [node("Mul", ["x", "w"], ["y"])], [constant("w", w)], opset=opset)
    expected = (x.astype(TYPES[to]) * w.astype(TYPES[to])).astype(np.float32)
    # An exact tie may go either way in BF16.
    assert (run(path, x, to) == expected).mean() > 0.98
    assert np.allclose(run(path, x, to), expected, rtol=2**-7)


def test_tf32_rounds_only_the_factors_of_products(tmp_path):
    nodes = [node("MatMul", ["x", "w"], ["m"]), node("Add", ["m", "b"], ["y"])]
    path = model(tmp_path, nodes, [constant("w", [[1 + 2**-12]]), constant("b", [2**-20])], shape=(2, 1))
    assert run(path, [[1 + 2**-12], [2**20 + 2**10]], "tf32").tolist() == [[1 + 2**-20], [2**20 + 2**10]]


def test_fp16_overflows_unless_the_nodes_are_kept(tmp_path):
    assert run(squares(tmp_path), [300], "fp16") == np.inf
    assert run(squares(tmp_path), [300], "fp16", keep=("square",)) == np.inf
    assert run(squares(tmp_path), [300], "fp16", keep=("square", "Sqrt")) == 300


@pytest.mark.parametrize("to", TYPES)
def test_a_converted_graph_rounds_and_overflows_as_its_types_say(tmp_path, to):
    convert(squares(tmp_path), Conversion(to=to), tmp_path / "half.onnx")
    assert run(tmp_path / "half.onnx", [1 + 2**-12, 512]).tolist() == [1, np.inf if to == "fp16" else 512]


def test_narrow_inputs_and_outputs_keep_their_types(tmp_path):
    round_file(bfloat16(tmp_path / "model.onnx")[0], None, tmp_path / "rounded.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "rounded.onnx")
    assert [(end.name, end.type) for end in session.get_inputs() + session.get_outputs()] == [
        ("x", "tensor(bfloat16)"),
        ("y", "tensor(bfloat16)"),
    ]


def test_a_weight_too_large_for_fp16_leaves_its_node_in_fp32(tmp_path):
    nodes = [node("Identity", ["w"], ["v"]), node("Div", ["x", "v"], ["y"])]
    assert run(model(tmp_path, nodes, [constant("w", [2.0**26])]), [2**14], "fp16") == 2**-12


@pytest.mark.parametrize("to", TYPES)
def test_a_mask_stays_finite(tmp_path, to):
    nodes = [node("Mul", ["x", "w"], ["m"]), node("Softmax", ["m"], ["y"])]
    assert run(model(tmp_path, nodes, [constant("w", LOWEST)]), [0, 1], to).tolist() == [1, 0]


def test_floats_that_compute_a_shape_are_not_rounded(tmp_path):
    nodes = [
        node("Shape", ["x"], ["s"]),
        node("Cast", ["s"], ["f"], to=T.FLOAT),
        node("Floor", ["f"], ["g"]),
        node("Cast", ["g"], ["i"], to=T.INT64),
        node("Reshape", ["x", "i"], ["y"]),
    ]
    assert run(model(tmp_path, nodes), np.ones(257), "bf16").shape == (257,)
