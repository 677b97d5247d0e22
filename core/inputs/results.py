"""Read outputs that were made on another machine."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from core.errors import Refused
from core.inputs.archives import is_zip
from core.inputs.arrays import Array, fits_integers, is_integer, names_text, rounded_to
from core.inputs.numpy_files import is_npy, read_npy, read_npz, refuse_pickles
from core.inputs.polygraphy import MAX_JSON_BYTES, parse_polygraphy_outputs
from core.inputs.raw_files import dumped_side, read_dump
from core.inputs.trtexec_export import is_trtexec_export, parse_trtexec_export, with_bytes_as_numbers
from core.models.info import ModelInfo
from core.user_files import open_file, read_text

_SIX_DIGITS = 1e-5
"""The relative error that trtexec's printing may already have added."""


def read_results(paths: Sequence[Path], model: ModelInfo) -> tuple[list[dict[str, Array]], list[str]]:
    """Read the files of one result, in order. Return the model's outputs for each inference, and notes on them."""
    iterations = [found for path in paths if not dumped_side(path) for found in read_result(path, model)]
    notes = []
    dumps: list[dict[str, Array]] = []
    for path in filter(dumped_side, paths):
        if dumped_side(path) == "input":
            raise Refused(f"{path.name} holds an input, and outputs were expected. Give it as an input tensor.")
        # Each file holds one output, so the second file for an output belongs to the second inference.
        name, array = read_dump(path, model.outputs)
        if all(name in outputs for outputs in dumps):
            dumps.append({})
        next(outputs for outputs in dumps if name not in outputs)[name] = array
    if dumps and iterations:
        raise Refused("A result has both raw dumps and other files, so their order is unclear. Give only one kind.")
    if dumps and not any(array.any() for outputs in dumps for array in outputs.values()):
        notes.append("The raw dumps hold only zeros. TensorRT 11 fills them only together with --exportOutput.")
    iterations += [as_declared(outputs, model, "The set of raw dumps") for outputs in dumps]
    names = [output.name for output in model.outputs]
    if extra := list(dict.fromkeys(name for outputs in iterations for name in outputs if name not in names)):
        notes.append(
            f"These tensors are not outputs of the model, and were not compared: {names_text(extra)}. "
            "Extra outputs stop layers from being fused, so an engine without them may give other numbers."
        )
    return [{name: outputs[name] for name in names} for outputs in iterations], notes


def read_result(path: Path, model: ModelInfo) -> list[dict[str, Array]]:
    """Read trtexec's --exportOutput, Polygraphy's --save-outputs, .npz by output name, or .npy for a single output.

    Return every output for each iteration, extra ones too. Shapes are as found: the verdict reports a wrong one.
    """
    refuse_pickles(path)
    names = [output.name for output in model.outputs]
    printing_error = 0.0
    if is_npy(path):
        if len(names) != 1:
            raise Refused(
                f"{path.name} holds one tensor, but the model has {len(names)} outputs: {names_text(names)}. "
                "Save them by name with numpy.savez."
            )
        iterations = [{names[0]: read_npy(path)}]
    elif is_zip(path):
        iterations = [read_npz(path)]
    elif is_trtexec_export(text := _text_of(path, model)):
        iterations, printing_error = [parse_trtexec_export(text, path.name, names)], _SIX_DIGITS
    elif '"lst"' in text or "polygraphy_" in text:
        iterations = _tensorrt_run(parse_polygraphy_outputs(text, path.name), path.name)
    else:
        raise Refused(
            f"{path.name} is not a result that can be read. Expected the file of trtexec --exportOutput or of "
            "polygraphy run --save-outputs, an .npz keyed by output name, or an .npy."
        )
    return [as_declared(found, model, path.name, printing_error) for found in iterations]


def _text_of(path: Path, model: ModelInfo) -> str:
    if any(output.dtype == "uint8" for output in model.outputs) and path.stat().st_size <= MAX_JSON_BYTES:
        with open_file(path) as file:
            data = file.read()
        if (spelled := with_bytes_as_numbers(data)) != data:
            return spelled.decode(errors="replace")
    return read_text(path, MAX_JSON_BYTES)


def _tensorrt_run(runs: dict[str, list[dict[str, Array]]], name: str) -> list[dict[str, Array]]:
    """`polygraphy run --trt --onnxrt` saves both runners, and TensorRT's is the one to judge."""
    runners = [runner for runner in runs if len(runs) == 1 or "trt" in runner.lower() or "tensorrt" in runner.lower()]
    if len(runners) != 1:
        raise Refused(
            f"{name} should hold one runner, or one TensorRT runner among others, but has {names_text(list(runs))}. "
            "Save each runner's outputs to a file of its own."
        )
    if not runs[runners[0]]:
        raise Refused(f"{name} holds no iterations of {runners[0]}. Run Polygraphy again with --save-outputs.")
    return runs[runners[0]]


def as_declared(found: dict[str, Array], model: ModelInfo, name: str, printing_error: float = 0) -> dict[str, Array]:
    """Refuse an inference that lacks one of the model's outputs, and give those their declared types."""
    dtypes = {output.name: output.dtype for output in model.outputs}
    if dtypes.keys() - found.keys():
        raise Refused(
            f"{name} holds the outputs {names_text(list(found))}, but the model's are {names_text(list(dtypes))}. "
            "Use a result of this same model, with every output under its own name."
        )
    return found | {output: _cast_if_lossless(found[output], dtype, printing_error) for output, dtype in dtypes.items()}


def _cast_if_lossless(array: Array, dtype: str, printing_error: float) -> Array:
    if is_integer(dtype):
        return rounded_to(array, dtype) if fits_integers(array, dtype) else array
    cast = rounded_to(array, dtype)
    if cast.dtype == array.dtype == dtype or np.allclose(cast, array, rtol=printing_error, atol=0, equal_nan=True):
        return cast
    return array
