"""Layouts whose finished rows come in one tensor. Most share the shape [batch, 300, 6]."""

import re
from dataclasses import replace

from core.detections.columns import NMS_IOU, Columns
from core.detections.decode import strides_for
from core.detections.evidence import Evidence
from core.detections.metadata import declared_names, export_fraction

_ULTRALYTICS_MIN_SCORE = 0.25
_MAX_QUERIES = 1000


def _table(seen: Evidence, *, has_extras: bool = False) -> str | None:
    """Find the tensor of six columns, or of more where masks or keypoints may follow."""
    for name in seen.find(None, None, None, named="^output0?$"):
        width = seen.dim(name, 2)
        if width is None or width == 6 or (has_extras and width > 6):
            return name
    return None


def is_ultralytics_rtdetr(seen: Evidence) -> bool:
    """Go by the metadata where it names a family, since some YOLOs upsample with GridSample too."""
    family = seen.model.metadata.get("head") or seen.model.metadata.get("description", "")
    if re.search("rt-?detr", family, re.I):
        return True
    is_yolo = "head" in seen.model.metadata or "yolo" in family.lower()
    return not is_yolo and seen.uses("GridSample") and "output0" in seen.find(None, 300, None)


def fused_dfine(seen: Evidence) -> Columns | None:
    name = _table(seen)
    return Columns(output=name, label=0, score=1, box=(2, 3, 4, 5)) if name else None


def is_fused_dfine(seen: Evidence, columns: Columns) -> str | None:
    if seen.values_fit(columns):
        return "Column 0 holds whole numbers, column 1 scores, and the other four the corners of a box."
    has_its_names = seen.takes("images") and list(seen.shapes) == ["output"] and not seen.uses("NonMaxSuppression")
    has_queries = seen.row_count(columns) == 300 or seen.uses("GridSample")
    if seen.values_fit(columns) is None and has_its_names and has_queries:
        return "The input is named images and the only output is named output, as in the fused D-FINE export."
    return None


def end_to_end(seen: Evidence) -> Columns | None:
    name = _table(seen, has_extras=True)
    return Columns(output=name, score=4, label=5) if name else None


def is_end_to_end(seen: Evidence, columns: Columns) -> str | None:
    task, width, rows = seen.model.metadata.get("task"), seen.width(columns), seen.row_count(columns)
    is_raw = strides_for(width, seen.size) or strides_for(rows, seen.size) or strides_for((rows or 0) // 3, seen.size)
    if task == "obb" or (is_raw and not seen.uses("TopK|NonMaxSuppression")):
        return None
    if seen.values_fit(columns):
        return "Each row holds the corners of a box, a score and a whole-number class."
    if seen.values_fit(columns) is None and (task or columns.output == "output0") and (width == 6 or (task and width)):
        return "The output has the name and shape of an Ultralytics export that selects its own rows."
    return None


def embedded_nms(seen: Evidence) -> Columns | None:
    columns = end_to_end(seen)
    if columns is None:
        return None
    is_ultralytics = "task" in seen.model.metadata or columns.output == "output0"
    return replace(
        columns,
        graph_nms=True,
        graph_picks_class=True,
        graph_nms_iou=export_fraction(seen.model, "iou"),
        graph_min_score=export_fraction(seen.model, "conf") or (_ULTRALYTICS_MIN_SCORE if is_ultralytics else None),
    )


def is_embedded_nms(seen: Evidence, columns: Columns) -> str | None:
    if not is_end_to_end(seen, columns):
        return None
    if seen.uses("NonMaxSuppression"):
        return "The graph runs NMS, and each row holds the corners of a box, a score and a class."
    tensor = seen.outputs.get(columns.output)
    if tensor is not None and tensor.size and not tensor[:, -1].any() and not seen.uses("TopK"):
        return "Rows of corners, score and class are padded with zeros, as after NMS."
    return None


def rtdetr_top(seen: Evidence) -> Columns | None:
    name = _table(seen)
    return Columns(output=name, box_form="centre", score=4, label=5) if name else None


def is_rtdetr_top(seen: Evidence, columns: Columns) -> str | None:
    fits = seen.values_fit(columns)
    if seen.units(columns) == "px":
        return None
    if is_ultralytics_rtdetr(seen) and (fits or (fits is None and seen.width(columns) == 6)):
        return "The model is an Ultralytics RT-DETR, and the six columns end in a score and a class."
    if fits and not seen.values_fit(replace(columns, box_form="corners")):
        return "Each row holds a centre and a size within 0..1, a score and a whole-number class."
    return None


def rtdetr_classes(seen: Evidence) -> Columns | None:
    for name in seen.find(None, None, None, named="^output0$"):
        if (width := seen.dim(name, 2)) and width > 4:
            return Columns(output=name, box_form="centre", units="norm", classes=(4, width))
    return None


def is_rtdetr_classes(seen: Evidence, columns: Columns) -> str | None:
    fits = seen.values_fit(columns)
    if is_ultralytics_rtdetr(seen) and fits is not False and seen.width(columns) == 4 + len(declared_names(seen.model)):
        return "The model is an Ultralytics RT-DETR, and each row holds a box and a score a class."
    has_queries = seen.row_count(columns) == 300 and (columns.output == "output0" or seen.uses("GridSample"))
    if fits and has_queries and seen.units(columns) == "norm":
        return "Each of the 300 rows holds a box and a score a class, all within 0..1."
    return None


def deepstream(seen: Evidence) -> Columns | None:
    name = _table(seen)
    if name is None:
        return None
    rows = seen.dim(name, 1) or 0
    is_grid = strides_for(rows, seen.size) or strides_for(rows // 3, seen.size) or rows > _MAX_QUERIES
    nms_iou = NMS_IOU if is_grid and not seen.uses("TopK") else None
    return Columns(output=name, score=4, label=5, nms_iou=nms_iou, graph_picks_class=True)


def is_deepstream(seen: Evidence, columns: Columns) -> str | None:
    fits = seen.values_fit(columns)
    has_its_names = seen.takes("input") and list(seen.shapes) == ["output"] and not seen.uses("NonMaxSuppression")
    if has_its_names and (fits or (fits is None and seen.width(columns) == 6)):
        return "The tensors are named input and output, and each row holds corners, a score and a class."
    if fits and columns.nms_iou and not seen.uses("NonMaxSuppression"):
        return "Every grid cell has a row of corners, a score and a whole-number class."
    return None


def yolov7_nms(seen: Evidence) -> Columns | None:
    for name in seen.find(None, 7, named="^output$"):
        return Columns(
            output=name, batch_index=0, box=(1, 2, 3, 4), label=5, score=6, graph_nms=True, graph_picks_class=True
        )
    return None


def is_yolov7_nms(seen: Evidence, columns: Columns) -> str | None:
    fits = seen.values_fit(columns)
    if fits or (fits is None and seen.uses("NonMaxSuppression") and len(seen.shapes) == 1):
        return "All pictures share one table of seven columns: picture, corners, class and score."
    return None
