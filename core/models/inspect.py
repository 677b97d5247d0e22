"""Learn what a model declares, and refuse files that are not usable models."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from core.child import LazyModule, in_child
from core.errors import Refused
from core.models.info import ModelInfo
from core.user_files import open_file

if TYPE_CHECKING:
    from core.models.graph import describe
else:
    describe = LazyModule("core.models.graph.describe")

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
    """Describe an ONNX file, with its external weights beside it. Messages call it `name`, or by its file name."""
    name = name or path.name
    with open_file(path, name) as file:
        head = file.read(512)
    for signature, explanation in _OTHER_FILES:
        if re.match(signature, head, re.DOTALL):
            raise Refused(f"{name} {explanation}")
    # The first bytes of an engine differ between products and releases, but an ONNX file starts with its IR version.
    if name.lower().endswith((".engine", ".plan", ".trt")) and not head.startswith(b"\x08"):
        raise Refused(f"{name} {_ENGINE}")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise Refused(
            f"{name} has {size:,} bytes, but an ONNX file holds 2 GiB at most. Save it with external weights."
        )
    return in_child(describe.describe, doing=f"Reading {name}", timeout_s=120)(path, name)
