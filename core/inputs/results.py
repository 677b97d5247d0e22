"""Read outputs that were made on another machine."""

from pathlib import Path

import numpy as np

from core.errors import Refused
from core.inputs.archives import is_zip
from core.inputs.arrays import Array, fits_integers, is_integer, names_text, rounded_to
from core.inputs.numpy_files import is_npy, read_npy, read_npz, refuse_pickles
from core.inputs.polygraphy import MAX_JSON_BYTES, parse_polygraphy_outputs
from core.inputs.trtexec_export import is_trtexec_export, parse_trtexec_export
from core.models.info import ModelInfo
from core.user_files import read_text

_SIX_DIGITS = 1e-5
"""The relative error that trtexec's printing may already have added."""


def read_result(path: Path, model: ModelInfo) -> list[dict[str, Array]]:
    """Read trtexec's --exportOutput, Polygraphy's --save-outputs, .npz by output name, or .npy for a single output.

    Return every output of the model, for each iteration. Shapes are as found: the verdict reports a wrong one.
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
    elif is_trtexec_export(text := read_text(path, MAX_JSON_BYTES)):
        iterations, printing_error = [parse_trtexec_export(text, path.name, names)], _SIX_DIGITS
    elif '"lst"' in text or "polygraphy_" in text:
        iterations = _tensorrt_run(parse_polygraphy_outputs(text, path.name), path.name)
    else:
        raise Refused(
            f"{path.name} is not a result that can be read. Expected the file of trtexec --exportOutput or of "
            "polygraphy run --save-outputs, an .npz keyed by output name, or an .npy."
        )
    return [_as_declared(found, model, path.name, printing_error) for found in iterations]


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


def _as_declared(found: dict[str, Array], model: ModelInfo, name: str, printing_error: float) -> dict[str, Array]:
    dtypes = {output.name: output.dtype for output in model.outputs}
    if found.keys() != dtypes.keys():
        raise Refused(
            f"{name} holds the outputs {names_text(list(found))}, but the model's are {names_text(list(dtypes))}. "
            "Use a result of this same model, with every output under its own name."
        )
    return {output: _cast_if_lossless(found[output], dtype, printing_error) for output, dtype in dtypes.items()}


def _cast_if_lossless(array: Array, dtype: str, printing_error: float) -> Array:
    if is_integer(dtype):
        return rounded_to(array, dtype) if fits_integers(array, dtype) else array
    cast = rounded_to(array, dtype)
    if cast.dtype == array.dtype == dtype or np.allclose(cast, array, rtol=printing_error, atol=0, equal_nan=True):
        return cast
    return array
