"""Read and write Polygraphy's JSON files of inputs and outputs, without Polygraphy."""

import base64
import io
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from core.errors import Refused
from core.inputs.arrays import Array
from core.inputs.numpy_files import read_array

MAX_JSON_BYTES = 1 << 30
"""For Polygraphy's files and trtexec's alike."""

_CLASS = "polygraphy_class"


def parse_polygraphy_inputs(text: str, name: str) -> list[dict[str, Array]]:
    """Read what --save-inputs writes: arrays by input name, for each iteration."""
    document = _parse(text, name)
    if isinstance(document, dict) and "lst" in document:
        raise Refused(f"{name} holds Polygraphy's outputs, but inputs were expected. Use the file of --save-inputs.")
    return [_arrays(iteration, name) for iteration in (document if isinstance(document, list) else [document])]


def parse_polygraphy_outputs(text: str, name: str) -> dict[str, list[dict[str, Array]]]:
    """Read what --save-outputs writes: the iterations of each runner."""
    document = _parse(text, name)
    try:
        runs = {str(runner): [entry["outputs"] for entry in entries] for runner, entries in document["lst"]}  # type: ignore[index]
    except (TypeError, KeyError, ValueError) as error:
        raise Refused(f"{name} does not hold Polygraphy's outputs. Use the file that --save-outputs writes.") from error
    return {runner: [_arrays(outputs, name) for outputs in iterations] for runner, iterations in runs.items()}


def write_polygraphy_inputs(path: Path, iterations: Iterable[Mapping[str, Array]]) -> None:
    """Write a file for --load-inputs."""
    document = [{name: _encode(array) for name, array in iteration.items()} for iteration in iterations]
    path.write_text(json.dumps(document))


def write_polygraphy_outputs(path: Path, iterations: Iterable[Mapping[str, Array]], runner_name: str) -> None:
    """Write one runner's results as a file for --load-outputs."""
    entries = [
        {
            "outputs": {name: {"values": _encode(array), _CLASS: "LazyArray"} for name, array in iteration.items()},
            "runtime": None,
            "runner_name": runner_name,
            _CLASS: "IterationResult",
        }
        for iteration in iterations
    ]
    path.write_text(json.dumps({"lst": [[runner_name, entries]], _CLASS: "RunResults"}))


def _parse(text: str, name: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refused(f"{name} is not valid JSON ({error}). Use the file just as Polygraphy wrote it.") from error


def _arrays(iteration: object, name: str) -> dict[str, Array]:
    if not isinstance(iteration, dict):
        raise Refused(f"{name} is not a Polygraphy file: expected arrays by name. Save tensors as .npy or .npz.")
    return {key: _decode(encoded, f"{name}: {key}") for key, encoded in iteration.items()}


def _decode(encoded: object, what: str) -> Array:
    match encoded:
        case {"values": {"array": str(payload)}} | {"array": str(payload)}:
            try:
                return read_array(io.BytesIO(base64.b64decode(payload, validate=True)), what)
            except ValueError as error:
                raise Refused(f"{what} is not valid base64. Save it again with a current Polygraphy.") from error
        case {"values": {"tensor": _}} | {"tensor": _}:
            raise Refused(f"{what} is a pickled PyTorch tensor. Have Polygraphy save NumPy arrays instead.")
    raise Refused(f"{what} is not an array as Polygraphy saves them. Use Polygraphy's own file, or .npy or .npz.")


def _encode(array: Array) -> dict[str, str]:
    saved = io.BytesIO()
    np.save(saved, array, allow_pickle=False)
    return {"array": base64.b64encode(saved.getbuffer()).decode(), _CLASS: "ndarray"}
