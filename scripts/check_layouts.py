"""Export untrained detectors with their real exporters, and check that each one's layout is recognised.

Exports with keypoints, masks or rotated boxes are also judged: rounding and reordering must not be wrong, and damage to
only the keypoints, masks or angles must be.

Run it from the checkout, in an environment that has trtdiff's dependencies and also torch, torchvision, ultralytics,
transformers and onnxslim. Nothing is downloaded.

    python -m scripts.check_layouts FOLDER [--only NAME]... [--record]

Exports are kept in FOLDER and reused. `--record` saves their signatures for the test suite.
"""

import argparse
import contextlib
import json
import math
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from core.detections.decode import Decoder, decode
from core.detections.recognise import preset_for, recognise
from core.detections.tolerances import TOLERANCES as DETECTION_TOLERANCES
from core.judge.frames import Inference
from core.judge.outputs import judge_outputs
from core.judge.task import Task, Tolerances
from core.models.info import ModelInfo
from core.models.inspect import inspect_model
from core.tensors.tolerances import TOLERANCES as TENSOR_TOLERANCES

SIGNATURES = Path(__file__).parent.parent / "tests" / "core" / "detections" / "exports.jsonl"
SIDE_PX = 160
JUDGED_DETECTIONS = 8
Outputs = dict[str, Any]
_TELLING_OPERATORS = ("ArgMax", "Exp", "GridSample", "NonMaxSuppression", "Softmax", "TopK")


def ultralytics(config: str, path: Path, **options: Any) -> None:
    import ultralytics

    model = (ultralytics.RTDETR if "rtdetr" in config else ultralytics.YOLO)(config)
    if re.search("seg|pose|obb", config):
        head = model.model.model[-1]
        enliven(model.model)
        for branch in (*head.cv3, *getattr(head, "one2one_cv3", ())):
            branch[-1].weight.data *= 4
            branch[-1].bias.data[:] = -2 - math.log(head.nc) / 2
    shutil.move(model.export(format="onnx", imgsz=SIDE_PX, opset=17, **options), path)


def noise_picture() -> Any:
    return np.random.default_rng(0).random((1, 3, SIDE_PX, SIDE_PX), np.float32)


def enliven(network: Any) -> None:
    """Fit the normalisations to the test picture. Otherwise an untrained network gives one answer everywhere."""
    import torch

    torch.manual_seed(0)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            # This keeps the activations nearly linear. Otherwise each layer would magnify the rounding before it.
            module.weight.data[:], module.bias.data[:] = 0.5, 0.5
    with torch.no_grad():
        network.train()(torch.from_numpy(noise_picture()).expand(4, -1, -1, -1))
    network.eval()


def rcnn(family: str, path: Path, outputs: list[str], **options: Any) -> None:
    import torch
    from torchvision.models import detection

    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d
    )
    enliven(backbone)
    small = {"min_size": SIDE_PX, "max_size": SIDE_PX, "rpn_post_nms_top_n_test": 30, "box_detections_per_img": 8}
    model = getattr(detection, family)(backbone, num_classes=2, **small, **options).eval()
    picture = torch.rand(1, 3, SIDE_PX, SIDE_PX)
    torch.onnx.export(model, (picture,), path, input_names=["x"], output_names=outputs, opset_version=17, dynamo=False)


def torchvision(name: str, path: Path, outputs: list[str], **options: Any) -> None:
    import torch
    import torchvision

    model = torchvision.models.get_model(name, weights=None, weights_backbone=None, **options).eval()
    picture = torch.rand(1, 3, SIDE_PX, SIDE_PX)
    torch.onnx.export(model, (picture,), path, input_names=["x"], output_names=outputs, opset_version=17, dynamo=False)


