import numpy as np
import onnx
import pytest

from core.errors import Refused
from core.models import operations
from core.models.graph.anonymity import anonymise
from core.models.graph.describe import describe
from core.models.graph.slicing import cut, expose, outline
from tests.paths import CASES

BRANCHING = """secret (float[batch, 6] x, bool c) => (float[batch, 2, 3] y) {
    y = If(c) <then_branch = t () => (float[batch, 2, 3] p) { p = Relu(folded) },
               else_branch = e () => (float[batch, 2, 3] q) { q = Neg(folded) }>
    [weights] doubled = Add(w, w)
    [scale] scaled = Mul(x, doubled)
    [measure] size = Shape<end=1>(scaled)
    [join] shape = Concat<axis=0>(size, tail)
    [fold] folded = Reshape(scaled, shape)
}"""


@pytest.fixture
def branching(write_model):
    return write_model(BRANCHING, w=np.arange(6, dtype=np.float32), tail=np.int64([2, 3]))


@pytest.fixture
def sample(write_sample):
    return write_sample(x=(5, 6), c=np.array(True))


def indices_of(path, *names):
    return [node.index for node in outline(path) if node.name in names]


def test_outline_is_sorted_and_sees_into_subgraphs(branching):
    nodes = operations.outline(branching)
    assert [(node.name, node.depth) for node in nodes] == [
        ("weights", 0),
        ("scale", 1),
        ("measure", 2),
        ("join", 3),
        ("fold", 4),
        ("If_y", 5),
    ]
    assert [node.name for node in nodes if node.constant] == ["weights"]
    assert nodes[-1].inputs == ("c", "folded")


def test_exposed_tensors_are_typed_outputs(branching, tmp_path):
    operations.expose(branching, ["size", "y", "scaled"], tmp_path / "out")
    outputs = [(output.name, output.dtype, output.shape) for output in describe(tmp_path / "out", "").outputs]
    assert outputs[1:] == [("size", "int64", (1,)), ("scaled", "float32", ("batch", 6))]
    with pytest.raises(Refused, match="named absent"):
        expose(branching, ["absent"], tmp_path / "out")


def test_one_node_is_cut_out_of_the_buried_case(write_sample, run_model, tmp_path):
    path = CASES / "builds" / "buried-attention.onnx"
    sample = write_sample(x=np.random.default_rng(0).normal(size=(1, 4, 64, 64)).astype(np.float16))
    part = operations.cut(path, indices_of(path, "block27/attention"), sample, tmp_path / "part")
    assert [(node.name, node.inputs) for node in outline(part.model)] == [("block27/attention", ("r27",))]
    expose(path, ["attended"], tmp_path / "whole")
    expected = run_model(tmp_path / "whole", sample)["attended"]
    np.testing.assert_allclose(run_model(part.model, part.inputs)["attended"], expected, atol=0.03)


def test_every_subset_computes_what_the_whole_does(branching, sample, run_model, tmp_path):
    expose(branching, ["doubled", "scaled", "size", "shape", "folded"], tmp_path / "whole")
    expected = run_model(tmp_path / "whole", sample)
    for subset in range(1, 2**6):
        part = cut(branching, [i for i in range(6) if subset >> i & 1], sample, tmp_path / str(subset), False)
        assert part.real_values
        for name, array in run_model(part.model, part.inputs).items():
            np.testing.assert_array_equal(array, expected[name])


@pytest.mark.parametrize(("keep_dynamic", "batch"), [(False, 5), (True, "batch")])
def test_shapes_become_constants(branching, sample, tmp_path, keep_dynamic, batch):
    part = cut(branching, indices_of(branching, "fold"), sample, tmp_path / "part", keep_dynamic)
    assert [(i.name, i.shape) for i in describe(part.model, "").inputs] == [("scaled", (batch, 6))]
    assert list(part.inputs) == ["scaled"]


