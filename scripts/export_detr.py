"""Export facebook/detr-resnet-50, a real detector to try trtdiff on, and save four photographs beside it.

Usage: python scripts/export_detr.py FOLDER
Needs torch, transformers, timm, onnx, scikit-image and pillow, and downloads about 170 MB of weights.

The model takes pictures stretched to 640 × 640 and normalised with ImageNet's mean and deviation.
"""

import argparse
import shutil
from importlib.resources import as_file, files
from pathlib import Path

import onnx
import torch
from transformers import DetrConfig, DetrForObjectDetection

CHECKPOINT = "facebook/detr-resnet-50"
PICTURES = ("chelsea.png", "coffee.png", "motorcycle_left.png", "brick.png")
SIZE = 640


class Outputs(torch.nn.Module):
    """Leaves out the hidden states that the model also returns."""

    def __init__(self, model: DetrForObjectDetection) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        result = self.model(pixel_values=pixel_values)
        return result.logits, result.pred_boxes


def export(out: Path) -> None:
    config = DetrConfig.from_pretrained(CHECKPOINT)
    # The checkpoint holds the backbone's weights too, so timm need not download its own.
    config.use_pretrained_backbone = False
    model = DetrForObjectDetection.from_pretrained(CHECKPOINT, config=config, attn_implementation="eager")
    widths = {"logits": config.num_labels + 1, "pred_boxes": 4}
    with torch.no_grad():
        torch.onnx.export(
            Outputs(model).eval(),
            (torch.zeros(1, 3, SIZE, SIZE),),
            out,
            input_names=["pixel_values"],
            output_names=list(widths),
            dynamic_axes={name: {0: "batch"} for name in ("pixel_values", *widths)},
            opset_version=17,
            dynamo=False,
        )
    exported = onnx.load(out)
    # The exporter leaves sizes symbolic that are in fact fixed.
    for output in exported.graph.output:
        shape = ["batch", config.num_queries, widths[output.name]]
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape))
    onnx.helper.set_model_props(exported, {"names": repr(dict(sorted(config.id2label.items())))})
    onnx.save(exported, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=f"Export {CHECKPOINT} to ONNX.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name in PICTURES:
        with as_file(files("skimage") / "data" / name) as picture:
            shutil.copyfile(picture, folder / name)
    export(folder / "detr-resnet-50.onnx")


if __name__ == "__main__":
    main()
