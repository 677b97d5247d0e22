"""Strip a model of what is private, and keep what makes TensorRT treat it the same."""

from pathlib import Path

import numpy as np
import onnx_ir as ir

from core.models.graph import files
from core.models.graph.editing import name_of, shape_tensors_in, values_in
from core.models.surgery import Renaming

_MIN_MASK_ELEMENTS = 8


def anonymise(path: Path, out: Path, seed: int = 0) -> Renaming:
    """Write the model with random weights of a similar scale, neutral names, and no doc strings or metadata.

    The structure stays: operators and their attributes, shapes, indices, masks and single numbers.
    """
    model = files.load(path)
    _replace_weights(model, seed)
    renaming = _rename(model)
    parts: list[ir.Model | ir.Graph | ir.Node | ir.Value] = [model, *model.graphs(), *model.graph.all_nodes()]
    for part in [*parts, *values_in(model)]:
        part.doc_string = None
        part.metadata_props.clear()
        part.meta.clear()
    model.producer_name = model.producer_version = model.domain = model.model_version = None
    used_domains = {"", *(node.domain for node in model.graph.all_nodes())}
    for domain in set(model.opset_imports) - used_domains:
        del model.opset_imports[domain]
    files.save(model, out)
    return renaming


def _replace_weights(model: ir.Model, seed: int) -> None:
    shapes = shape_tensors_in(model)
    for index, value in enumerate(values_in(model)):
        is_free = value.name not in shapes
        is_quantized = any(node.op_type == "DequantizeLinear" and position == 0 for node, position in value.uses())
        if value.is_initializer() and value.const_value is not None:
            value.const_value = _replacement(value.const_value, (seed, index), is_free, is_quantized)
        elif (node := value.producer()) is not None:
            for name, attribute in list(node.attributes.items()):
                attribute.doc_string = None
                if attribute.type == ir.AttributeType.TENSOR:
                    tensor = _replacement(attribute.as_tensor(), (seed, index), is_free, is_quantized)
                    node.attributes[name] = ir.AttrTensor(name, tensor)
                elif name == "value_floats":
                    tensor = _replacement(ir.tensor(np.float32(attribute.value)), (seed, index), is_free, is_quantized)
                    node.attributes[name] = ir.AttrFloat32s(name, tensor.numpy().tolist())


def _replacement(
    tensor: ir.TensorProtocol, seed: tuple[int, int], is_free: bool, is_quantized: bool
) -> ir.TensorProtocol:
    """A nameless tensor: random within the range of the original if that is a weight, else a copy."""
    dtype = tensor.dtype
    if dtype == ir.DataType.STRING:
        return ir.StringTensor([b""] * tensor.size, shape=ir.Shape(tensor.shape.numpy()))
    holds_weights = dtype.is_floating_point() or is_quantized or (dtype.is_integer() and dtype.bitwidth <= 8)

    def compute() -> ir.TensorProtocol:
        original = tensor.numpy()
        if not (is_free and holds_weights and original.size > 1):
            return ir.tensor(original, dtype)
        data = original.astype(np.float32)
        low, high = data.min(), data.max()
        is_mask = data.size >= _MIN_MASK_ELEMENTS and ((data == low) | (data == high)).all()
        if is_mask or not np.isfinite(data).all():
            return ir.tensor(original, dtype)
        drawn = np.random.default_rng(seed).normal(data.mean(dtype=np.float64), data.std(dtype=np.float64), data.shape)
        # Staying in range keeps variances and quantization scales positive.
        drawn = np.clip(drawn.round() if dtype.is_integer() else drawn, low, high)
        return ir.tensor(drawn.astype(np.float32).astype(dtype.numpy()), dtype)

    return ir.LazyTensor(compute, dtype=dtype, shape=ir.Shape(tensor.shape.numpy()))


def _rename(model: ir.Model) -> Renaming:
    tensors = {name_of(value): f"input{i}" for i, value in enumerate(model.graph.inputs)}
    for i, value in enumerate(model.graph.outputs):
        tensors.setdefault(name_of(value), f"output{i}")
    values, dimensions = list(values_in(model)), dict[str, str]()
    ir.convenience.rename_values(values, [tensors.setdefault(name_of(v), f"t{len(tensors)}") for v in values])
    for value in values:
        if value.shape is not None:
            dims = [dim.value if isinstance(dim, ir.SymbolicDim) else dim for dim in value.shape]
            value.shape = ir.Shape(
                [dimensions.setdefault(d, f"d{len(dimensions)}") if isinstance(d, str) else d for d in dims]
            )
    nodes = {}
    for i, node in enumerate(model.graph.all_nodes()):
        nodes[name_of(node)] = f"{node.op_type}_{i}"
        node.name = nodes[name_of(node)]
    for i, graph in enumerate(model.graphs()):
        graph.name = f"graph{i}"
    return Renaming(tensors=tensors, nodes=nodes, dimensions=dimensions)
