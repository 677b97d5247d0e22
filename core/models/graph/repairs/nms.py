"""TensorRT's standard plugins for non-maximum suppression, written with plain operators.

Each gives the number of detections, and then their boxes, scores and classes, padded to a fixed number of rows.
"""

from typing import Any

import numpy as np
import onnx_ir as ir

from core.models.graph.editing import Builder

_FLOAT, _INT32 = ir.DataType.FLOAT, ir.DataType.INT32
MAX_CANDIDATES = 5000
"""EfficientNMS looks only at a picture's highest scores. It takes fewer of them on some small GPUs."""


def _setting(node: ir.Node, *names: str, default: Any) -> Any:
    value = next((node.attributes[name].value for name in names if name in node.attributes), default)
    return value[0] if isinstance(value, list | tuple) else value


class _Steps:
    """The steps that both plugins take. A candidate that is ruled out has the score minus infinity."""

    def __init__(self, node: ir.Node, add: Builder) -> None:
        self.node, self.add, self.ints = node, add, add.constant
        self.ruled_out = self.number(-np.inf)

    def number(self, value: Any) -> ir.Value:
        return self.add.constant(value, _FLOAT)

    def operand(self, position: int, *shape: int) -> ir.Value:
        return self.add("Reshape", self.add("Cast", self.node.inputs[position], to=_FLOAT), self.ints(shape))

    def size(self, value: ir.Value, axis: int) -> ir.Value:
        return self.add("Gather", self.add("Shape", value), self.ints([axis]))

    def class_numbers(self, scores: ir.Value) -> ir.Value:
        return self.add("Range", self.ints(0), self.add("Squeeze", self.size(scores, 2)), self.ints(1))

    def without_class(self, scores: ir.Value, background: int) -> ir.Value:
        is_background = self.add("Equal", self.class_numbers(scores), self.ints(background))
        return self.add("Where", is_background, self.ruled_out, scores)

    def highest(self, scores: ir.Value, count: int) -> tuple[ir.Value, ir.Value]:
        """The best scores of each row and their places, or all of them if there are fewer."""
        best = self.add("TopK", scores, self.add("Min", self.size(scores, 1), self.ints([count])), axis=1)
        node = best.producer()
        assert node is not None
        node.resize_outputs(2)
        node.outputs[1].name = f"{best.name}_places"
        return best, node.outputs[1]

    def rows(self, table: ir.Value, places: ir.Value) -> ir.Value:
        return self.add("GatherND", table, self.add("Unsqueeze", places, self.ints([-1])), batch_dims=1)

    def halves(self, boxes: ir.Value) -> tuple[ir.Value, ir.Value]:
        first, second = (self.add("Gather", boxes, self.ints(pair), axis=-1) for pair in ([0, 1], [2, 3]))
        return first, second

    def suppress(
        self, boxes: ir.Value, by_class: ir.Value, scores: ir.Value, limits: tuple[int, float, float]
    ) -> ir.Value:
        """Rule out the scores [group, box] that lose within their class. `by_class` is [group, class, box]."""
        add, (count, overlap, score) = self.add, limits
        kept = add(
            "NonMaxSuppression", boxes, by_class, self.ints([count]), self.number([overlap]), self.number([score])
        )
        places = add("Gather", kept, self.ints([0, 2]), axis=1)
        return add(
            "ScatterND", add("Expand", self.ruled_out, add("Shape", scores)), places, add("GatherND", scores, places)
        )

    def outputs(
        self, boxes: ir.Value, scores: ir.Value, classes: ir.Value, count: int, no_class: int
    ) -> list[ir.Value]:
        add = self.add
        best, places = self.highest(add("Pad", scores, self.ints([0, 0, 0, count]), self.ruled_out), count)
        found = add("Greater", best, self.ruled_out)
        places = add("Where", found, places, self.ints(0))
        return [
            add("ReduceSum", add("Cast", found, to=_INT32), self.ints([1])),
            add("Where", add("Unsqueeze", found, self.ints([-1])), self.rows(boxes, places), self.number(0)),
            add("Where", found, best, self.number(0)),
            add("Where", found, self.rows(classes, places), self.ints(no_class)),
        ]


