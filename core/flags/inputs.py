"""Matches the names and shapes in shape flags to a model's inputs."""

from collections.abc import Mapping

from core.errors import Refused
from core.models.conversion import matches
from core.models.info import ModelInfo, TensorInfo
from core.wording import shape_text
from runners.job import Shape


def declared_shape(tensor: TensorInfo, rank: int) -> tuple[int | str | None, ...]:
    """Return an input's dimensions, where only fixed ones are numbers. `rank` stands in for an unknown rank."""
    if tensor.shape is None:
        return (None,) * rank
    return tuple(None if isinstance(size, int) and size < 0 else size for size in tensor.shape)


def is_dynamic(tensor: TensorInfo) -> bool:
    """Whether an optimization profile has to cover this input."""
    return tensor.is_shape_tensor or not all(isinstance(size, int) for size in declared_shape(tensor, 1))


def check_fit(source: str, tensor: TensorInfo, shape: Shape) -> None:
    """Refuse a shape, or a shape tensor's values, that the input cannot take."""
    declared = declared_shape(tensor, len(shape))
    if tensor.is_shape_tensor:
        count = declared[0] if declared else 1
        if tensor.shape is not None and isinstance(count, int) and count != len(shape):
            raise Refused(
                f"{tensor.name} is a shape tensor, so {source} gives its values: expected {count}, got {len(shape)}."
            )
        return
    given = f"{source} gives {tensor.name} the shape {shape_text(shape)}"
    wanted = "x".join(str("?" if size is None else size) for size in declared) or "scalar"
    if len(declared) != len(shape):
        raise Refused(f"{given}, of {len(shape)} dimensions; the model has {len(declared)}: {wanted}.")
    if any(size < 0 for size in shape):
        raise Refused(f"{given}. Give every dimension as a size, with no -1.")
    if any(isinstance(fixed, int) and fixed != size for fixed, size in zip(declared, shape, strict=True)):
        raise Refused(f"{given}, but the model fixes it as {wanted}. Use that shape, or export with dynamic axes.")


def followers(named: Mapping[str, Shape], model: ModelInfo) -> dict[str, Shape]:
    """Return the shapes of other inputs that share a named dimension with these, apart from the batch."""
    tensors = [tensor for tensor in model.inputs if tensor.shape and not tensor.is_shape_tensor]
    symbols = {
        key: size
        for tensor in tensors
        for key, size in zip(declared_shape(tensor, 0), named.get(tensor.name, ()), strict=False)
        if isinstance(key, str)
    }
    found = {}
    for tensor in tensors:
        declared = declared_shape(tensor, 0)
        sizes = [key if isinstance(key, int) else symbols.get(key or "") for key in declared]
        if tensor.name not in named and None not in sizes and any(key in symbols for key in declared[1:]):
            found[tensor.name] = tuple(size or 0 for size in sizes)
    return found


def by_input(flag: str, shapes: Mapping[str, Shape], model: ModelInfo) -> dict[str, Shape]:
    """Resolve one flag's names. A pattern covers dynamic inputs; an exact name, then a longer pattern, wins."""
    inputs = {tensor.name: tensor for tensor in model.inputs}
    found = {}
    for key in sorted(shapes, key=lambda key: (key in inputs, len(key))):
        named = [key] if key in inputs else [name for name in inputs if matches(key, name)]
        if not named:
            raise Refused(f"--{flag} names {key}, which is not a model input. The inputs are {', '.join(inputs)}.")
        for name in [name for name in named if is_dynamic(inputs[name])] or named:
            found[name] = shapes[key]
    for name, shape in found.items():
        check_fit(f"--{flag}", inputs[name], shape)
    return found
