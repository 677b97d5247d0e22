"""The rewrites that an error's signature or node calls for. Each is checked against the original in ONNX Runtime."""

import numpy as np
import onnx
import pytest

from core.models.rewrites.rewriting import applicable_rewrites, rewrite

RNG = np.random.default_rng(0)


@pytest.fixture
def cured(tmp_path):
    """Apply a rewrite, insist that the result is valid and equivalent, and return its graph."""

    def apply(path, name, sample):
        check = rewrite(path, name, tmp_path / "out.onnx", [sample])
        assert check.equivalent, check.reason
        onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
        return onnx.load(tmp_path / "out.onnx").graph

    return apply


def operators(graph):
    return [node.op_type for node in graph.node if node.op_type != "Constant"]


def test_folding_removes_an_if_on_a_fixed_size_and_keeps_the_batch_free(write_model, write_sample, cured):
    text = """g (float[n, 1, 4] x) => (float[?, ?] y) <int64 one = {1}, int64[1] axes = {1}, float[2] w = {1, 2}> {
        shape = Shape(x)
        size = Gather(shape, one)
        single = Equal(size, one)
        s = If(single) <
            then_branch = a () => (float[n, 4] r) { r = Squeeze(x, axes) },
            else_branch = b () => (float[n, 1, 4] r) { r = Identity(x) }
        >
        scale = Concat<axis=0>(w, w)
        y = Mul(s, scale)
    }"""
    graph = cured(write_model(text), "constants-folded", write_sample(x=(3, 1, 4)))
    assert operators(graph) == ["Squeeze", "Identity", "Mul"]
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param == "n"


def test_only_the_int32_bias_is_folded_in_a_quantized_graph(write_model, write_sample, cured):
    text = """g (float[1, 2] x) => (float[1, 2] y) <float s = {0.5}, int8[2,2] wq = {1,2,3,4}, int32[2] bq = {7,9}> {
        w = DequantizeLinear(wq, s)
        b = DequantizeLinear(bq, s)
        y = Gemm(x, w, b)
    }"""
    path = write_model(text)
    assert operators(cured(path, "bias-folded", write_sample(x=(1, 2)))) == ["DequantizeLinear", "Gemm"]
    assert applicable_rewrites(path, ["constants-folded", "supported-types"]) == []


def test_rewrites_are_chained_for_an_asymmetric_graph(write_model, write_sample, cured):
    weights = "float s = {0.01}, int8 z = {-99}, int32[1] bq = {7}"
    body = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) b = DequantizeLinear(bq, s) y = Add(d, b)"
    path = write_model(f"g (float[99] x) => (float[99] y) <{weights}> {{ {body} }}")
    graph = cured(path, "bias-folded+asymmetric-as-floats", write_sample(x=(99,)))
    assert operators(graph) == ["Div", "Round", "Clip", "Mul", "Add"]


@pytest.mark.parametrize(
    ("result", "body", "expected"),
    [
        ("float", "t = Transpose(x) u = Flatten(t) y = Cast<to=1>(u)", ["Cast", "Transpose", "Flatten"]),
        ("uint8", "y = Transpose(x)", ["Cast", "Cast", "Transpose", "Cast", "Cast"]),
        ("float", "f = Cast<to=1>(x) h = Sqrt(f) u = Cast<to=2>(h) v = Add(u, u) y = Cast<to=1>(v)", None),
        ("float", "d = Cast<to=11>(x) c = Constant<value=double{0.1}>() m = Mul(d, c) y = Cast<to=1>(m)", None),
    ],
)
def test_types_that_tensorrt_lacks_leave_the_inside(write_model, write_sample, cured, result, body, expected):
    path = write_model(f"g (uint8[3, 3] x) => ({result}[3, 3] y) {{ {body} }}")
    graph = cured(path, "supported-types", write_sample(x=RNG.integers(256, size=(3, 3), dtype=np.uint8)))
    assert not {value.type.tensor_type.elem_type for value in graph.value_info} & {2, 11}
    assert expected in (None, operators(graph))


