import numpy as np
import onnx
import pytest

from core.errors import Refused
from core.models import operations
from core.models.graph import files
from core.models.graph.describe import describe
from core.models.rewrites import catalog
from core.models.rewrites.rewriting import applicable_rewrites, compare, rewrite
from tests.paths import CASES

GRID_SAMPLE = {name: CASES / "runs" / f"{name}.npy" for name in ("x", "grid")}
NAMES = ["attention-spelled-out", "gridsample-opset18", "gridsample-as-gathers", "layernorm-fused"]
RNG = np.random.default_rng(0)


@pytest.fixture
def rewritten(tmp_path):
    """Apply a rewrite, insist that the result is valid and equivalent, and describe it."""

    def apply(path, name, sample):
        check = rewrite(path, name, tmp_path / "out.onnx", [sample])
        assert check.equivalent, check.reason
        onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
        return describe(tmp_path / "out.onnx", "")

    return apply


def test_the_attention_case_is_spelled_out(write_sample, tmp_path):
    path, out = CASES / "builds" / "attention-head512.onnx", tmp_path / "out.onnx"
    assert operations.applicable_rewrites(path, NAMES) == ["attention-spelled-out"]
    assert operations.rewrite(path, "attention-spelled-out", out, [write_sample(x=(1, 8, 128, 512))]).equivalent
    assert "Attention" not in describe(out, "").operators


@pytest.mark.parametrize("is_static", [True, False])
@pytest.mark.parametrize("layout", ["4-D", "grouped", "3-D"])
@pytest.mark.parametrize(
    ("attributes", "mask"),
    [
        ("scale=0.3", None),
        ("is_causal=1", None),
        ("softcap=1.5", "float"),
        ("is_causal=1", "float"),
        ("is_causal=1, softmax_precision=1", "bool"),
    ],
)
def test_attention_forms(write_model, write_sample, rewritten, is_static, layout, attributes, mask):
    shapes = {
        "4-D": {"q": (2, 4, 3, 8), "k": (2, 4, 5, 8), "v": (2, 4, 5, 6)},
        "grouped": {"q": (2, 4, 3, 8), "k": (2, 2, 5, 8), "v": (2, 2, 5, 8)},
        "3-D": {"q": (2, 3, 32), "k": (2, 5, 16), "v": (2, 5, 16)},
    }[layout]
    attributes += ", q_num_heads=4, kv_num_heads=2" if layout == "3-D" else ""
    free = ", ".join("?" * len(shapes["q"]))
    inputs = ", ".join(f"float{list(shape) if is_static else f'[{free}]'} {name}" for name, shape in shapes.items())
    masks = {"float": RNG.standard_normal((3, 5), np.float32), "bool": np.arange(15).reshape(3, 5) > 5}
    text = f"g ({inputs}) => (float[{free}] y) {{ y = Attention<{attributes}>(q, k, v{', m' if mask else ''}) }}"
    path = write_model(text, 23, **({"m": masks[mask]} if mask else {}))
    assert "Attention" not in rewritten(path, "attention-spelled-out", write_sample(**shapes)).operators


def test_attention_with_a_cache_is_declined(write_model, tmp_path):
    path = write_model("g (float[1, 1, 2, 4] x) => (y, k, v) { y, k, v = Attention(x, x, x, , x, x) }", 23)
    assert applicable_rewrites(path, NAMES) == []
    assert not rewrite(path, "attention-spelled-out", tmp_path / "out", []).equivalent


def test_gridsample_goes_to_opset_18(rewritten):
    path = CASES / "runs" / "buried-gridsample-opset20.onnx"
    assert applicable_rewrites(path, NAMES) == ["gridsample-opset18", "gridsample-as-gathers"]
    assert rewritten(path, "gridsample-opset18", GRID_SAMPLE).opset == 18


@pytest.mark.parametrize(
    ("tail", "is_possible"),
    [
        ("Gelu(s)", True),
        ('Gelu<approximate="tanh">(s)', True),
        ("Cast<to=1, saturate=1>(s)", True),
        ("Swish(s)", False),
    ],
)
def test_other_nodes_must_exist_at_opset_18(write_model, rewritten, tail, is_possible):
    edges = "(float[1, 4, 16, 16] x, float[1, 8, 8, 2] grid) => (float[1, 4, 8, 8] y)"
    path = write_model(f"g {edges} {{ s = GridSample(x, grid) y = {tail} }}", 20 if is_possible else 24)
    assert ("gridsample-opset18" in applicable_rewrites(path, NAMES)) == is_possible
    assert not is_possible or rewritten(path, "gridsample-opset18", GRID_SAMPLE).opset == 18


