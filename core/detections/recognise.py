"""Choose a model's preprocessing and decoder, or check the user's choice."""

from dataclasses import replace

import numpy as np

from core.detections.boxes import Floats, Size
from core.detections.columns import Columns
from core.detections.columns_text import PREFIX, parse_columns
from core.detections.decode import ClassIds, Decoder, Outputs, Shape, as_rows, spell_shape, strides_for
from core.detections.evidence import Evidence, declared_shape
from core.detections.extras import Extra
from core.detections.families.tables import is_ultralytics_rtdetr
from core.detections.find_extras import find_extras
from core.detections.layouts import BY_HAND, LAYOUTS
from core.errors import Refused
from core.models.info import ModelInfo

_USUAL_SIZE = (640, 640)
_COCO_BY_CLASS_COUNT: dict[int, ClassIds] = {80: "coco80", 91: "coco91"}
_LAST_COCO_ID = {"coco80": 79, "coco91": 90}
_HIGH_COCO_ID = 60
"""Custom models seldom have this many classes."""
_SELECTS_BY_VALUE = "NonMax|NonZero|Compress|Unique|Greater|Less|Loop|If|Scan|NMS|::"
"""Operators after which a tensor's length can depend on the picture. The last stands for any plugin."""


def recognise(model: ModelInfo, outputs: Outputs | None, size: Size) -> Decoder | None:
    """Guess the layout from the signature and the reference's outputs for one batch. None means unknown."""
    seen = Evidence(model, outputs or {}, size)
    if seen.picture is None:
        return None
    for name, layout in LAYOUTS.items():
        columns = layout.columns(seen)
        if columns and not _why_unfit(seen, columns) and (reason := layout.reason(seen, columns)):
            return _decoder(name, reason, columns, seen)
    return None


def check_layout_name(text: str) -> None:
    """Refuse text that is neither a layout's name nor a well-formed mapping of columns."""
    if text.startswith(PREFIX):
        parse_columns(text)
    elif text not in LAYOUTS:
        raise Refused(
            f"There is no layout named {text[:80]}. Choose one of {', '.join(sorted(LAYOUTS))}, "
            f"or name the columns, as in {PREFIX}label,score,x1,y1,x2,y2."
        )


def decoder_named(text: str, model: ModelInfo, outputs: Outputs | None, size: Size) -> Decoder:
    """Make the decoder that the user asked for, by a layout's name or as `columns:` text."""
    check_layout_name(text)
    seen = Evidence(model, outputs or {}, size)
    if text in LAYOUTS:
        columns = LAYOUTS[text].columns(seen)
        problem = _why_unfit(seen, columns) if columns else f"it reads {LAYOUTS[text].needs}"
        name, reason = text, "You chose this layout."
    else:
        columns = _with_output(seen, parse_columns(text))
        problem = _why_unfit(seen, columns)
        name, reason = BY_HAND, "You mapped the columns."
    if columns and not problem and (doubt := _contradiction(seen, columns)):
        raise Refused(f"The layout {text[:200]} does not fit the reference's values: {doubt}.")
    if columns is None or problem:
        found = ", ".join(f"{output} {spell_shape(shape)}" for output, shape in list(seen.shapes.items())[:8])
        raise Refused(
            f"The layout {text[:200]} does not fit this model: {problem}, and the model returns {found}. "
            "Choose another layout, or leave it out to have it recognised."
        )
    return _decoder(name, reason, columns, seen)


def preset_for(model: ModelInfo, layout: str | None = None) -> str:
    """Name the preprocessing that suits the model, from its signature and the layout that the user chose, if any."""
    seen = Evidence(model, {}, _USUAL_SIZE)
    if seen.picture and (shape := declared_shape(seen.picture)):
        height, width = shape[-3:-1] if seen.channels_last else shape[-2:]
        seen = Evidence(model, {}, (width or _USUAL_SIZE[0], height or _USUAL_SIZE[1]))
    if layout is None or layout not in LAYOUTS:
        if "task" in model.metadata and "stride" in model.metadata:
            return "stretch" if is_ultralytics_rtdetr(seen) or model.metadata["task"] == "classify" else "yolo"
        decoder = recognise(model, None, seen.size)
        if decoder is None:
            return _preset_by_names(seen)
        layout = decoder.layout
    if layout.startswith("deepstream") and seen.uses("GridSample"):
        return "stretch"
    if layout == "efficient-nms" and seen.channels_last:
        return "tf-ssd"
    # Deformable and Conditional DETR have sigmoid heads too, but keep DETR's 91 classes and its normalisation.
    if layout == "detr-sigmoid" and any(seen.dim(name, -1) == 91 for name in seen.shapes):
        return "imagenet"
    return LAYOUTS[layout].preset