def test_seeded_values_stand_in_behind_a_plugin(write_model, write_sample, run_model, tmp_path):
    text = """g (float[n, 4] x) => (float[n, 4] y) <float[n, 4] a> {
        a = acme.Plugin(x) b = Abs(a) s = Shape(b) y = Reshape(b, s)
    }"""
    part = cut(write_model(text), [3], write_sample(x=(3, 4)), tmp_path / "part", False)
    result = run_model(part.model, part.inputs)["y"]
    assert not part.real_values
    assert result.shape == (3, 4)
    assert result.min() > 0


def test_seeded_values_stand_in_where_running_fails(write_model, write_sample, tmp_path):
    path = write_model("g (float[n] x, int64[3] i) => (float[3] y) { a = Gather(x, i) y = Relu(a) }")
    part = cut(path, [1], write_sample(x=(2,), i=np.int64([7, 8, 9])), tmp_path / "part", False)
    assert not part.real_values
    assert np.load(part.inputs["a"]).shape == (3,)


def test_fp8_edges_are_stored_as_float32(write_sample, tmp_path):
    path, shape = CASES / "builds" / "attention-then-fp8.onnx", (1, 2, 256, 64)
    sample = write_sample(q=shape, k=shape, v=shape)
    part = cut(path, indices_of(path, "DequantizeLinear_restored"), sample, tmp_path / "part", False)
    assert part.real_values
    assert describe(part.model, "").inputs[0].dtype == "float8_e4m3fn"
    assert np.load(part.inputs["quantized"]).dtype == np.float32


def test_thousands_of_nodes(write_model, write_sample, run_model, tmp_path):
    body = " ".join(f"a{i} = Neg(t{i}) t{i + 1} = Max(a{i}, t{i})" for i in range(1000))
    path = write_model(f"g (float[n] t0) => (float[n] t1000) {{ {body} }}")
    part = cut(path, range(1501, 1600), write_sample(t0=np.float32([-3, 2])), tmp_path / "part", False)
    assert list(part.inputs) == ["a750", "t750"]
    assert run_model(part.model, part.inputs)["t800"].tolist() == [3, 2]


def test_indices_outside_the_outline_are_refused(branching, sample, tmp_path):
    with pytest.raises(Refused, match="from 0 to 5"):
        cut(branching, [6], sample, tmp_path, False)


def test_anonymous_model_runs_and_holds_nothing_of_the_original(branching, sample, run_model, tmp_path):
    model = onnx.load(branching)
    model.producer_name = model.doc_string = model.graph.node[1].doc_string = "secret"
    model.graph.initializer[1].doc_string = "secret"
    onnx.helper.set_model_props(model, {"names": "secret"})
    onnx.save(model, branching)
    renaming = operations.anonymise(branching, tmp_path / "out", seed=1)
    data = (tmp_path / "out").read_bytes()
    private = [b"secret", b"batch", b"fold", b"scale", b"acme", np.arange(6, dtype=np.float32).tobytes()]
    assert [word for word in private if word in data] == []
    results = run_model(tmp_path / "out", {renaming.tensors[name]: file for name, file in sample.items()})
    assert results[renaming.tensors["y"]].shape == (5, 2, 3)
    assert renaming.nodes["fold"] == "Reshape_4"


def test_random_weights_keep_their_scale_and_follow_the_seed(write_model, tmp_path):
    variance = np.random.default_rng(0).uniform(1, 3, 5000).astype(np.float32)
    text = "g (float[1, 1, 1, 5000] x) => (y) { a = Div(x, variance) b = Add(a, eps) y = Resize(b, , scales) }"
    path = write_model(text, variance=variance, eps=np.float32([1e-5]), scales=np.float32([1, 1, 2, 3]))
    for name, seed in ("first", 1), ("again", 1), ("other", 2):
        anonymise(path, tmp_path / name, seed)
    drawn, eps, scales = map(onnx.numpy_helper.to_array, onnx.load(tmp_path / "first").graph.initializer)
    assert (eps, scales.tolist()) == (np.float32(1e-5), [1, 1, 2, 3])
    assert drawn.min() >= 1
    assert drawn.mean() == pytest.approx(2, abs=0.1)
    assert abs(np.corrcoef(drawn, variance)[0, 1]) < 0.1
    assert (tmp_path / "first").read_bytes() == (tmp_path / "again").read_bytes() != (tmp_path / "other").read_bytes()
