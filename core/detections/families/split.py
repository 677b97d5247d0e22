"""Layouts that return boxes, scores and labels in separate tensors."""

import re
from dataclasses import replace

import numpy as np

from core.detections.columns import NMS_IOU, Columns
from core.detections.evidence import Evidence, are_fractions, have_extent

_BOXES, _SCORES, _LABELS = r"^(?!raw_).*box|^dets$", r"^(?!raw_).*(score|conf)", r"label|(?<!multi)class"
_COUNT = r"num|count"


def _three_tensors(seen: Evidence, rank: int, *, vector_rank: int) -> Columns | None:
    """Map boxes of this rank and two vectors. The labels are the integer one, or else the one so named."""
    for boxes in seen.find(*[None] * (rank - 1), 4, named=_BOXES):
        vector = (*[None] * (rank - 2), seen.dim(boxes, -2), 1)[:vector_rank]
        labels = [
            name
            for name in seen.find(*vector, named=_LABELS)
            if re.search(_LABELS, name, re.I) or (seen.is_integer(name) and not re.search(_COUNT, name, re.I))
        ]
        labels = labels or _unnamed_labels(seen, [name for name in seen.find(*vector) if name != boxes])
        scores = [
            name
            for name in seen.find(*vector, named=_SCORES)
            if name not in (boxes, *labels[:1]) and not seen.is_integer(name)
        ]
        if labels and scores:
            return Columns(output=boxes, score_output=scores[0], score=0, label_output=labels[0], label=0)
    return None


def _unnamed_labels(seen: Evidence, vectors: list[str]) -> list[str]:
    """Tell float labels by their whole numbers. TensorRT's NMS plugins return them last."""
    if len(vectors) != 2:
        return []
    whole = [name for name in vectors if name in seen.outputs and not (seen.outputs[name] % 1).any()]
    return whole if len(whole) == 1 else vectors[-1:] if seen.uses("NMS.*_TRT") else []


def _has_scores(seen: Evidence, columns: Columns) -> bool:
    """Rows past the count may hold anything, and some exporters pad with -1."""
    scores, counts = (seen.outputs.get(name or "") for name in (columns.score_output, columns.count_output))
    if scores is None:
        return True
    if counts is not None and scores.ndim == 2 and counts.size == len(scores):
        scores = scores[np.arange(scores.shape[1]) < counts.reshape(-1, 1)]
    return are_fractions(np.nan_to_num(np.asarray(scores[scores != -1], np.float64)))


def stock_dfine(seen: Evidence) -> Columns | None:
    columns = _three_tensors(seen, 3, vector_rank=2)
    return columns and replace(columns, graph_nms=seen.uses("NonMaxSuppression"))


def is_stock_dfine(seen: Evidence, columns: Columns) -> str | None:
    if seen.takes("orig_target_sizes"):
        return "The model takes orig_target_sizes and returns labels, boxes and scores."
    boxes = seen.rows(columns.output)
    if _has_scores(seen, columns) and (boxes is None or have_extent(boxes[:, 2:] - boxes[:, :2])):
        return "The model returns corners, with a score and a label for each box."
    return None


def torchvision(seen: Evidence) -> Columns | None:
    columns = _three_tensors(seen, 2, vector_rank=1)
    return columns and replace(columns, units="px", graph_nms=True)


def is_torchvision(seen: Evidence, columns: Columns) -> str | None:
    if _has_scores(seen, columns):
        return "Boxes, scores and integer labels come without a batch axis."
    return None


def deepstream_split(seen: Evidence) -> Columns | None:
    columns = _three_tensors(seen, 3, vector_rank=3)
    nms_iou = None if seen.uses("GridSample") else NMS_IOU
    return columns and replace(columns, box_form="centre", nms_iou=nms_iou, graph_picks_class=True)


def is_deepstream_split(seen: Evidence, columns: Columns) -> str | None:
    if seen.shapes.keys() == {"boxes", "scores", "classes"} and _has_scores(seen, columns):
        return "The outputs are boxes, and scores and classes of one column each."
    return None


def _counted(seen: Evidence) -> Columns | None:
    columns = _three_tensors(seen, 3, vector_rank=2)
    if columns is None:
        return None
    counts = [*seen.find(None, named=_COUNT), *seen.find(None, 1, named=_COUNT)]
    count = next((name for name in counts if name not in columns.widths()), None)
    return replace(columns, count_output=count, graph_nms=True) if count else None


