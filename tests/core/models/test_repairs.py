"""Models that TensorRT takes and ONNX Runtime refuses."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

from core.errors import Refused
from core.models.graph import files
from core.models.graph.evaluation import Evaluator
from core.models.graph.repairs.node_by_node import NodeByNode
from core.models.graph.repairs.repairing import repair_file

X = np.array([[1.5, -2.25, 300.7], [0.004, 7.1, -1e3]], np.float32)
HEAD = "g (float[2,3] x) => (float[2,3] y)"
FP8, BF16 = ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16


def repaired(path, **feeds):
    """Check that ONNX Runtime refuses the model, and return what was repaired and the copy's outputs."""
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        onnxruntime.InferenceSession(path)
    done = repair_file(path, out := path.with_suffix(".repaired.onnx"))
    return "; ".join(done), onnxruntime.InferenceSession(out).run(None, feeds)


@pytest.mark.parametrize(
    ("text", "opset", "said", "expected"),
    [
        ("{ [n] a = Neg(x) \n [n] y = Abs(a) }", 17, "shared a name", abs(X)),
        ("<float[2,3] a> { a = Cast<to=10>(x) y = Cast<to=1>(a) }", 17, "type or shape of a ", X.astype(np.float16)),
        ("{ y = Cast<to=10>(x) }", 17, "type or shape of y ", X.astype(np.float16)),
        ("{ h = Cast<to=10>(x) a = Sub(h, x) y = Add(h, a) }", 17, "operands of Sub", 2.0 * X.astype("f2") - X),
        ("<int32[2] s = {2, 3}> { y = Reshape(x, s) }", 17, "operands of Reshape", X),
        ("{ a = Unsqueeze<axes=[0]>(x) b = Trilu(a) y = Squeeze<axes=[0]>(b) }", 11, "14, which Trilu", np.triu(X)),
        ("{ y = Abs<note=1>(x) }", 17, "no attribute note", abs(X)),
        ("{ y = acme.Abs(x) }", 17, "ONNX's own Abs", abs(X)),
        ("{ y = Abs(x) }", 99, "instead of 99", abs(X)),
        ("{ h = Cast<to=16>(x) a = Mul(h, h) y = Cast<to=1>(a) }", 17, "BF16", X.astype(BF16).astype("f4") ** 2),
    ],
)
def test_each_repair_keeps_the_values_and_is_named(write_model, text, opset, said, expected):
    done, (y,) = repaired(write_model(f"{HEAD} {text}", opset), x=X)
    assert said in done
    assert y.dtype == np.float32
    np.testing.assert_allclose(y, expected.astype(np.float32), rtol=1e-6)


def test_a_new_ir_version_is_lowered(write_model):
    model = onnx.load(path := write_model(HEAD + "{ y = Abs(x) }"))
    model.ir_version = 99
    onnx.save(model, path)
    assert "instead of 99" in repaired(path, x=X)[0]


@pytest.mark.parametrize(("kind", "opset"), [("FP8", 11), ("FP8", 19), ("INT4", 17)])
@pytest.mark.parametrize("shape", [(), (4,), (4, 32)])
def test_tensorrts_quantizers_round_as_the_type_does(write_model, kind, opset, shape):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((4, 512)) * 2.0 ** rng.integers(-12, 11, (4, 512))).astype(np.float32)
    x[0, :8] = [0, 0.5, 1.5, 2, 16, 17, 19, 1e9]
    scale = np.asarray(2.0 ** rng.integers(-1, 2, shape), np.float32)
    axis = "<axis=0>" if opset > 11 else ""
    nodes = f"q = acme.TRT_{kind}QuantizeLinear{axis}(x, s) y = acme.TRT_{kind}DequantizeLinear{axis}(q, s)"
    _, (y,) = repaired(write_model(f"g (float[4,512] x) => (float[4,512] y) {{ {nodes} }}", opset, s=scale), x=x)
    each = np.repeat(scale, 16, axis=1) if len(shape) == 2 else scale.reshape(-1, 1)
    rounded = (x / each).clip(-448, 448).astype(FP8).astype("f4") if kind == "FP8" else np.rint(x / each).clip(-8, 7)
    np.testing.assert_array_equal(y, rounded * each)


