"""Fills in a request from a DeepStream nvinfer file. What the user gave besides always wins."""

import dataclasses
from pathlib import Path

from core.comparisons.request import Request
from core.errors import Refused
from core.flags.parse import batch_profile, merge, parse_flags, with_options
from core.inputs.archives import open_zip
from core.inputs.nvinfer import MAX_NVINFER_BYTES, Nvinfer, file_beside, parse_nvinfer
from core.inputs.recipes import picture_input, recipe_for
from core.inputs.samples import input_shape
from core.models.info import ModelInfo
from core.user_files import read_text

PRECISION_FLAGS = {"noTF32", "fp16", "bf16", "int8", "best", "stronglyTyped"}


def open_nvinfer(
    config: Path, model: Path | None, pictures: list[Path], labels: Path | None
) -> tuple[str, Path, list[Path], Path | None]:
    """Return the file's text, and the other paths filled in. Only the command line may follow the paths in a file."""
    text = read_text(config, MAX_NVINFER_BYTES)
    found = parse_nvinfer(text)
    if model and not _is_model(model):
        pictures, model = [model, *pictures], None
    model = model or (file_beside(config, found.model_file) if found.model_file else None)
    if model is None:
        why = f"names the model {found.model_file}, which is not here" if found.model_file else "has no onnx-file"
        raise Refused(f"{config.name} {why}. Give the ONNX file as the first argument.")
    return text, model, pictures, labels or (file_beside(config, found.labels_file) if found.labels_file else None)


def _is_model(path: Path) -> bool:
    """The model may be left out, and then the first argument is a picture, or a folder or zip of them."""
    if path.suffix.lower() == ".zip":
        with open_zip(path) as archive:
            return any(name.lower().endswith(".onnx") for name in archive.namelist())
    return path.suffix.lower() == ".onnx"


def preprocessing_of(config: Nvinfer, model: ModelInfo, given: dict[str, object]) -> dict[str, object]:
    replaced = ("width", "height") if "size" in given else ()
    own = {name: value for name, value in config.preprocess.items() if name not in replaced}
    return own | given if picture_input(model) else given


def flags_of(config: Nvinfer, model: ModelInfo, preprocess: dict[str, object]) -> tuple[str, str, list[str]]:
    """Return the flags for the precision, those for the batch, and notes on what they leave out."""
    notes, is_quantized = [], model.precision == "quantized"
    wants_int8 = config.mode in (1, 3)
    if wants_int8 and not is_quantized and config.calibrated:
        notes.append("Not followed: int8-calib-file, so FP16 is built. To use it, give --int8 --calib=FILE as flags.")
    elif config.mode == 1 and not is_quantized:
        notes.append("network-mode asks for INT8 with no calibration file. As in DeepStream, that builds FP16.")
    layers = ",".join(config.layer_precisions)
    options: dict[str, bool | str] = {
        "fp16": config.mode > 0,
        "int8": wants_int8 and is_quantized,
        "layerPrecisions": layers,
        "precisionConstraints": "obey" if layers else "",
    }
    precision, profile = with_options({"stronglyTyped": True} if config.strongly_typed else options), ""

    target = picture_input(model)
    shapes = {info.name: input_shape(info, None) for info in model.inputs if not info.is_shape_tensor}
    if target:
        shapes[target.name] = recipe_for(model, "stretch", preprocess).shape
    first = target or next(iter(model.inputs), None)
    fixed = first.shape[0] if first and first.shape else None
    if not isinstance(fixed, int) and first and config.batch > 1:
        profile = batch_profile(model, shapes, config.batch)
    elif isinstance(fixed, int) and fixed != config.batch:
        notes.append(f"Not followed: batch-size={config.batch}, because the model's batch is fixed at {fixed}.")
    return precision, profile, notes


def with_nvinfer(request: Request, model: ModelInfo) -> tuple[Request, tuple[str, ...]]:
    """Return the filled request, and a note that lists what could not be followed."""
    if request.nvinfer is None:
        return request, ()
    config = parse_nvinfer(request.nvinfer)
    preprocess = request.preprocess if request.preset else preprocessing_of(config, model, request.preprocess)
    precision, profile, notes = flags_of(config, model, preprocess)
    if request.preset:
        notes.append(f"Not followed: its preprocessing, because the preset {request.preset} was chosen.")
    if config.labels_file and request.labels is None:
        notes.append("Not followed: labelfile-path, because that file is not here. Classes are shown by number.")
    # Rows that differ in their precision would all become the same.
    chooses_precision = any(parse_flags(text).options.keys() & PRECISION_FLAGS for text in request.flags)
    own_flags = merge(precision, profile)
    base = profile if chooses_precision else own_flags
    filled = request.replace(
        preprocess=preprocess,
        flags=tuple(dict.fromkeys(merge(base, text) if base else text for text in request.flags or [""])),
        threshold=config.threshold if request.threshold is None else request.threshold,
        results=tuple(dataclasses.replace(file, flags=own_flags) for file in request.results),
    )
    return filled, (" ".join(["The settings come from an nvinfer file.", *config.notes, *notes]),)