def efficient_nms(seen: Evidence) -> Columns | None:
    """The plugin keeps the model's order of axes, and a model that takes NHWC comes from TensorFlow."""
    columns = _counted(seen)
    return columns and replace(columns, y_first=seen.channels_last)


def is_efficient_nms(seen: Evidence, columns: Columns) -> str | None:
    if seen.uses("NMS.*_TRT"):
        return "The graph ends in a TensorRT NMS plugin."
    if seen.is_integer(columns.count_output or "") and _has_scores(seen, columns):
        return "An integer count comes with boxes, scores and classes."
    return None


def tf_ssd(seen: Evidence) -> Columns | None:
    columns = _counted(seen)
    return columns and replace(columns, y_first=True, units="norm")


def is_tf_ssd(seen: Evidence, columns: Columns) -> str | None:
    has_float_count = not seen.is_integer(columns.count_output or "") and not seen.uses("NMS.*_TRT")
    if has_float_count and (seen.channels_last or "num_detections" in (columns.count_output or "")):
        return "A float count comes with boxes, scores and classes, as from TensorFlow's object detection exporter."
    return None


def mmdeploy(seen: Evidence) -> Columns | None:
    for dets in seen.find(None, None, 5, named="^dets$"):
        for labels in seen.find(None, seen.dim(dets, 1), named="^labels$"):
            return Columns(output=dets, units="px", score=4, label_output=labels, label=0, graph_nms=True)
    return None


def is_mmdeploy(seen: Evidence, columns: Columns) -> str | None:
    if (columns.output, columns.label_output) == ("dets", "labels"):
        return "The outputs are dets, of five columns, and one label a row."
    return None


def softmax_detr(seen: Evidence) -> Columns | None:
    for boxes in seen.find(None, None, 4, named=_BOXES):
        for logits in seen.find(None, seen.dim(boxes, 1), None, named="^(pred_)?logits$|^labels$"):
            if logits != boxes and not seen.is_integer(logits):
                return Columns(
                    output=boxes,
                    box_form="centre",
                    units="norm",
                    score_output=logits,
                    classes=(0, seen.dim(logits, 2)),
                    activation="softmax",
                )
    return None


def sigmoid_detr(seen: Evidence) -> Columns | None:
    columns = softmax_detr(seen)
    return columns and replace(columns, activation="sigmoid", every_class=True)


def _is_detr(seen: Evidence, columns: Columns) -> bool:
    if "logits" in (columns.score_output or "") and "box" in columns.output:
        return seen.units(columns) != "px"
    boxes, logits = seen.rows(columns.output), seen.rows(columns.score_output or "")
    if boxes is None or logits is None or len(boxes) < 10 or not are_fractions(boxes) or are_fractions(logits):
        return False
    return _no_object_wins(seen, columns) or bool(np.median(logits.max(axis=1)) < -1)


def is_sigmoid_detr(seen: Evidence, columns: Columns) -> str | None:
    if not _is_detr(seen, columns) or _no_object_wins(seen, columns):
        return None
    logits = seen.rows(columns.score_output or "")
    if logits is not None and np.median(logits.max(axis=1)) < 0:
        return "The outputs are logits and boxes, and most queries have only negative logits."
    if seen.uses("GridSample|TopK") or (seen.row_count(columns) or 0) >= 300:
        return "The outputs are logits and boxes, from a graph with the queries or attention of RT-DETR's family."
    return None


def is_softmax_detr(seen: Evidence, columns: Columns) -> str | None:
    if not _is_detr(seen, columns):
        return None
    if _no_object_wins(seen, columns):
        return 'The outputs are logits and boxes, and the last class, "no object", wins for most queries.'
    return "The outputs are logits and boxes, from a graph with the few queries and plain attention of DETR."


def _no_object_wins(seen: Evidence, columns: Columns) -> bool:
    logits = seen.rows(columns.score_output or "")
    if logits is None or logits.shape[1] < 2:
        return False
    return bool(((logits.argmax(axis=1) == logits.shape[1] - 1) & (logits[:, -1] > 0)).mean() > 0.5)


def is_rf_detr(seen: Evidence, columns: Columns) -> str | None:
    if (columns.output, columns.score_output) == ("dets", "labels"):
        return "The outputs are dets, of four columns, and labels that hold a logit a class."
    return None
