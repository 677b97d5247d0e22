"""Read the configuration file of DeepStream's nvinfer, in its INI or YAML form."""

import configparser
import math
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from core.errors import Refused
from core.inputs.arrays import names_text

MAX_NVINFER_BYTES = 256 << 10
_FILTERS = {0: "nearest", 1: "opencv", 2: "bicubic", 6: "nearest"}
_WITHOUT_EFFECT = """
    gpu-id gie-unique-id model-engine-file workspace-size interval network-type num-detected-classes output-blob-names
    output-tensor-meta operate-on-gie-id operate-on-class-ids is-classifier classifier-async-mode classifier-type
    force-implicit-batch-dim disable-output-host-copy raw-output-file-write
""".split()  # noqa: SIM905
"""Keys that change neither the input tensor nor the engine."""
_NOT_FOLLOWED = {
    "so give the mean as a preprocessing setting": "mean-file",
    "because trtdiff builds for the GPU": "enable-dla use-dla-core",
    "so the network sees whole pictures, and not objects cut from them": "process-mode",
    "so trtdiff's preprocessing may differ from that of nvdspreprocess": "input-tensor-from-meta input-tensor-meta",
    "because trtdiff builds the engine and reads its outputs itself": (
        "custom-lib-path engine-create-func-name parse-bbox-func-name parse-classifier-func-name "
        "parse-bbox-instance-mask-func-name parse-segmentation-func-name"
    ),
    "so the counts of detections may differ from DeepStream's": (
        "cluster-mode nms-iou-threshold topk post-cluster-threshold eps group-threshold minBoxes filter-out-class-ids"
    ),
}
_REASONS = {key: reason for reason, keys in _NOT_FOLLOWED.items() for key in keys.split()}
_OFF = {"process-mode": "1", "enable-dla": "0", "input-tensor-from-meta": "0", "input-tensor-meta": "0"}
"""The values at which these keys do nothing."""

Sections = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Nvinfer:
    """What the file asks for. Nothing that it names has been opened."""

    model_file: str | None
    labels_file: str | None
    preprocess: dict[str, object]
    batch: int
    mode: int
    """0 is FP32, 1 is INT8, 2 is FP16 and 3 is the best of them."""
    calibrated: bool
    strongly_typed: bool
    layer_precisions: tuple[str, ...]
    """Each as trtexec takes it: LAYER:TYPE."""
    threshold: float | None
    notes: tuple[str, ...]
    """What could not be followed."""


def file_beside(config: Path, named: str) -> Path | None:
    """Find a file that a configuration names. One copied from a board has that board's paths, so look beside it too."""
    places = config.parent / named, config.parent / Path(named).name
    return next((path for path in places if path.is_file()), None)


def _sections(text: str) -> Sections:
    try:
        if re.search(r"^property\s*:", text, re.MULTILINE):
            found = yaml.load(text.expandtabs(2), yaml.BaseLoader)
        else:
            parser = configparser.ConfigParser(strict=False, interpolation=None, delimiters="=", comment_prefixes="#;")
            parser.optionxform = str  # type: ignore[assignment,method-assign]
            parser.read_string(re.sub(r"(?m)^[ \t\xa0]+", "", text))
            found = {name: dict(parser[name]) for name in parser.sections()}
    except (configparser.Error, yaml.YAMLError, RecursionError) as error:
        raise Refused(f"The nvinfer file cannot be read: {' '.join(str(error).split())[:300]}") from error
    if not isinstance(found, dict) or not isinstance(found.get("property"), dict):
        raise Refused(
            "The nvinfer file has no [property] section. If it configures deepstream-app, give the file that its "
            "[primary-gie] section names as config-file."
        )
    return {
        str(name): {key: _plain(value) for key, value in section.items() if isinstance(value, str) and _plain(value)}
        for name, section in found.items()
        if isinstance(section, dict)
    }


def _plain(value: str) -> str:
    return re.split(r"(?:^|\s)#", value)[0].strip().strip("\"'")


def _numbers(section: dict[str, str], key: str, counts: tuple[int, ...] = (1,)) -> list[float]:
    """Take a key out of its section, so that what is left at the end is what was not followed."""
    text = section.pop(key, "")
    try:
        words = text.lower().replace("true", "1").replace("false", "0").strip("; ").split(";")
        numbers = [float(word) for word in words] if text else []
    except ValueError:
        numbers = [math.nan]
    if text and (len(numbers) not in counts or not all(map(math.isfinite, numbers))):
        wanted = "a number" if counts == (1,) else f"{counts[-1]} numbers with semicolons between them"
        raise Refused(f"In the nvinfer file, {key} must be {wanted}, and is {text[:80]}.")
    return numbers