def test_a_size_becomes_an_integer_only_if_it_is_whole(write_model, write_sample, cured, tmp_path):
    text = "g (float[12] x, float[2] s) => (float[?, ?] y) { t = Add(s, s) i = Cast<to=7>(t) y = Reshape(x, i) }"
    path = write_model(text)
    graph = cured(path, "integer-sizes", write_sample(x=(12,), s=np.float32([1, 3])))
    assert graph.input[1].type.tensor_type.elem_type == onnx.TensorProto.INT64
    assert not rewrite(
        path, "integer-sizes", tmp_path / "no", [write_sample(x=(12,), s=np.float32([2, 1.5]))]
    ).equivalent


@pytest.mark.parametrize(("end", "is_trimmed"), [(100, True), (4000, False), (-1, False)])
def test_k_is_lowered_only_to_what_is_used(write_model, write_sample, cured, end, is_trimmed):
    text = f"""g (float[6000] x) => (float[?] y) <int64[1] k = {{5000}}, int64[1] a = {{0}}, int64[1] b = {{{end}}}> {{
        v, i = TopK(x, k)
        y = Slice(v, a, b)
    }}"""
    path = write_model(text)
    assert bool(applicable_rewrites(path, ["topk-trimmed"])) == is_trimmed
    assert not is_trimmed or operators(cured(path, "topk-trimmed", write_sample(x=(6000,)))) == ["TopK", "Slice"]


@pytest.mark.parametrize(
    ("opset", "node", "rank"),
    [
        (17, "Mean(x)", 4),
        (11, "Mean(x, x, row)", 4),
        (17, "Sum(x, row)", 4),
        (17, "Min(x, row, holes)", 4),
        (17, "Max(holes, x)", 4),
        (13, "ReduceLogSumExp<axes=[1, 3], keepdims=0>(x)", 2),
        (18, "ReduceLogSumExp(x, last)", 4),
        (18, "ReduceLogSumExp<keepdims=0>(x)", 0),
        (18, 'Resize<antialias=1, mode="linear">(x, , , sizes)', 4),
        (18, 'Resize<antialias=1, mode="cubic">(x, , scales)', 4),
        (16, "PRelu(x, row)", 4),
        (14, "HardSwish(x)", 4),
        (17, "Elu(x)", 4),
        (17, "LayerNormalization(x, row)", 4),
        (20, 'Gelu<approximate="tanh">(x)', 4),
    ],
)
def test_an_operator_is_spelled_out(write_model, write_sample, cured, opset, node, rank):
    shape = str(["?"] * rank).replace("'", "") if rank else ""
    weights = {
        "row": RNG.random(8, np.float32),
        "holes": np.float32([1, np.nan] * 4),
        "last": np.int64([-1]),
        "sizes": np.int64([1, 2, 3, 5]),
        "scales": np.float32([1, 1, 0.6, 0.4]),
    }
    used = {name: array for name, array in weights.items() if name in node}
    path = write_model(f"g (float[1, 2, 6, 8] x) => (float{shape} y) {{ z = {node} y = Neg(z) }}", opset, **used)
    operator = node.partition("(")[0].partition("<")[0]
    sample = write_sample(x=RNG.normal(0, 200, (1, 2, 6, 8)).astype(np.float32))
    assert operator not in operators(cured(path, f"spelled-out:{operator}", sample))


def test_an_operator_without_a_body_stays(write_model):
    path = write_model("g (float[2, 2] x) => (float y) { y = Det(x) }")
    assert applicable_rewrites(path, ["spelled-out:Det", "spelled-out:Foo", "opset-17"]) == []


def test_an_old_model_moves_to_opset_17(write_model, write_sample, cured):
    path = write_model("g (float[1, 4] x) => (float[4] y) { y = Squeeze<axes=[0]>(x) }", 11)
    assert len(cured(path, "opset-17", write_sample(x=(1, 4))).node[-1].input) == 2


@pytest.mark.parametrize("mode", ["linear", "nearest"])
def test_a_volume_is_sampled_with_gathers(write_model, write_sample, cured, mode):
    edges = "(float[2, 2, 3, 4, 5] x, float[2, 2, 3, 4, 3] grid) => (float[2, 2, 2, 3, 4] y)"
    path = write_model(f'g {edges} {{ y = GridSample<mode="{mode}">(x, grid) }}', 20)
    sample = write_sample(x=(2, 2, 3, 4, 5), grid=(2, 2, 3, 4, 3))
    assert "GridSample" not in operators(cured(path, "gridsample-as-gathers", sample))
