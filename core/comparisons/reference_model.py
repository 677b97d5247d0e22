"""Another model as the reference. It gets the same tensors, and its outputs are compared by name."""

from core.errors import Refused
from core.flags.inputs import declared_shape
from core.models.info import TensorInfo
from core.records import StoredModel


def check_reference_model(model: StoredModel, reference: StoredModel) -> None:
    """Refuse a reference that cannot take the model's inputs, or that lacks one of its outputs."""
    theirs = {tensor.name: tensor for tensor in reference.info.inputs}
    outputs = [tensor.name for tensor in reference.info.outputs]
    cannot = f"{reference.name} cannot be the reference for {model.name}"
    if theirs.keys() != {tensor.name for tensor in model.info.inputs}:
        ours = ", ".join(tensor.name for tensor in model.info.inputs)
        raise Refused(f"{cannot}: its inputs are {', '.join(theirs)}, and the model's are {ours}. Use the same names.")
    if missing := [tensor.name for tensor in model.info.outputs if tensor.name not in outputs]:
        raise Refused(f"{cannot}: it has no output {missing[0]}, only {', '.join(outputs)}. Use the same names.")
    for tensor in model.info.inputs:
        if not _take_the_same(tensor, other := theirs[tensor.name]):
            raise Refused(f"{cannot}: its input {tensor.name} is {_text(other)}, and the model's is {_text(tensor)}.")


def _take_the_same(ours: TensorInfo, theirs: TensorInfo) -> bool:
    """Batch sizes may differ, since each model's batches are filled separately."""
    if ours.dtype != theirs.dtype and not ("float" in ours.dtype and "float" in theirs.dtype):
        return False
    if ours.shape is None or theirs.shape is None:
        return True
    sizes = list(zip(declared_shape(ours, 0), declared_shape(theirs, 0), strict=False))[1:]
    fixed = [(one, other) for one, other in sizes if isinstance(one, int) and isinstance(other, int)]
    return len(ours.shape) == len(theirs.shape) and all(one == other for one, other in fixed)


def _text(tensor: TensorInfo) -> str:
    sizes = "x".join(str(size) if isinstance(size, int) else "?" for size in declared_shape(tensor, 0))
    return f"{tensor.dtype} {sizes}".strip()