@pytest.mark.parametrize("corners", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_gridsample_as_gathers(write_model, write_sample, rewritten, mode, padding, corners):
    text = f"""g (float[n, 3, h, w] x, float[n, 6, 4, 2] grid) => (float[n, 3, 6, 4] y) {{
        y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={corners}>(x, grid)
    }}"""
    sample = write_sample(x=(2, 3, 5, 7), grid=(2, 6, 4, 2))
    assert "GridSample" not in rewritten(write_model(text, 16), "gridsample-as-gathers", sample).operators


def layer_norm(axis=-1, square="Pow(c, two)", tail="s = Mul(n, gain) y = Add(bias, s)"):
    return f"""g (float[b, 8, 8] x) => (float[b, 8, 8] y) {{
        m = ReduceMean<axes=[{axis}]>(x)
        c = Sub(x, m)
        q = {square}
        v = ReduceMean<axes=[{axis}]>(q)
        two = Constant<value=float {{2}}>()
        eps = Constant<value=float {{0.01}}>()
        p = Add(v, eps)
        d = Sqrt(p)
        n = Div(c, d)
        {tail}
    }}"""


@pytest.mark.parametrize(
    ("text", "opset", "left"),
    [(layer_norm(), 11, set()), (layer_norm(2, "Mul(c, c)", "y = Relu(n)"), 17, {"Relu"})],
    ids=["with weights", "bare"],
)
def test_layernorm_is_fused(write_model, write_sample, rewritten, text, opset, left):
    path = write_model(text, opset, gain=RNG.random(8, np.float32), bias=RNG.random(8, np.float32))
    operators = rewritten(path, "layernorm-fused", write_sample(x=(2, 8, 8))).operators
    assert set(operators) - {"Constant"} == {"LayerNormalization", *left}


def test_other_norms_are_not_fused(write_model):
    assert applicable_rewrites(write_model(layer_norm(axis=1, tail="y = Relu(n)")), NAMES) == []
    assert applicable_rewrites(CASES / "runs" / "fp16-overflow.onnx", NAMES) == []


def test_extra_output(rewritten):
    info = rewritten(CASES / "runs" / "buried-gridsample-opset20.onnx", "extra-output:sampled", GRID_SAMPLE)
    assert [(output.name, output.shape) for output in info.outputs] == [("y", (1, 4, 8, 8)), ("sampled", (1, 4, 8, 8))]


@pytest.mark.parametrize("name", ["faster", "extra-output", "layernorm-fused:x"])
def test_unknown_rewrite_is_refused(name):
    with pytest.raises(Refused, match="Choose from attention-spelled-out"):
        catalog.find_rewrite(name)


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ("y = Relu(x)", "y = Abs(x)", "y changes by"),
        ("y = Abs(x)", "y = Sqrt(x)", "y changes by"),
        ("z = Sub(x, x) y = Div(z, z)", "z = Sub(x, x) y = Div(z, z)", "No output holds a finite value"),
        ("y = acme.Plugin(x)", "y = acme.Plugin(x)", "cannot be checked"),
    ],
)
def test_only_proof_counts(write_model, write_sample, before, after, reason):
    models = [files.load(write_model(f"g (float[16] x) => (float[16] y) {{ {body} }}")) for body in (before, after)]
    check = compare(*models, [write_sample(x=(16,))])
    assert not check.equivalent
    assert reason in check.reason


@pytest.mark.parametrize(("nudge", "is_equivalent"), [(1e-6, True), (0.5, False)])
def test_reordered_ties_are_no_difference(write_model, write_sample, nudge, is_equivalent):
    text = "g (float[2] x) => (float[2] y) { s = Add(x, w) top, i = TopK(s, k) y = Gather(rows, i) }"
    weights = {"k": np.int64([2]), "rows": np.float32([10, 20])}
    models = [files.load(write_model(text, w=np.float32(w), **weights)) for w in ([nudge, 0], [0, nudge * 2])]
    assert compare(*models, [write_sample(x=np.ones(2, np.float32))]).equivalent == is_equivalent