def _preset_by_names(seen: Evidence) -> str:
    if seen.picture and seen.picture.dtype == "uint8" and seen.channels_last:
        return "tf-ssd"
    if seen.takes("images") and seen.find(None, None, None) and not seen.uses("GridSample"):
        return "yolo"
    is_classifier = bool(seen.find(None, None) or seen.find(None, None, 1, 1))
    return "imagenet" if is_classifier or seen.takes("pixel_values") else "stretch"


def _with_output(seen: Evidence, columns: Columns) -> Columns:
    """Fill in the output that a mapping leaves out, preferring one of exactly its width."""
    if columns.output:
        return columns
    candidates = [replace(columns, output=name) for name in seen.shapes]
    fitting = [candidate for candidate in candidates if not _why_unfit(seen, candidate)] or candidates
    return min(fitting, key=lambda candidate: seen.width(candidate) != candidate.widths()[candidate.output])


def _why_unfit(seen: Evidence, columns: Columns) -> str | None:
    """Say why the outputs cannot be read through this mapping."""
    for name in [*columns.widths(), *filter(None, [columns.count_output])]:
        if name not in seen.shapes:
            return f"it reads an output named {name}"
    shapes = _shapes(seen, columns)
    rank, rows = len(shapes[columns.output]), seen.row_count(columns)
    if rank not in (2, 3) or (rank == 3 and columns.batch_index is not None):
        return f"it reads boxes from {'[rows, columns]' if columns.batch_index is not None else 'a table of rows'}"
    for name, needed in columns.widths().items():
        shape = shapes[name]
        if len(shape) == rank - 1:
            shape = (*shape, 1)
        elif columns.row_axis_of(name) == 2:
            shape = (*shape[:-2], *shape[:-3:-1])
        if len(shape) != rank or (None not in (rows, shape[-2]) and shape[-2] != rows):
            return f"it needs one row of {name} for each box"
        if columns.activation == "softmax" and columns.classes and name == (columns.score_output or columns.output):
            # Softmax over a single column would leave no class beside "no object".
            needed = max(needed, columns.classes[0] + 2)
        if shape[-1] is not None and shape[-1] < needed:
            return f"it reads {needed} columns of {name}"
    if columns.box_form == "grid" and not strides_for(rows, seen.size):
        return f"it needs one row for each grid cell of a {seen.size[0]} × {seen.size[1]} input"
    return None


def _contradiction(seen: Evidence, columns: Columns) -> str | None:
    """Catch a mapping that takes coordinates for scores or labels. It would pass an engine that detects nothing."""

    def values(name: str | None, chosen: slice) -> Floats:
        name = name or columns.output
        if name not in seen.outputs or columns.output not in seen.outputs:
            return np.zeros(0)
        table = as_rows(columns, seen.outputs, name)[..., chosen]
        counts = seen.outputs.get(columns.count_output or "")
        if counts is not None and table.ndim == 3 and len(table):
            # Rows past the count may hold anything.
            table = table[0][np.arange(table.shape[1]) < counts.ravel()[:1].sum()]
        return np.asarray(table[np.isfinite(table)], np.float64)

    if columns.label is not None and (values(columns.label_output, slice(columns.label, columns.label + 1)) % 1).any():
        return "the labels are not whole numbers"
    spans = [slice(columns.score, columns.score + 1)] if columns.score is not None else []
    spans += [slice(*columns.classes)] if columns.classes else []
    if columns.activation == "none" and any((values(columns.score_output, span) > 1.001).any() for span in spans):
        return "the scores go above 1"
    return None