def _whole(section: dict[str, str], key: str, allowed: range) -> int:
    """The first allowed value is the default."""
    (number,) = _numbers(section, key) or [allowed[0]]
    if number not in allowed:
        raise Refused(f"In the nvinfer file, {key} must be from {allowed[0]} to {allowed[-1]}, and is {number:g}.")
    return int(number)


def _preprocessing(keys: dict[str, str], notes: list[str]) -> dict[str, object]:
    """nvinfer computes net-scale-factor × (pixel − offset)."""
    (scale,) = _numbers(keys, "net-scale-factor") or [1.0]
    offsets = _numbers(keys, "offsets", (1, 3)) or [0.0]
    scaling_filter = _whole(keys, "scaling-filter", range(7))
    if scaling_filter not in _FILTERS:
        notes.append(f"Not followed: scaling-filter={scaling_filter}, so a bilinear filter is used.")
    keys.pop("scaling-compute-hw", None)
    settings: dict[str, object] = {
        "resize": ("stretch", "letterbox")[_whole(keys, "maintain-aspect-ratio", range(2))],
        "anchor": ("top-left", "center")[_whole(keys, "symmetric-padding", range(2))],
        "pad": 0,
        "rounding": "floor",
        "interpolation": _FILTERS.get(scaling_filter, "bilinear"),
        "scale": scale,
        "mean": tuple(scale * offset for offset in offsets),
        "std": 1,
        "channels": ("rgb", "bgr", "gray")[_whole(keys, "model-color-format", range(3))],
    }
    if "network-input-order" in keys:
        settings["layout"] = ("NCHW", "NHWC")[_whole(keys, "network-input-order", range(2))]
    if sizes := _numbers(keys, "infer-dims", (3,)):
        height, width = sizes[1:] if sizes[0] in (1, 3) else sizes[:2]
        settings |= {"height": int(height), "width": int(width)}
    return settings


def parse_nvinfer(text: str) -> Nvinfer:
    if len(text) > MAX_NVINFER_BYTES:
        raise Refused(f"The nvinfer file is longer than the limit of {MAX_NVINFER_BYTES >> 10} kB.")
    sections = _sections(text)
    keys, classes = sections.pop("property"), sections.pop("class-attrs-all", {})
    notes: list[str] = []
    thresholds = _numbers(classes, "threshold") + _numbers(classes, "pre-cluster-threshold")
    if not all(0 <= threshold <= 1 for threshold in thresholds):
        notes.append("Not followed: pre-cluster-threshold, because it is not from 0 to 1.")
        thresholds = []
    layers = [entry.strip().rpartition(":") for entry in keys.pop("layer-device-precision", "").split(";") if entry]
    if any(device.lower() != "gpu" for _, _, device in layers):
        notes.append("Not followed: the devices in layer-device-precision, because trtdiff builds for the GPU.")
    # The arguments are evaluated in order, so the notes come after every key that is followed has been taken out.
    return Nvinfer(
        model_file=keys.pop("onnx-file", None),
        labels_file=keys.pop("labelfile-path", None),
        preprocess=_preprocessing(keys, notes),
        batch=_whole(keys, "batch-size", range(1, 1025)),
        mode=_whole(keys, "network-mode", range(4)),
        calibrated=bool(keys.pop("int8-calib-file", None)),
        strongly_typed=bool(_whole(keys, "strongly-typed", range(2))),
        layer_precisions=tuple(layer for layer, _, _ in layers if layer),
        threshold=thresholds[-1] if thresholds else None,
        notes=(*notes, *_left_over(keys | classes, list(sections))),
    )


def _left_over(keys: dict[str, str], sections: list[str]) -> list[str]:
    left = [key for key, value in keys.items() if key not in _WITHOUT_EFFECT and value != _OFF.get(key)]
    notes = []
    for reason in dict.fromkeys(map(_REASONS.get, left)):
        names = names_text([key for key in left if _REASONS.get(key) == reason])
        notes.append(f"Not followed: {names}, {reason}." if reason else f"Not followed: {names}.")
    if sections:
        notes.append(
            f"Not followed: {names_text([f'[{name}]' for name in sections])}. All classes share one threshold."
        )
    return notes
