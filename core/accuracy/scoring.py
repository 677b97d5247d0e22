"""COCO's mAP from pycocotools, and how far a difference between two mAPs can be trusted.

The uncertainty comes from a jackknife: the pictures are dealt into groups, and mAP is computed again without each
group. Two cells leave out the same groups, so what makes a picture hard for both does not count as uncertainty.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from core.accuracy.truth import Truth
from core.detections.boxes import Detections
from runners.records import Record

GROUPS = 20
CONFIDENCE = 0.95
CLASSES_NAMED = 3
SMALLEST_MOVE = 0.0005
"""A smaller one would be shown as zero."""


class Accuracy(Record):
    map: float
    """Averaged over the classes, and over overlaps from 0.5 to 0.95."""
    by_class: dict[str, float]
    pictures: int
    without_group: tuple[float | None, ...]
    """The mAP with each group of pictures left out. None where that leaves no objects."""


class Change(NamedTuple):
    """How one cell's mAP differs from another's."""

    by: float
    margin: float | None
    """Half the width of the confidence interval. None where too few pictures have objects."""
    classes: dict[str, float]
    """Those that moved most."""

    @property
    def text(self) -> str:
        margin = "± an unknown margin" if self.margin is None else f"± {self.margin:.4f}"
        return f"{self.by:+.4f} {margin}"

    @property
    def classes_text(self) -> str:
        moved = ", ".join(f"{name} {by:+.3f}" for name, by in self.classes.items())
        return moved and f"Moved most: {moved}."


def change(before: Accuracy, after: Accuracy) -> Change:
    from scipy.special import stdtrit

    pairs = zip(before.without_group, after.without_group, strict=True)
    gaps = [new - old for old, new in pairs if old is not None and new is not None]
    margin = None
    if len(gaps) == len(before.without_group) > 1:
        margin = float(stdtrit(len(gaps) - 1, (1 + CONFIDENCE) / 2) * math.sqrt((len(gaps) - 1) * np.var(gaps)))
    moves = {name: after.by_class[name] - old for name, old in before.by_class.items()}
    most = sorted((name for name in moves if abs(moves[name]) >= SMALLEST_MOVE), key=lambda name: -abs(moves[name]))
    return Change(after.map - before.map, margin, {name: moves[name] for name in most[:CLASSES_NAMED]})


def score(truth: Truth, names: Mapping[int, str], found: Mapping[int, Detections]) -> Accuracy:
    """`found` has each sample's detections, in the picture's pixels and with the annotations' class ids."""
    evaluation = _evaluated(truth, found)
    by_picture, count = evaluation.evalImgs, len(truth.pictures)

    def precisions(left_out: int | None) -> dict[int, float]:
        evaluation.evalImgs = [None if at % count % GROUPS == left_out else one for at, one in enumerate(by_picture)]
        evaluation.accumulate()
        means = evaluation.eval["precision"].mean(axis=(0, 1, 3, 4))
        return {label: float(mean) for label, mean in zip(truth.labels, means, strict=True) if mean >= 0}

    def mean(by_class: Mapping[int, float]) -> float | None:
        return sum(by_class.values()) / len(by_class) if by_class else None

    whole = precisions(None)
    return Accuracy(
        map=mean(whole) or 0,
        by_class={names[label]: value for label, value in whole.items()},
        pictures=count,
        without_group=tuple(mean(precisions(group)) for group in range(min(GROUPS, count))),
    )


def _evaluated(truth: Truth, found: Mapping[int, Detections]) -> Any:
    from pycocotools import coco, cocoeval

    # It reports its progress with print. Redirecting standard output would affect every thread.
    for module in coco, cocoeval:
        vars(module)["print"] = lambda *_: None

    def dataset(rows: list[dict[str, Any]]) -> Any:
        made = coco.COCO()
        made.dataset = {
            "images": [{"id": at} for at in range(len(truth.pictures))],
            "categories": [{"id": label} for label in truth.labels],
            "annotations": [row | {"id": id_, "area": 1} for id_, row in enumerate(rows, 1)],
        }
        made.createIndex()
        return made

    objects, detections = [], []
    for at, picture in enumerate(truth.pictures):
        for box in picture.boxes:
            objects.append({"image_id": at, "category_id": box.label, "bbox": list(box.xywh), "iscrowd": box.crowd})
        rows = found[picture.sample]
        xywh = np.hstack([rows.xyxy[:, :2], np.maximum(rows.xyxy[:, 2:] - rows.xyxy[:, :2], 0)])
        for label, bbox, value in zip(rows.labels.tolist(), xywh.tolist(), rows.scores.tolist(), strict=True):
            detections.append({"image_id": at, "category_id": label, "bbox": bbox, "score": value})
    evaluation = cocoeval.COCOeval(dataset(objects), dataset(detections), "bbox")
    # Only the headline figure is wanted: objects of every size, and the highest limit on detections.
    params = evaluation.params
    params.areaRng, params.maxDets = params.areaRng[:1], params.maxDets[-1:]
    evaluation.evaluate()
    return evaluation