BOXES = np.array([[[0, 0, 10, 10], [0, 1, 10, 11], [20, 20, 30, 30]]] * 2, np.float32)
SCORES = np.array([[[0.9, 0.1], [0.8, 0.7], [0.2, 0.5]], np.zeros((3, 2))], np.float32)
EFFICIENT = "EfficientNMS_TRT<iou_threshold=0.5, score_threshold=0.5, max_output_boxes=4"
BATCHED = "BatchedNMSDynamic_TRT<iouThreshold=0.5, scoreThreshold=0.4, keepTopK=4, isNormalized=0, clipBoxes=0"


def suppressed(write_model, plugin, boxes, anchors=None):
    kind, extra = "int32" if "Efficient" in plugin else "float", {} if anchors is None else {"anchors": anchors}
    head = f"g (float[] b, float[n,3,2] s) => (int32[n,1] k, float[n,4,4] boxes, float[n,4] scores, {kind}[n,4] c)"
    text = f"{head} {{ k, boxes, scores, c = {plugin}>({', '.join(['b', 's', *extra])}) }}"
    return repaired(write_model(text, 12, **extra), b=boxes, s=SCORES)[1]


@pytest.mark.parametrize(
    ("plugin", "kept"),
    [
        (EFFICIENT, [(0, 0), (1, 1), (2, 1)]),
        (EFFICIENT + ", class_agnostic=1", [(0, 0), (2, 1)]),
        (EFFICIENT + ", background_class=0", [(1, 1), (2, 1)]),
        (BATCHED, [(0, 0), (1, 1), (2, 1)]),
        (BATCHED + ", topK=1", [(0, 0), (1, 1)]),
    ],
)
@pytest.mark.parametrize("shared", [True, False])
def test_nms_plugins_keep_the_best_box_of_each_class(write_model, plugin, kept, shared):
    by_class = np.stack([BOXES, BOXES + (0 if shared else 0.25)], axis=2)
    count, boxes, scores, classes = suppressed(write_model, plugin, BOXES[:, :, None] if shared else by_class)
    padding, no_class = 4 - len(kept), 0 if "Efficient" in plugin else -1
    assert count.tolist() == [[len(kept)], [0]]
    assert boxes[0].tolist() == [by_class[0][place].tolist() for place in kept] + [[0] * 4] * padding
    assert scores.tolist() == [[SCORES[0][place] for place in kept] + [0] * padding, [0] * 4]
    assert classes[0].tolist() == [label for _, label in kept] + [no_class] * padding


def test_efficient_nms_decodes_centred_boxes_from_anchors(write_model):
    anchors = np.array([[[5, 5, 10, 10], [5, 6, 10, 10], [25, 25, 10, 10]]], np.float32)
    offsets = np.broadcast_to(np.array([0.1, 0, 0, np.log(2)], np.float32), (2, 3, 4)).copy()
    boxes = suppressed(write_model, EFFICIENT + ", box_coding=1", offsets, anchors)[1]
    np.testing.assert_allclose(boxes[0, 0], [1, -5, 11, 15], rtol=1e-6)


def test_only_the_nodes_that_onnx_runtime_lacks_go_to_the_reference_evaluator(write_model):
    text = HEAD + "{ a = Abs(x) d = Cast<to=11>(a) e = Atan(d) y = Cast<to=1>(e) }"
    runner = NodeByNode(files.load(write_model(text)))
    np.testing.assert_allclose(runner.run({"x": X})[0], np.arctan(abs(X)), rtol=1e-6)
    assert runner.evaluated == {"Atan"}
    with pytest.raises(Refused, match="Own is not an operator of ONNX"):
        NodeByNode(files.load(write_model(HEAD + "{ y = acme.Own(x) }")))


def test_investigations_evaluate_the_repaired_graph(write_model):
    nodes = "q = acme.TRT_FP8QuantizeLinear(x, s) d = acme.TRT_FP8DequantizeLinear(q, s) y = Abs(d)"
    model = files.load(write_model(f"{HEAD} {{ {nodes} }}", s=np.array(1, np.float32)))
    np.testing.assert_array_equal(Evaluator(model, ["d"])({"x": X})["d"], X.clip(-448, 448).astype(FP8).astype("f4"))
