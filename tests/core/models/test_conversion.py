import os

import numpy as np
import onnx
import pytest

from core.errors import Refused
from core.models import operations
from core.models.conversion import SENSITIVE, Conversion
from core.models.graph import files
from core.models.graph.converting import convert
from core.models.graph.describe import describe
from tests.paths import CASES

OVERFLOW = CASES / "runs" / "fp16-overflow.onnx"
FP16 = Conversion(to="fp16")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "converted.onnx"


def types_of(path):
    """Each node's result type, casts aside."""
    nodes = files.load(path).graph.all_nodes()
    return {node.name: str(node.outputs[0].dtype) for node in nodes if node.op_type != "Cast"}


def test_whole_graph_converts_to_the_same_bytes_in_any_process(out, tmp_path):
    operations.convert(OVERFLOW, FP16, out)
    convert(OVERFLOW, FP16, tmp_path / "again")
    assert set(types_of(out).values()) == {"FLOAT16"}
    assert out.read_bytes() == (tmp_path / "again").read_bytes()


@pytest.mark.parametrize("to", ["fp16", "bf16"])
@pytest.mark.parametrize("path", sorted(CASES.rglob("*.onnx")), ids=lambda path: path.stem)
def test_every_case_stays_valid_and_keeps_its_edges(path, to, out):
    convert(path, Conversion(to=to, keep_fp32=SENSITIVE), out)
    onnx.checker.check_model(out, full_check=True)
    before, after = describe(path, ""), describe(out, "")
    assert (after.inputs, after.outputs) == (before.inputs, before.outputs)


def test_types_and_patterns_stay_fp32(out):
    convert(OVERFLOW, Conversion(to="fp16", keep_fp32=("norm/s*", "ReduceMean")), out)
    assert [name for name, dtype in types_of(out).items() if dtype == "FLOAT"] == [
        "norm/square",
        "norm/mean",
        "norm/sqrt",
    ]


def test_keeping_raises_nodes_of_a_graph_that_is_already_fp16(out):
    convert(CASES / "builds" / "buried-attention.onnx", Conversion(to="fp16", keep_fp32=("Attention",)), out)
    assert [name for name, dtype in types_of(out).items() if dtype == "FLOAT"] == ["block27/attention"]


def test_pattern_that_matches_nothing_is_refused(out):
    with pytest.raises(Refused, match=r"matches norm/sqare.*Did you mean norm/square"):
        convert(OVERFLOW, Conversion(to="fp16", keep_fp32=("norm/sqare",)), out)
    assert not out.exists()


def in_fp32(path):
    return [name for name, dtype in types_of(path).items() if dtype == "FLOAT"]


def test_bf16_reaches_convolutions_but_not_what_tensorrt_lacks(write_model, out):
    text = """g (float[1, 1, 4, 4] x) => (float[1, 1, 4, 4] y) {
        a = Conv(x, w) b = HardSwish(a) y = ConvTranspose(b, w)
    }"""
    convert(write_model(text, w=np.ones((1, 1, 1, 1), np.float32)), Conversion(to="bf16"), out)
    assert types_of(out) == {"Conv_a": "BFLOAT16", "HardSwish_b": "FLOAT", "ConvTranspose_y": "FLOAT"}


def test_bf16_leaves_the_name_of_grid_samples_mode(out):
    convert(CASES / "runs" / "buried-gridsample-opset18.onnx", Conversion(to="bf16"), out)
    (sampler,) = (node for node in files.load(out).graph if node.op_type == "GridSample")
    assert (sampler.attributes.get_string("mode"), describe(out, "").opset) == ("bilinear", 18)
    assert "BFLOAT16" in types_of(out).values()


@pytest.mark.parametrize(("gain", "kept"), [(1e3, ["bn"]), (1e-7, ["conv", "bn"])])
def test_a_weight_that_fp16_cannot_hold_keeps_its_node_in_fp32(gain, kept, write_model, out):
    text = """g (float[1, 1, 2, 2] x) => (float[1, 1, 2, 2] y) {
        [conv] c = Conv(x, w)
        [bn] n = BatchNormalization(c, one, zero, zero, variance)
        y = Relu(n)
    }"""
    weights = {"one": np.float32([1]), "zero": np.float32([0]), "variance": np.float32([3e6])}
    report = convert(write_model(text, w=np.full((1, 1, 1, 1), gain, np.float32), **weights), FP16, out)
    assert in_fp32(out) == kept
    assert "bn stays in FP32, because FP16 cannot hold one of its weights" in report.log(FP16)


