"""Small ONNX models, each with one thing that a worker has to get right, and inputs for them."""

import numpy as np
import onnx
from onnx import TensorProto as T
from onnx import helper, numpy_helper

node, value = helper.make_node, helper.make_tensor_value_info


def constant(name, data, dtype=np.float32):
    return numpy_helper.from_array(np.asarray(data, dtype), name)


def save(path, nodes, inputs, outputs, weights=(), opset=17, **options):
    graph = helper.make_graph(nodes, path.stem, inputs, outputs, list(weights))
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10), path, **options)
    return path


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def dynamic_shapes(path):
    nodes = [node("MatMul", ["x", "w"], ["m"]), node("Tanh", ["m"], ["y"])]
    inputs, outputs = [value("x", T.FLOAT, ["n", "rows", 8])], [value("y", T.FLOAT, ["n", "rows", 4])]
    return save(path, nodes, inputs, outputs, [constant("w", normal(8, 4))]), {"x": normal(2, 5, 8)}


def shape_tensor(path):
    nodes = [node("Reshape", ["x", "to"], ["r"]), node("Relu", ["r"], ["y"])]
    inputs = [value("x", T.FLOAT, [24]), value("to", T.INT64, [2])]
    return save(path, nodes, inputs, [value("y", T.FLOAT, ["a", "b"])]), {"x": normal(24), "to": np.int64([4, 6])}


def data_dependent(path, least_score=0.3):
    """How many boxes survive is known only once the engine has run."""
    nodes = [node("NonMaxSuppression", ["boxes", "scores", "most", "overlap", "least"], ["y"])]
    inputs = [value("boxes", T.FLOAT, [1, 6, 4]), value("scores", T.FLOAT, [1, 1, 6])]
    weights = [constant("most", [6], np.int64), constant("overlap", [0.5]), constant("least", [least_score])]
    save(path, nodes, inputs, [value("y", T.INT64, ["kept", 3])], weights)
    boxes = np.float32([[[x, 0, x + 1, 1] for x in (0, 0.1, 2, 4, 4.1, 8)]])
    return path, {"boxes": boxes, "scores": np.float32([[[0.9, 0.8, 0.7, 0.6, 0.5, 0.1]]])}


def nothing_found(path):
    return data_dependent(path, least_score=0.99)


def external_weights(path):
    inputs, outputs = [value("x", T.FLOAT, [2, 64])], [value("y", T.FLOAT, [2, 64])]
    options = {"save_as_external_data": True, "location": "weights é.bin", "size_threshold": 0}
    save(path, [node("Add", ["x", "w"], ["y"])], inputs, outputs, [constant("w", normal(64))], **options)
    return path, {"x": normal(2, 64)}


def plain_types(path):
    types = {
        "half": T.FLOAT16,
        "int32": T.INT32,
        "int64": T.INT64,
        "uint8": T.UINT8,
        "bool": T.BOOL,
        "double": T.DOUBLE,
    }
    nodes, feeds = [], {}
    for name, kind in types.items():
        nodes += [
            node("Cast", [name], [f"{name}.f"], to=T.FLOAT),
            node("Abs", [f"{name}.f"], [f"{name}.a"]),
            node("Cast", [f"{name}.a"], [f"{name}.out"], to=kind),
        ]
        feeds[name] = np.arange(6).astype(helper.tensor_dtype_to_np_dtype(kind))
    inputs = [value(name, kind, [6]) for name, kind in types.items()]
    return save(path, nodes, inputs, [value(f"{name}.out", kind, [6]) for name, kind in types.items()]), feeds


def scalar(path):
    nodes = [node("Mul", ["x", "gain"], ["m"]), node("ReduceMax", ["m"], ["y"], keepdims=0)]
    save(path, nodes, [value("x", T.FLOAT, [8]), value("gain", T.FLOAT, [])], [value("y", T.FLOAT, [])])
    return path, {"x": normal(8), "gain": np.array(2, np.float32)}


def bfloat16(path):
    nodes = [
        node("Cast", ["x"], ["f"], to=T.FLOAT),
        node("Neg", ["f"], ["n"]),
        node("Cast", ["n"], ["y"], to=T.BFLOAT16),
    ]
    save(path, nodes, [value("x", T.BFLOAT16, [4])], [value("y", T.BFLOAT16, [4])])
    return path, {"x": np.float32([1.5, -2, 0.25, 384])}


def _requantized(path, kind, values):
    nodes = [
        node("DequantizeLinear", ["x", "scale", "zero"], ["f"]),
        node("Neg", ["f"], ["n"]),
        node("QuantizeLinear", ["n", "scale", "zero"], ["y"]),
    ]
    weights = [constant("scale", 0.5), helper.make_tensor("zero", kind, [], [0])]
    return save(path, nodes, [value("x", kind, [16])], [value("y", kind, [16])], weights, 21), {"x": np.tile(values, 4)}


def fp8(path):
    return _requantized(path, T.FLOAT8E4M3FN, np.float32([1.5, -2, 0.25, 448]))


def int8(path):
    return _requantized(path, T.INT8, np.int8([1, -2, 100, 0]))


def convolution(path):
    """Wide enough for tensor cores, so that TF32 and FP16 show in the error."""
    nodes = [node("Conv", ["x", "w"], ["y"], name="conv", pads=[1] * 4)]
    shape = [1, 64, 32, 32]
    save(
        path,
        nodes,
        [value("x", T.FLOAT, shape)],
        [value("y", T.FLOAT, shape)],
        [constant("w", normal(64, 64, 3, 3) / 24)],
    )
    return path, {"x": normal(*shape)}


EDGE_CASES = [
    dynamic_shapes,
    shape_tensor,
    data_dependent,
    nothing_found,
    external_weights,
    plain_types,
    scalar,
    bfloat16,
    fp8,
    int8,
]


def with_files(make, folder):
    """Write a model and its inputs, and return the model and the inputs as a request takes them."""
    model, feeds = make(folder / f"{make.__name__}.onnx")
    for name, array in feeds.items():
        np.save(folder / f"{name}.npy", array)
    return model, [(name, folder / f"{name}.npy") for name in feeds]