def efficient_nms(node: ir.Node, add: Builder) -> list[ir.Value]:
    steps, ints = _Steps(node, add), add.constant
    scores, boxes = steps.operand(1, 0, 0, -1), _corners(steps, bool(_setting(node, "box_coding", default=0)))
    scores = add("Sigmoid", scores) if _setting(node, "score_activation", default=0) else scores
    scores = steps.without_class(scores, _setting(node, "background_class", default=-1))
    best, places = steps.highest(add("Reshape", scores, ints([0, -1])), MAX_CANDIDATES)
    class_count, boxes_each = steps.size(scores, 2), steps.size(boxes, 2)
    classes = add("Mod", places, class_count)
    box_places = add("Add", add("Mul", add("Div", places, class_count), boxes_each), add("Mod", classes, boxes_each))
    boxes = steps.rows(add("Reshape", boxes, ints([0, -1, 4])), box_places)

    by_class = add("Unsqueeze", best, ints([1]))
    if not _setting(node, "class_agnostic", default=0):
        own = add(
            "Equal", add("Unsqueeze", classes, ints([1])), add("Unsqueeze", steps.class_numbers(scores), ints([1]))
        )
        by_class = add("Where", own, by_class, steps.ruled_out)
    count, overlap = _setting(node, "max_output_boxes", default=100), _setting(node, "iou_threshold", default=0.5)
    # Unlike ONNX's operator, the plugin keeps a score that equals the threshold.
    least = np.nextafter(np.float32(_setting(node, "score_threshold", default=0.5)), np.float32(-np.inf))
    kept = steps.suppress(boxes, by_class, best, (count, overlap, float(least)))
    *first, classes = steps.outputs(boxes, kept, classes, count, no_class=0)
    return [*first, add("Cast", classes, to=_INT32)]


def _corners(steps: _Steps, centred: bool) -> ir.Value:
    """EfficientNMS's boxes as [batch, box, class or 1, corners]. With a third input they are offsets from anchors."""
    add = steps.add
    first, second = steps.halves(steps.operand(0, 0, 0, -1, 4))
    if len(steps.node.inputs) > 2:
        start, extent = steps.halves(steps.operand(2, 0, 0, 1, 4))
        if centred:
            first, second = add("Add", add("Mul", first, extent), start), add("Mul", add("Exp", second), extent)
        else:
            first, second = (add("Add", add(end, first, second), add(end, start, extent)) for end in ("Min", "Max"))
    if centred:
        half = add("Mul", second, steps.number(0.5))
        first, second = add("Sub", first, half), add("Add", first, half)
    return add("Concat", first, second, axis=-1)


def batched_nms(node: ir.Node, add: Builder) -> list[ir.Value]:
    steps, ints = _Steps(node, add), add.constant
    background = _setting(node, "backgroundLabelId", "background_class", default=-1)
    scores = steps.without_class(steps.operand(1, 0, 0, -1), background)
    boxes = add("Expand", steps.operand(0, 0, 0, -1, 4), add("Concat", add("Shape", scores), ints([4]), axis=0))
    count, batch = _setting(node, "keepTopK", "max_output_boxes", default=100), steps.size(scores, 0)

    def reshaped(value: ir.Value, first: ir.Value, *rest: int) -> ir.Value:
        return add("Reshape", value, add("Concat", first, ints(rest), axis=0))

    # Each class of each picture is a group of its own.
    groups = add("Mul", batch, steps.size(scores, 2))
    grouped = reshaped(add("Transpose", scores, perm=[0, 2, 1]), groups, -1)
    best, places = steps.highest(grouped, _setting(node, "topK", default=MAX_CANDIDATES))
    boxes = measured = steps.rows(reshaped(add("Transpose", boxes, perm=[0, 2, 1, 3]), groups, -1, 4), places)
    if not _setting(node, "isNormalized", default=1) and _setting(node, "caffeSemantics", default=1):
        measured = add("Add", boxes, steps.number([0, 0, 1, 1]))  # A box in pixels includes its last row and column.
    overlap = _setting(node, "iouThreshold", "iou_threshold", default=0.5)
    least = _setting(node, "scoreThreshold", "score_threshold", default=0.0)
    kept = steps.suppress(measured, add("Unsqueeze", best, ints([1])), best, (count, overlap, least))

    if _setting(node, "clipBoxes", default=1):
        boxes = add("Clip", boxes, steps.number(0), steps.number(1))
    numbers = add("Unsqueeze", steps.class_numbers(scores), ints([1]))
    classes = add("Expand", numbers, add("Concat", batch, ints([1]), steps.size(best, 1), axis=0))
    found, boxes, kept, classes = steps.outputs(
        reshaped(boxes, batch, -1, 4), reshaped(kept, batch, -1), reshaped(classes, batch, -1), count, no_class=-1
    )
    found = found if node.op_type == "BatchedNMSDynamic_TRT" else add("Reshape", found, ints([-1]))
    return [found, boxes, kept, add("Cast", classes, to=_FLOAT)]


PLUGINS = {"EfficientNMS_TRT": efficient_nms, "BatchedNMS_TRT": batched_nms, "BatchedNMSDynamic_TRT": batched_nms}