def _shapes(seen: Evidence, columns: Columns) -> dict[str, Shape]:
    """The shapes of the tensors that hold rows. Behind a plugin even the rank is undeclared, so assume the usual."""
    usual = {name: (None,) * (3 if name == columns.output or columns.classes else 2) for name in columns.widths()}
    return {name: usual[name] if (shape := seen.shapes[name]) is None else shape for name in usual}


def _decoder(layout: str, reason: str, columns: Columns, seen: Evidence) -> Decoder:
    usually_fractions = layout in ("dfine-fused", "ultralytics-rtdetr") or columns.y_first
    columns = replace(columns, units=columns.units or seen.units(columns) or ("norm" if usually_fractions else "px"))
    is_padded = columns.label is not None and columns.row_axis == 1 and len(seen.shapes[columns.output] or ()) == 3
    if is_padded and not columns.count_output and (count := seen.count_for(columns.output)) not in columns.widths():
        columns = replace(columns, count_output=count, graph_nms=columns.graph_nms or bool(count))
    extras = find_extras(seen, columns)
    picture = declared_shape(seen.picture) if seen.picture else None
    rows_follow_size = bool(columns.nms_iou and picture and None in picture[1:])
    shapes = _expected_shapes(seen, columns, extras, rows_follow_size=rows_follow_size)
    return Decoder(
        layout=layout,
        reason=reason,
        columns=columns,
        shapes=shapes,
        positional=tuple(name for name in seen.shapes if name not in shapes),
        class_ids=_class_ids(seen, columns, LAYOUTS[layout].class_ids if layout in LAYOUTS else "coco80"),
        extras=extras,
        rows_follow_size=rows_follow_size,
    )


def _expected_shapes(
    seen: Evidence, columns: Columns, extras: tuple[Extra, ...], *, rows_follow_size: bool
) -> dict[str, Shape]:
    """Free the batch, and the number of rows where it depends on the picture."""
    shapes = _shapes(seen, columns)
    rank = len(shapes[columns.output])
    declared = next(declared_shape(tensor) for tensor in seen.model.outputs if tensor.name == columns.output)
    row_axis = rank - 1 if columns.row_axis == 2 else rank - 2
    rows_vary = declared != (*(declared or ())[:row_axis], seen.row_count(columns), *(declared or ())[row_axis + 1 :])
    # Exporters often leave the rows unnamed or symbolic where only the input's size decides them.
    may_select_rows = rank == 2 or columns.graph_nms or seen.uses(_SELECTS_BY_VALUE)
    rows_vary = rows_vary and (may_select_rows or rows_follow_size or columns.output not in seen.outputs)
    expected: dict[str, Shape] = {}
    for name, shape in shapes.items():
        free = {0} if rank == 3 else set()
        if rows_vary and columns.box_form != "grid":
            free.add(rank - 1 if len(shape) == rank and columns.row_axis_of(name) == 2 else rank - 2)
        expected[name] = tuple(None if axis in free else size for axis, size in enumerate(shape))
    for extra in extras:
        if extra.start is None:
            # The judge holds the other axes against the reference's, picture by picture.
            expected[extra.output] = (None,) * len(seen.shapes[extra.output] or ())
    if columns.count_output:
        expected[columns.count_output] = (None, 1)[: len(seen.shapes[columns.count_output] or (None, 1))]
    return expected


def _class_ids(seen: Evidence, columns: Columns, usual: ClassIds) -> ClassIds | None:
    if columns.classes:
        start, stop = columns.classes
        name = columns.score_output or columns.output
        stop = stop or seen.dim(name, -2 if columns.row_axis_of(name) == 2 else -1) or 0
        return _COCO_BY_CLASS_COUNT.get(stop - start - (columns.activation == "softmax"))
    if columns.label is None or (tensor := seen.outputs.get(columns.label_output or columns.output)) is None:
        return None
    if tensor.ndim == len(seen.shapes[columns.output] or ()):
        tensor = tensor.take(columns.label, axis=-2 if columns.row_axis == 2 else -1)
    return usual if _HIGH_COCO_ID <= np.max(tensor, initial=0) <= _LAST_COCO_ID[usual] else None