@pytest.mark.parametrize("pattern", ["*o*/squ*", "auto"])
def test_fp32_lasts_until_the_values_fit_again(pattern, write_sample, run_model, out):
    sample = write_sample(x=np.random.default_rng(0).normal(size=(8, 256)).astype(np.float32))
    convert(OVERFLOW, Conversion(to="fp16", keep_fp32=(pattern,)), out, [sample])
    assert in_fp32(out) == ["norm/square", "norm/mean", "norm/eps", "norm/sqrt"]
    np.testing.assert_allclose(run_model(out, sample)["y"], run_model(OVERFLOW, sample)["y"], atol=5e-3)


def test_casts_scales_and_subgraphs_survive(write_model, write_sample, run_model, out):
    text = """g (float[1, 1, 4, 4] x, bool c) => (float[1, 1, 8, 8] y, float[1, 1, 4, 4] a) {
        same = Cast<to=1>(x)
        a = Relu(same)
        scales = Mul(halves, two)
        big = Resize(a, , scales)
        y = If(c) <then_branch = t () => (float[1, 1, 8, 8] p) { p = Mul(big, two) },
                   else_branch = e () => (float[1, 1, 8, 8] q) { q = Neg(big) }>
    }"""
    path = write_model(text, halves=np.float32([0.5, 0.5, 1, 1]), two=np.array(2, np.float32))
    sample = write_sample(x=(1, 1, 4, 4), c=np.array(True))
    convert(path, FP16, out)
    np.testing.assert_allclose(run_model(out, sample)["y"], run_model(path, sample)["y"], rtol=2e-3)
    assert [name for name, dtype in types_of(out).items() if dtype == "FLOAT"] == ["Mul_scales", "If_y"]


def test_index_arithmetic_stays_exact(write_model, out):
    text = "g (int64[1] i) => (int64[1] y) { f = Cast<to=1>(i) d = Div(f, n) r = Floor(d) y = Cast<to=7>(r) }"
    convert(write_model(text, n=np.array(80, np.float32)), FP16, out)
    assert set(types_of(out).values()) == {"FLOAT"}


def test_masks_are_converted_and_other_huge_constants_are_not(write_model, write_sample, run_model, out):
    text = """g (float[4] x) => (float[4] y, float[4] z, float[4] padded) {
        masked = Add(x, mask)
        y = Softmax(masked)
        s = Shape(x)
        [fill] huge = ConstantOfShape<value = float[1] {-1e30}>(s)
        [sum] z = Add(huge, x)
        padded = Add(x, epsilon)
    }"""
    path = write_model(text, mask=np.float32([-3e38, 0, 0, -np.inf]), epsilon=np.float32([1e-12]))
    sample = write_sample(x=np.zeros(4, np.float32))
    convert(path, FP16, out, [sample])
    results = run_model(out, sample)
    assert in_fp32(out) == ["fill", "sum"]
    assert results["y"].tolist() == [0, 0.5, 0.5, 0]
    assert (results["z"][0], results["padded"][0]) == (np.float32(-1e30), 2**-24)


def test_plugin_nodes_get_the_types_they_had(write_model, out):
    convert(write_model("g (float[4] x) => (float[4] y) { y = acme.Plugin(a) a = Relu(x) }"), FP16, out)
    graph = files.load(out).graph
    assert [node.op_type for node in graph] == ["Cast", "Relu", "Cast", "Plugin"]
    assert str(graph[-1].inputs[0].dtype) == "FLOAT"


def test_external_weights_are_read_and_written(write_model, write_sample, run_model, out, tmp_path):
    weights = np.random.default_rng(0).random(4096, np.float32)
    path = write_model("g (float[4096] x) => (float[4096] y) { y = Mul(x, w) }", w=weights)
    external = tmp_path / "large" / "m.onnx"
    files.save(files.load(path), external, max_embedded_bytes=1000)
    assert describe(external, "").external_files == ("m.onnx.data",)
    # The store hands out its files as hard links.
    os.link(external.with_name("m.onnx.data"), tmp_path / "stored")
    convert(external, FP16, out)
    assert describe(out, "").external_files == ()
    np.testing.assert_allclose(run_model(out, write_sample(x=np.ones(4096, np.float32)))["y"], weights, atol=1e-3)


def test_loop_bodies_convert(write_model, write_sample, run_model, out):
    text = """g (float[4] x) => (float[4] y) {
        a = Relu(x)
        y = Loop(count, , x) <body = b (int64 i, bool go, float[4] total) => (bool on, float[4] more) {
            on = Identity(go)
            [step] more = Add(total, a)
        }>
    }"""
    convert(write_model(text, count=np.array(3)), FP16, out)
    assert types_of(out)["step"] == "FLOAT16"
    assert run_model(out, write_sample(x=np.float32([-1, 0, 1, 2])))["y"].tolist() == [-1, 0, 4, 8]
