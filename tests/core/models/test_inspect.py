import io
import pickle
import zipfile

import numpy as np
import onnx
import pytest

from core.errors import Refused
from core.models.graph.describe import describe
from core.models.info import TensorInfo
from core.models.inspect import inspect_model
from tests.paths import CASES


def zipped(member):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(member, "x")
    return data.getvalue()


@pytest.fixture
def external(write_model, tmp_path):
    """A model in a folder of its own, with its weights in w.bin."""
    model = onnx.load(write_model("g (float[64] x) => (float[64] y) { y = Add(x, w) }", w=np.ones(64, np.float32)))
    path = tmp_path / "folder" / "m.onnx"
    path.parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


def test_describes_a_detector():
    info = inspect_model(CASES / "detections" / "fused.onnx")
    assert info.inputs == (TensorInfo(name="images", dtype="float32", shape=("batch", 3, 640, 640)),)
    assert info.outputs == (TensorInfo(name="output", dtype="float32", shape=("batch", 300, 6)),)
    assert (info.opset, info.node_count, info.precision) == (17, 4, "fp32")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "is a Git LFS pointer"),
        (b"\n\n<!DOCTYPE html><html>", "is an HTML page"),
        (b"vtrt\0\0\0\0", "is a TensorRT engine"),
        (b"ftrt\0\0\0\0", "is a TensorRT engine"),
        (b'\x02\x01\0\0{"description": ', "is a TensorRT engine"),
        (zipped("archive/data.pkl"), "is a PyTorch checkpoint"),
        (pickle.dumps({}, 2), "is a PyTorch checkpoint"),
        (b'\x08\x01\0\0\0\0\0\0{"weight":', "is a safetensors file"),
        (zipped("model.onnx"), "is an archive"),
        ((CASES / "detections" / "frame.png").read_bytes(), "is a picture"),
        (b"hello world", "is not a readable ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named_for_what_they_are(tmp_path, content, message):
    (tmp_path / "upload").write_bytes(content)
    with pytest.raises(Refused, match=f"^best.onnx {message}"):
        inspect_model(tmp_path / "upload", "best.onnx")


def test_missing_file_and_folder_are_refused(tmp_path):
    with pytest.raises(Refused, match="does not exist"):
        inspect_model(tmp_path / "absent.onnx")
    with pytest.raises(Refused, match="is a folder"):
        inspect_model(tmp_path)


def test_a_file_cut_anywhere_is_refused(tmp_path):
    whole = (CASES / "runs" / "fp16-overflow.onnx").read_bytes()
    for length in range(1, len(whole)):
        (tmp_path / "m").write_bytes(whole[:length])
        with pytest.raises(Refused, match="cut short"):
            describe(tmp_path / "m", "m")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g (float[1] x) => () { y = Relu(x) }", "declares no outputs"),
        ("g (string[1] x) => (string[1] y) { y = Identity(x) }", "input x is of string type"),
        ("g (float[1] x) => (seq(float[1]) y) { y = SequenceConstruct(x) }", "output y is of sequence type"),
        ("g (map(int64, float) x) => (float[1] y) { y = acme.F(x) }", "input x is of map type"),
    ],
)
def test_unusable_edges_are_refused(write_model, text, message):
    with pytest.raises(Refused, match=message):
        describe(write_model(text), "m")


def test_external_weights_are_listed(external):
    assert describe(external, "m").external_files == ("w.bin",)


def test_short_and_missing_weights_are_refused(external):
    external.with_name("w.bin").write_bytes(b"0" * 100)
    with pytest.raises(Refused, match=r"needs 256 bytes of weights from w.bin, which has only 100"):
        describe(external, "m")
    external.with_name("w.bin").unlink()
    with pytest.raises(Refused, match=r"w.bin, which is missing"):
        describe(external, "m")


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_weights_outside_the_folder_are_refused(external, tmp_path, way):
    outside = external.with_name("w.bin").rename(tmp_path / "w.bin")
    external.with_name("w.bin").symlink_to(outside)
    model = onnx.load(external, load_external_data=False)
    location = {"parent": "../w.bin", "absolute": str(outside), "link": "w.bin"}[way]
    model.graph.initializer[0].external_data[0].value = location
    external.write_bytes(model.SerializeToString())
    with pytest.raises(Refused, match="leads outside the model's folder"):
        describe(external, "m")


def test_plugins_unsorted_nodes_and_weights_listed_as_inputs_are_fine(write_model):
    text = "g (float[-1, ?] x, float[1] w) => (y) { y = Relu(a) a = acme.Plugin(x, w) }"
    info = describe(write_model(text, w=np.ones(1, np.float32)), "m")
    assert [(i.name, i.shape) for i in info.inputs] == [("x", (None, None))]
    assert info.operators == {"Relu": 1, "acme::Plugin": 1}


def test_functions_and_subgraphs_are_counted_and_followed(write_model):
    text = """g (float[4] x, bool c, int64[2] size, int64[2] ids) => (float[?, ?] y, float[2] z) {
        a = acme.Fold(x, size)
        b = acme.Fold(a, size)
        y = If(c) <then_branch = t () => (p) { p = Relu(b) }, else_branch = e () => (q) { q = Neg(b) }>
        z = Gather(x, ids)
    }
    <domain: "acme", opset_import: ["": 17]>
    Fold (v, s) => (r) { t = Abs(s) r = Reshape(v, t) }"""
    info = describe(write_model(text), "m")
    assert info.operators == {"Abs": 2, "Reshape": 2, "If": 1, "Relu": 1, "Neg": 1, "Gather": 1}
    assert [i.name for i in info.inputs if i.is_shape_tensor] == ["size"]


@pytest.mark.parametrize(
    ("body", "precision"),
    [
        ("w = Cast<to=1>(half) y = Mul(x, w)", "fp32"),
        ("h = Cast<to=10>(x) m = Mul(h, half) y = Cast<to=1>(m)", "fp16"),
        ("h = Cast<to=16>(x) y = Cast<to=1>(h)", "bf16"),
        ("s = Constant<value_float=0.1>() q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)", "quantized"),
    ],
)
def test_precision_is_what_the_graph_computes_in(write_model, body, precision):
    path = write_model(f"g (float[1] x) => (float[1] y) {{ {body} }}", half=np.ones(1, np.float16))
    assert describe(path, "m").precision == precision


def test_paths_in_doc_strings_are_found(write_model):
    path = write_model("g (float[1] x) => (float[1] y) { y = Relu(x) }")
    model = onnx.load(path)
    model.graph.node[0].doc_string = 'File "/home/user/net.py", line 3; see https://example.com/data/x'
    onnx.save(model, path)
    assert describe(path, "m").paths_in_docs == ("/home/user/net.py",)


def test_a_damaged_byte_gives_a_description_or_a_refusal(tmp_path):
    whole, outcomes = (CASES / "runs" / "fp16-overflow.onnx").read_bytes(), set()
    for position in range(len(whole)):
        for byte in (b"\x7f", b"\xfe"):
            (tmp_path / "m").write_bytes(whole[:position] + byte + whole[position + 1 :])
            try:
                outcomes.add(type(describe(tmp_path / "m", "m").model_dump_json()))
            except Refused:
                outcomes.add(Refused)
    assert outcomes == {str, Refused}
