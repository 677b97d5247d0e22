"""The JSON here is made up, in the two documented forms."""

import json

import pytest

from core.engines.layers import Layer, compare_layers, read_layers
from core.errors import Refused


def read(tmp_path, data):
    (tmp_path / "layers.json").write_text(json.dumps(data).replace("\\u001e", "\x1e"))
    return read_layers(tmp_path / "layers.json")


@pytest.mark.parametrize(
    ("tensor", "tactic", "precision"),
    [
        ({"Format/Datatype": "Channel major FP16 format where channel % 8 == 0"}, "sm80_xmma", "fp16"),
        ({"Format/Datatype": "Row major linear FP32"}, "sm80_xmma_f32f32_tf32f32", "tf32"),
        ({"Format": "Linear", "Datatype": "BFloat16"}, "gemm", "bf16"),
        ({"Format": "Linear", "Datatype": "Float"}, "gemm", "fp32"),
        ({"Format": "Linear", "Datatype": "UInt8"}, "cast", "uint8"),
    ],
)
def test_both_formats_are_read(tmp_path, tensor, tactic, precision):
    entry = {"Name": "n", "LayerType": "gemm", "Inputs": [tensor], "TacticName": tactic}
    entry["Metadata"] = "[ONNX Layer: /a[0]/Conv]\x1e[ONNX Layer: /a/Relu][ONNX Layer: /a/Relu]"
    assert read(tmp_path, {"Layers": [entry]}) == [
        Layer(name="n", type="gemm", precision=precision, tactic=tactic, nodes=("/a[0]/Conv", "/a/Relu"))
    ]


def test_names_alone_still_give_nodes(tmp_path):
    names = ["conv + PWN(sigmoid, mul)", "Reformatting CopyNode for Input Tensor 0 to conv + relu", "__myl_Add_myl0_1"]
    assert [layer.nodes for layer in read(tmp_path, {"Layers": names})] == [("conv", "sigmoid", "mul"), (), ()]


@pytest.mark.parametrize("data", [{"layers": []}, {"Layers": [3]}, "text"])
def test_other_json_is_refused(tmp_path, data):
    with pytest.raises(Refused, match="inspector"):
        read(tmp_path, data)


def layer(nodes, precision="fp32", tactic="t", name="n"):
    return Layer(name=name, nodes=tuple(nodes), precision=precision, tactic=tactic)


def test_layers_align_by_their_nodes():
    a = [layer("a"), layer("bc"), layer("d"), layer("e"), layer("f"), layer("g"), layer("", name="copy_myl0_3")]
    b = [layer("a"), layer("b"), layer("cd"), layer("e", "fp16"), layer("f", tactic="u"), layer("h")]
    rows = compare_layers(a, [*b, layer("", name="copy_myl1_9")])
    assert [("".join(row.nodes), row.change) for row in rows] == [
        ("a", "same"),
        ("bcd", "other fusion"),
        ("e", "other precision"),
        ("f", "other tactic"),
        ("g", "only in a"),
        ("", "same"),
        ("h", "only in b"),
    ]


def test_missing_details_are_no_difference():
    assert compare_layers([layer("a")], [layer("a", None, None)])[0].change == "same"
