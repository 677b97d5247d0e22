"""Learn what a model declares, and turn down files that are not usable models."""

import re
from pathlib import Path

from core.child import in_child
from core.errors import Refused
from core.models.info import ModelInfo

MAX_FILE_BYTES = 2**31 - 1
"""Protobuf's limit. Larger models keep their weights in external files."""

_EXPORT = "Export the model to ONNX, for instance with torch.onnx.export, and pass that file."
_ENGINE = (
    "is a TensorRT engine, not an ONNX model. An engine is tied to one release: pass the ONNX file it was built from."
)
_OTHER_FILES = (
    (
        rb"(\xef\xbb\xbf)?version https://git-lfs",
        "is a Git LFS pointer, not the model itself. Run `git lfs pull` in its repository, or download the real file.",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|!--)",
        "is an HTML page, not an ONNX model. Download it again from the link to the raw file.",
    ),
    (rb"[fpv]trt", _ENGINE),
    # Ultralytics puts a length and its JSON metadata in front of the engine.
    (rb'..\x00\x00\{"', _ENGINE),
    (rb'....\x00\x00\x00\x00\{\s*"', f"is a safetensors file, which holds weights but no graph. {_EXPORT}"),
    (
        rb"PK\x03\x04.*(\.pkl|/data/|/\.data/)|\x80[\x02-\x05]",
        f"is a PyTorch checkpoint or another pickle (.pt, .pth), not an ONNX model. {_EXPORT}",
    ),
    (
        rb"PK\x03\x04|\x1f\x8b|\xfd7zXZ|7z\xbc\xaf",
        "is an archive, not an ONNX model. Unpack it and pass the .onnx file.",
    ),
    (
        rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\x00{4}|II\*\x00|MM\x00\*",
        "is a picture, not an ONNX model. Give the .onnx file as the model, and the picture as its input.",
    ),
    (rb"\x93NUMPY", "is a NumPy array, not an ONNX model. Give the .onnx file as the model, and the array as input."),
)


def inspect_model(path: Path, name: str | None = None) -> ModelInfo:
    """Describe an ONNX file, whose external weights lie beside it. Messages call it `name`, or by its file name."""
    name = name or path.name
    _refuse_other_files(path, name)
    info: ModelInfo = in_child(
        "core.models.graph.describe:describe", path, name, timeout_s=120, doing=f"Reading {name}"
    )
    return info


def _refuse_other_files(path: Path, name: str) -> None:
    try:
        if not path.exists():
            raise Refused(f"{name} does not exist. Check the path of the ONNX model.")
        if not path.is_file():
            raise Refused(f"{name} is {'a folder' if path.is_dir() else 'not a regular file'}. Pass the .onnx file.")
        with path.open("rb") as file:
            head = file.read(512)
    except OSError as error:
        raise Refused(f"{name} cannot be read: {error.strerror}.") from None
    if not head:
        raise Refused(f"{name} is empty (0 bytes). Export or copy the ONNX model again.")
    for signature, explanation in _OTHER_FILES:
        if re.match(signature, head, re.DOTALL):
            raise Refused(f"{name} {explanation}")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise Refused(
            f"{name} has {size:,} bytes, but an ONNX file holds 2 GiB at most. Save it with external weights."
        )
