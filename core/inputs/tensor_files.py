"""Read exact input tensors from the user's files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from core.errors import Refused
from core.inputs.archives import is_zip
from core.inputs.arrays import (
    Array,
    check_shape,
    fits_integers,
    fits_shape,
    integer_range,
    is_integer,
    names_text,
    plain_dtype,
    rounded_to,
)
from core.inputs.numpy_files import is_npy, read_npy, read_npz, refuse_pickles
from core.inputs.polygraphy import MAX_JSON_BYTES, parse_polygraphy_inputs
from core.inputs.raw_files import dumped_side, read_dump, read_raw
from core.inputs.sizes import check_memory
from core.models.info import ModelInfo, TensorInfo
from core.user_files import read_text
from runners.job import Shape

Series = dict[str, list[tuple[str, Array]]]
"""Each input's tensors in order, with the names of their files."""

MAX_ITERATIONS = 2_000
_RAW_SUFFIXES = (".bin", ".raw", ".dat", ".data", "")


def read_series(
    files: Sequence[tuple[str | None, Path, str]], model: ModelInfo, shape_hints: Mapping[str, Shape]
) -> Series:
    """Read files, each given with its input's name and with what to call it."""
    series: Series = {}
    for name, path, called in files:
        for key, array in _read(name, path, model, shape_hints):
            series.setdefault(key, []).append((called, _fit(array, _input_called(key, model, path), called)))
            if len(series[key]) > MAX_ITERATIONS and len(files) > MAX_ITERATIONS:
                raise Refused(f"The inputs make more than {MAX_ITERATIONS:,} iterations, past the limit. Give fewer.")
    return series


def iterations_of(series: Series, model: ModelInfo) -> list[tuple[str | None, dict[str, Array]]]:
    """Return each iteration's name and tensors. It is named after its file, if that tells it from the others.

    An input given several times takes one tensor per iteration; one given once serves every iteration.
    """
    count = max(map(len, series.values()), default=0)
    if count > MAX_ITERATIONS:
        raise Refused(f"The inputs make {count:,} iterations, past the limit of {MAX_ITERATIONS:,}. Give fewer.")
    if any(len(arrays) not in (1, count) for arrays in series.values()):
        counts = names_text([f"{len(arrays)} for {name}" for name, arrays in series.items()])
        raise Refused(f"The inputs have different numbers of tensors: {counts}. Give each the same number, or one.")
    names = [info.name for info in model.inputs if info.name in series]
    labels = ([called for called, _ in series[name]] for name in names)
    telling: Sequence[str | None] = next((called for called in labels if len(set(called)) == count > 1), [None] * count)
    return [
        (telling[step], {name: series[name][step % len(series[name])][1] for name in names}) for step in range(count)
    ]


def _read(name: str | None, path: Path, model: ModelInfo, hints: Mapping[str, Shape]) -> list[tuple[str, Array]]:
    refuse_pickles(path)
    suffix = path.suffix.lower()
    if is_npy(path) or suffix == ".npy":
        return [(input_for_file(name, path, model).name, read_npy(path))]
    if dumped_side(path):
        dumped_name, array = read_dump(path, model.inputs)
        return [(name or dumped_name, array)]
    if suffix in _RAW_SUFFIXES:
        info = input_for_file(name, path, model)
        return [(info.name, read_raw(path, info, hints.get(info.name)))]
    if is_zip(path) or suffix == ".npz":
        iterations = [read_npz(path)]
    elif suffix == ".json":
        iterations = parse_polygraphy_inputs(read_text(path, MAX_JSON_BYTES), path.name)
    else:
        raise Refused(f"{path.name} is not a tensor file. Expected .npy, .npz, raw .bin, or Polygraphy's .json.")
    if not iterations or not all(iterations):
        raise Refused(f"{path.name} holds no tensors. Save it again.")
    return [pair for arrays in iterations for pair in _keyed(arrays, name, path, model).items()]


def _keyed(arrays: dict[str, Array], name: str | None, path: Path, model: ModelInfo) -> dict[str, Array]:
    if name in arrays:
        return {name: arrays[name]}
    # numpy.savez calls an array without a name arr_0.
    if len(arrays) == 1 and (name is not None or "arr_0" in arrays):
        return {input_for_file(name, path, model).name: next(iter(arrays.values()))}
    if name is not None:
        raise Refused(f"{path.name} has no tensor called {name}, only {names_text(list(arrays))}.")
    return arrays


def input_for_file(name: str | None, path: Path, model: ModelInfo) -> TensorInfo:
    """Find the input for a file that holds one tensor and no name."""
    names = [info.name for info in model.inputs]
    if name is None and len(names) != 1 and path.stem not in names:
        raise Refused(
            f"It is not clear which input {path.name} is for: the model has {names_text(names)}. "
            f"Give it as NAME={path.name}, or name the file after its input."
        )
    return _input_called(name or (names[0] if len(names) == 1 else path.stem), model, path)


def _input_called(name: str, model: ModelInfo, path: Path) -> TensorInfo:
    for info in model.inputs:
        if info.name == name:
            return info
    names = names_text([info.name for info in model.inputs])
    raise Refused(f"{path.name} is for an input called {name}, but the model's inputs are {names}. Use one of those.")


def _fit(array: Array, info: TensorInfo, file_name: str) -> Array:
    if not fits_shape(array.shape, info) and fits_shape((1, *array.shape), info):
        array = array[np.newaxis]
    check_shape(file_name, array.shape, info)
    check_memory(file_name, array.shape, plain_dtype(info.dtype).itemsize)
    if is_integer(info.dtype) and not fits_integers(array, info.dtype):
        least, greatest = integer_range(info.dtype)
        raise Refused(
            f"{file_name} holds {array.dtype} values from {array.min()} to {array.max()}, but the input {info.name} is "
            f"{info.dtype}: whole numbers from {least} to {greatest}. Convert the tensor yourself first."
        )
    cast = rounded_to(array, info.dtype)
    if cast is not array and (overflowed := np.isfinite(array) & ~np.isfinite(cast)).any():
        value = array.flat[int(overflowed.argmax())]
        raise Refused(
            f"{file_name} holds {value:g}, which is too large for the {info.dtype} input {info.name}. "
            "Scale the tensor, or convert it yourself first."
        )
    return cast