def transformers(family: str, path: Path, **options: Any) -> None:
    import torch
    import transformers

    if family == "Detr":
        options["backbone_config"] = transformers.ResNetConfig(depths=[1, 1, 1, 1], out_features=["stage4"])
    config = getattr(transformers, f"{family}Config")(encoder_layers=1, decoder_layers=2, **options)

    class Heads(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = getattr(transformers, f"{family}ForObjectDetection")(config)

        def forward(self, pixel_values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            result = self.model(pixel_values)
            return result.logits, result.pred_boxes

    names = {"input_names": ["pixel_values"], "output_names": ["logits", "pred_boxes"]}
    free = {name: {0: "batch"} for group in names.values() for name in group}
    picture = torch.rand(1, 3, SIDE_PX, SIDE_PX)
    torch.onnx.export(Heads().eval(), (picture,), path, dynamic_axes=free, opset_version=17, dynamo=False, **names)


class Export(NamedTuple):
    write: Callable[[Path], None]
    layout: str | None
    preset: str


EXPORTS = {
    "yolov8": Export(partial(ultralytics, "yolov8n.yaml"), "yolov8", "yolo"),
    "yolov8-dynamic": Export(partial(ultralytics, "yolov8n.yaml", dynamic=True), "yolov8", "yolo"),
    "yolov8-seg": Export(partial(ultralytics, "yolov8n-seg.yaml"), "yolov8", "yolo"),
    "yolov8-pose": Export(partial(ultralytics, "yolov8n-pose.yaml"), "yolov8", "yolo"),
    "yolov8-obb": Export(partial(ultralytics, "yolov8n-obb.yaml"), "yolo-obb-raw", "yolo"),
    "yolov8-obb-nms": Export(partial(ultralytics, "yolov8n-obb.yaml", nms=True), "yolo-obb", "yolo"),
    "yolov8-cls": Export(partial(ultralytics, "yolov8n-cls.yaml"), None, "stretch"),
    "yolov8-nms": Export(partial(ultralytics, "yolov8n.yaml", nms=True), "yolo-nms", "yolo"),
    "yolov8-seg-nms": Export(partial(ultralytics, "yolov8n-seg.yaml", nms=True), "yolo-nms", "yolo"),
    "yolo11-pose-nms": Export(partial(ultralytics, "yolo11n-pose.yaml", nms=True, dynamic=True), "yolo-nms", "yolo"),
    "yolov10": Export(partial(ultralytics, "yolov10n.yaml", nms=False), "yolo-end-to-end", "yolo"),
    "yolo26-raw": Export(partial(ultralytics, "yolo26n.yaml"), "yolov8", "yolo"),
    "yolo26": Export(partial(ultralytics, "yolo26n.yaml", nms=False), "yolo-end-to-end", "yolo"),
    "yolo26-seg": Export(partial(ultralytics, "yolo26n-seg.yaml", nms=False), "yolo-end-to-end", "yolo"),
    "yolo26-obb": Export(partial(ultralytics, "yolo26n-obb.yaml", nms=False), "yolo-obb", "yolo"),
    "yolo26-pose": Export(partial(ultralytics, "yolo26n-pose.yaml", nms=False), "yolo-end-to-end", "yolo"),
    "ultralytics-rtdetr": Export(partial(ultralytics, "rtdetr-l.yaml"), "ultralytics-rtdetr", "stretch"),
    "ssdlite": Export(
        partial(torchvision, "ssdlite320_mobilenet_v3_large", outputs=["a", "b", "c"], num_classes=3),
        "torchvision",
        "torchvision",
    ),
    "faster-rcnn": Export(
        partial(torchvision, "fasterrcnn_mobilenet_v3_large_320_fpn", outputs=["boxes", "labels", "scores"]),
        "torchvision",
        "torchvision",
    ),
    "mask-rcnn": Export(
        partial(rcnn, "MaskRCNN", outputs=["boxes", "labels", "scores", "masks"]), "torchvision", "torchvision"
    ),
    "keypoint-rcnn": Export(
        partial(rcnn, "KeypointRCNN", outputs=["a", "b", "c", "d", "e"]),
        "torchvision",
        "torchvision",
    ),
    "hf-detr": Export(partial(transformers, "Detr", num_labels=91), "detr-softmax", "imagenet"),
    "hf-rtdetr": Export(partial(transformers, "RTDetr", num_labels=80), "detr-sigmoid", "stretch"),
    "hf-dfine": Export(partial(transformers, "DFine", num_labels=80), "detr-sigmoid", "stretch"),
}


def run(path: Path, model: ModelInfo, rounded_to: type = np.float32) -> Outputs:
    feeds = {model.inputs[0].name: noise_picture().astype(rounded_to).astype(np.float32)}
    outputs = onnxruntime.InferenceSession(path).run(None, feeds)
    return {tensor.name: output for tensor, output in zip(model.outputs, outputs, strict=True)}


def harmless(outputs: Outputs, from_rounded_input: Outputs, decoder: Decoder) -> Iterator[tuple[str, Outputs]]:
    def rounded(tensors: Outputs) -> Outputs:
        return {name: a.astype(np.float16) if a.dtype.kind == "f" else a for name, a in tensors.items()}

    yield "outputs in FP16", rounded(outputs)
    yield "input and outputs in FP16", rounded(from_rounded_input)
    axis = decoder.columns.row_axis if outputs[decoder.columns.output].ndim == 3 else 0
    yield "reordered", outputs | {name: np.flip(outputs[name], axis) for name in decoder.outputs}


def damaged(outputs: Outputs, decoder: Decoder) -> Iterator[tuple[str, Outputs]]:
    columns, rng = decoder.columns, np.random.default_rng(0)
    places = [(extra.kind, extra.output, extra.axis, extra.start) for extra in decoder.extras if extra.kind != "values"]
    if columns.angle is not None:
        places.append(("angles", columns.output, columns.row_axis, columns.angle))
    for what, name, axis, start in places:
        changes: dict[str, Callable[[Any], Any]] = {
            "zeroed": np.zeros_like,
            "inverted": (lambda values: 1 - values) if what == "mask" and start is None else np.negative,
            "noise": lambda values: rng.uniform(-1, 1, values.shape) * np.abs(values).max(),
            "from other rows": lambda values: np.roll(values, 3, axis=0),
        }
        for how, change in changes.items():
            tensor = outputs[name].copy()
            table = np.moveaxis(tensor[0], axis - 1, 0) if axis else tensor
            table[:, start:] = change(table[:, start:])
            yield f"{what} {how}", outputs | {name: tensor}


def misjudged(path: Path, model: ModelInfo, outputs: Outputs, decoder: Decoder) -> list[str]:
    """Judge changed outputs at a threshold that leaves a few detections, and list the mistakes."""
    size = SIDE_PX, SIDE_PX
    faults = list(damaged(outputs, decoder))
    if not faults:
        return ["its keypoints, masks or angles were not found"]
    threshold = float(decode(decoder, outputs, 1, size)[0].scores[:JUDGED_DETECTIONS].min())
    task = Task(tuple(outputs), True, size, 1, decoder, threshold)
    tolerances = Tolerances(TENSOR_TOLERANCES["fp16"], DETECTION_TOLERANCES["fp16"])
    mistakes = []
    for is_fault, cases in (False, harmless(outputs, run(path, model, np.float16), decoder)), (True, faults):
        for label, changed in cases:
            found = judge_outputs([Inference([0], changed)], [Inference([0], outputs)], task, tolerances)
            if found.verdict not in (("wrong",) if is_fault else ("match", "drift")):
                mistakes.append(f"{label} is {found.verdict}. {found.reason}")
    return mistakes


def signature(model: ModelInfo) -> dict[str, Any]:
    """Keep what recognition reads, and nothing about the machine that exported."""
    kept = model.replace(
        metadata={key: model.metadata[key] for key in model.metadata.keys() - {"date", "license", "docs", "author"}},
        operators={name: count for name, count in model.operators.items() if name in _TELLING_OPERATORS},
        paths_in_docs=(),
    )
    return kept.model_dump(mode="json", exclude_defaults=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", action="append", choices=EXPORTS)
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", HF_HUB_OFFLINE="1")
    os.environ["YOLO_CONFIG_DIR"] = str(folder)

    onnxruntime.set_default_logger_severity(3)
    records, failures, size = [], 0, (SIDE_PX, SIDE_PX)
    for name in arguments.only or EXPORTS:
        export, path = EXPORTS[name], folder / f"{name}.onnx"
        if not path.exists():
            # Ultralytics writes into the working folder.
            with contextlib.chdir(folder):
                export.write(path)
        model = inspect_model(path)
        outputs = run(path, model)
        decoder = recognise(model, outputs, size)
        rows = len(decode(decoder, outputs, 1, size)[0]) if decoder else 0
        layout, preset = decoder.layout if decoder else None, preset_for(model)
        has_extras = re.search("seg|pose|obb|mask|keypoint", name)
        mistakes = misjudged(path, model, outputs, decoder) if decoder and has_extras else []
        is_right = (layout, preset) == (export.layout, export.preset) and not mistakes
        failures += not is_right
        print(f"{'ok' if is_right else 'WRONG':6}{name:20}{layout or 'none':20}{preset:13}{rows} rows", flush=True)
        print("".join(f"      {mistake}\n" for mistake in mistakes), end="")
        shapes = {output: tensor.shape for output, tensor in outputs.items()}
        expected = {"name": name, "layout": export.layout, "preset": export.preset}
        records.append(expected | {"size": size, "shapes": shapes, "model": signature(model)})
    if arguments.record:
        earlier = [json.loads(line) for line in SIGNATURES.read_text().splitlines()]
        latest = {record["name"]: record for record in earlier + records}
        SIGNATURES.write_text("".join(json.dumps(record, sort_keys=True) + "\n" for record in latest.values()))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
