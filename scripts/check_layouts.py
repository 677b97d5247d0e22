"""Export untrained detectors with their real exporters, and check that each one's layout is recognised.

Run it from the checkout, in an environment that has trtdiff's dependencies and also torch, torchvision, ultralytics,
transformers and onnxslim. Nothing is downloaded.

    python -m scripts.check_layouts FOLDER [--only NAME]... [--record]

Exports are kept in FOLDER and reused. `--record` saves their signatures for the test suite.
"""

import argparse
import contextlib
import json
import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from core.detections.decode import decode
from core.detections.recognise import preset_for, recognise
from core.models.info import ModelInfo
from core.models.inspect import inspect_model

SIGNATURES = Path(__file__).parent.parent / "tests" / "core" / "detections" / "exports.jsonl"
SIDE_PX = 160
_TELLING_OPERATORS = ("Exp", "GridSample", "NonMaxSuppression", "Softmax", "TopK")


def ultralytics(config: str, path: Path, **options: Any) -> None:
    import ultralytics

    model = (ultralytics.RTDETR if "rtdetr" in config else ultralytics.YOLO)(config)
    shutil.move(model.export(format="onnx", imgsz=SIDE_PX, opset=17, **options), path)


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
    "yolov8-obb": Export(partial(ultralytics, "yolov8n-obb.yaml"), None, "yolo"),
    "yolov8-cls": Export(partial(ultralytics, "yolov8n-cls.yaml"), None, "stretch"),
    "yolov8-nms": Export(partial(ultralytics, "yolov8n.yaml", nms=True), "yolo-nms", "yolo"),
    "yolov8-seg-nms": Export(partial(ultralytics, "yolov8n-seg.yaml", nms=True), "yolo-nms", "yolo"),
    "yolo11-pose-nms": Export(partial(ultralytics, "yolo11n-pose.yaml", nms=True, dynamic=True), "yolo-nms", "yolo"),
    "yolov10": Export(partial(ultralytics, "yolov10n.yaml", nms=False), "yolo-end-to-end", "yolo"),
    "yolo26-raw": Export(partial(ultralytics, "yolo26n.yaml"), "yolov8", "yolo"),
    "yolo26": Export(partial(ultralytics, "yolo26n.yaml", nms=False), "yolo-end-to-end", "yolo"),
    "yolo26-seg": Export(partial(ultralytics, "yolo26n-seg.yaml", nms=False), "yolo-end-to-end", "yolo"),
    "yolo26-obb": Export(partial(ultralytics, "yolo26n-obb.yaml", nms=False), None, "yolo"),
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
    "hf-detr": Export(partial(transformers, "Detr", num_labels=91), "detr-softmax", "imagenet"),
    "hf-rtdetr": Export(partial(transformers, "RTDetr", num_labels=80), "detr-sigmoid", "stretch"),
    "hf-dfine": Export(partial(transformers, "DFine", num_labels=80), "detr-sigmoid", "stretch"),
}


def run(path: Path, model: ModelInfo) -> dict[str, Any]:
    picture = np.random.default_rng(0).random((1, 3, SIDE_PX, SIDE_PX), np.float32)
    outputs = onnxruntime.InferenceSession(path).run(None, {model.inputs[0].name: picture})
    return {tensor.name: output for tensor, output in zip(model.outputs, outputs, strict=True)}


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
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", action="append", choices=EXPORTS)
    choice.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", HF_HUB_OFFLINE="1")
    os.environ["YOLO_CONFIG_DIR"] = str(folder)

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
        is_right = (layout, preset) == (export.layout, export.preset)
        failures += not is_right
        print(f"{'ok' if is_right else 'WRONG':6}{name:20}{layout or 'none':20}{preset:13}{rows} rows", flush=True)
        shapes = {output: tensor.shape for output, tensor in outputs.items()}
        expected = {"name": name, "layout": export.layout, "preset": export.preset}
        records.append(expected | {"size": size, "shapes": shapes, "model": signature(model)})
    if arguments.record:
        SIGNATURES.write_text("".join(json.dumps(record, sort_keys=True) + "\n" for record in records))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
