"""Loaded as sitecustomize, this gives ONNX Runtime faults with known causes, so that searches can run without a GPU.

- GridSample at opset 20 takes the nearest pixel.
- Neg straight after Abs does nothing, unless the tensor between them is an output: a bad fusion.
- Softsign gives NaN for negative values.
"""

import onnx
import onnxruntime

healthy_session = onnxruntime.InferenceSession


def faulty_session(path, *arguments):
    model = onnx.load(path)
    nodes, outputs = model.graph.node, {output.name for output in model.graph.output}
    fusable = {node.output[0] for node in nodes if node.op_type == "Abs"} - outputs
    for node in nodes:
        if node.op_type == "GridSample" and model.opset_import[0].version >= 20:
            kept = [attribute for attribute in node.attribute if attribute.name != "mode"]
            del node.attribute[:]
            node.attribute.extend([*kept, onnx.helper.make_attribute("mode", "nearest")])
        elif node.op_type == "Neg" and node.input[0] in fusable:
            node.op_type = "Identity"
        elif node.op_type == "Softsign":
            node.op_type = "Sqrt"
    return healthy_session(model.SerializeToString(), *arguments)


onnxruntime.InferenceSession = faulty_session
