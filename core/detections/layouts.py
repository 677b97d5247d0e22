"""The known layouts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from core.detections.columns import Columns
from core.detections.decode import ClassIds
from core.detections.evidence import Evidence
from core.detections.families import common, grids, rotated, split, tables

BY_HAND = "columns"
"""The layout's name in a decoder whose columns the user mapped."""


@dataclass(frozen=True)
class Layout:
    """One way in which exporters arrange detections."""

    title: str
    needs: str
    """The outputs it reads, for messages."""
    preset: str
    """The preprocessing that its family usually takes."""
    columns: Callable[[Evidence], Columns | None]
    """Maps any outputs of suitable shapes, so that a user can force the layout."""
    reason: Callable[[Evidence, Columns], str | None]
    """Says why this is the layout, or None if nothing speaks for it."""
    class_ids: ClassIds = "coco80"
    """How its family numbers COCO's classes."""


# Names are permanent, since stored comparisons hold them. The first layout that finds a reason wins.
LAYOUTS: Mapping[str, Layout] = {
    "tf-ssd": Layout(
        "TensorFlow SSD", "a count, boxes [B, K, 4], scores and classes [B, K]", "tf-ssd",
        split.tf_ssd, split.is_tf_ssd, "coco91",
    ),
    "efficient-nms": Layout(
        "EfficientNMS, BatchedNMS or YOLO-NAS", "a count, boxes [B, K, 4], scores and classes [B, K]", "yolo",
        split.efficient_nms, split.is_efficient_nms,
    ),
    "mmdeploy": Layout(
        "MMDeploy", "dets [B, K, 5] and labels [B, K]", "mmdeploy",
        split.mmdeploy, split.is_mmdeploy,
    ),
    "rf-detr": Layout(
        "RF-DETR", "boxes [B, Q, 4] and logits [B, Q, C]", "imagenet",
        split.sigmoid_detr, split.is_rf_detr, "coco91",
    ),
    "detr-sigmoid": Layout(
        "Hugging Face RT-DETR or D-FINE (sigmoid)", "boxes [B, Q, 4] and logits [B, Q, C]", "stretch",
        split.sigmoid_detr, split.is_sigmoid_detr,
    ),
    "detr-softmax": Layout(
        "Hugging Face DETR (softmax)", "boxes [B, Q, 4] and logits [B, Q, C+1]", "imagenet",
        split.softmax_detr, split.is_softmax_detr, "coco91",
    ),
    "dfine": Layout(
        "Stock RT-DETR, D-FINE or DEIM", "boxes [B, K, 4], scores and labels [B, K]", "stretch",
        split.stock_dfine, split.is_stock_dfine,
    ),
    "torchvision": Layout(
        "torchvision", "boxes [n, 4], scores and labels [n]", "torchvision",
        split.torchvision, split.is_torchvision, "coco91",
    ),
    "deepstream-split": Layout(
        "DeepStream-Yolo, three outputs", "boxes [B, A, 4], scores and classes [B, A, 1]", "deepstream",
        split.deepstream_split, split.is_deepstream_split,
    ),
    "boxes-and-scores": Layout(
        "Boxes beside class scores", "boxes [B, A, 4] and scores [B, A, C], either of them transposed", "stretch",
        common.boxes_and_scores, common.is_boxes_and_scores,
    ),
    "deepstream": Layout(
        "DeepStream-Yolo", "one output [B, rows, 6]", "deepstream",
        tables.deepstream, tables.is_deepstream,
    ),
    "dfine-fused": Layout(
        "Fused D-FINE", "one output [B, K, 6]", "dfine-fused",
        tables.fused_dfine, tables.is_fused_dfine,
    ),
    "ultralytics-rtdetr": Layout(
        "Ultralytics RT-DETR", "one output [B, K, 6]", "stretch",
        tables.rtdetr_top, tables.is_rtdetr_top,
    ),
    "ultralytics-rtdetr-raw": Layout(
        "Ultralytics RT-DETR, a score a class", "one output [B, Q, 4+C]", "stretch",
        tables.rtdetr_classes, tables.is_rtdetr_classes,
    ),
    "yolo-obb-raw": Layout(
        "YOLO with rotated boxes, raw", "one output [B, 4+C+1, A]", "yolo",
        rotated.raw, rotated.is_raw,
    ),
    "yolo-obb": Layout(
        "YOLO with rotated boxes", "one output [B, K, 7]", "yolo",
        rotated.selected, rotated.is_selected,
    ),
    "yolov8": Layout(
        "YOLOv8, 11 or 26, raw", "one output [B, 4+C, A]", "yolo",
        grids.yolov8, grids.is_yolov8,
    ),
    "yolo-nms": Layout(
        "YOLO with NMS in the graph", "one output [B, K, 6 or more]", "yolo",
        tables.embedded_nms, tables.is_embedded_nms,
    ),
    "yolo-end-to-end": Layout(
        "YOLOv10 or 26, end to end", "one output [B, K, 6 or more]", "yolo",
        tables.end_to_end, tables.is_end_to_end,
    ),
    "yolov5": Layout(
        "YOLOv5 or 7, raw", "one output [B, 3A, 5+C]", "yolo",
        grids.yolov5, grids.is_yolov5,
    ),
    "yolov7-nms": Layout(
        "YOLOv7 with NMS in the graph", "one output [n, 7]", "yolo",
        tables.yolov7_nms, tables.is_yolov7_nms,
    ),
    "yolox": Layout(
        "YOLOX", "one output [B, A, 5+C]", "yolox",
        grids.yolox, grids.is_yolox,
    ),
    "yolox-decoded": Layout(
        "YOLOX, decoded in the graph", "one output [B, A, 5+C]", "yolox",
        grids.yolox_decoded, grids.is_yolox_decoded,
    ),
    "flat-rows": Layout(
        "One table for all pictures", "a table [n, 6] or [n, 7], and perhaps a count", "stretch",
        common.flat_rows, common.is_flat_rows,
    ),
}  # fmt: skip


def layout_title(name: str) -> str:
    return LAYOUTS[name].title if name in LAYOUTS else "Columns mapped by hand"
