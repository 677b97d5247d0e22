"""Columns that a user maps by hand: reading them from text, and checking them."""

import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from core.detections.columns import NMS_IOU, Columns
from core.errors import Refused

PREFIX = "columns:"

_EXAMPLE = "columns:label,score,x1,y1,x2,y2"
_CORNERS, _CENTRE = ("x1", "y1", "x2", "y2"), ("cx", "cy", "w", "h")
_WORDS = (*_CORNERS, *_CENTRE, "score", "label", "batch", "classes", "angle")
_SWITCHES: dict[str, dict[str, Any]] = {
    "px": {"units": "px"},
    "norm": {"units": "norm"},
    "sigmoid": {"activation": "sigmoid"},
    "softmax": {"activation": "softmax"},
    "transposed": {"row_axis": 2},
    "nms": {"nms_iou": NMS_IOU},
}
_SETTINGS = {"output": "output", "nms": "nms_iou", "count": "count_output"}


def parse_columns(text: str) -> Columns:
    """Read `columns:WORD,WORD,...;OPTION;...`, or `columns:` and the record as JSON."""
    body = text.strip().removeprefix(PREFIX).strip()
    try:
        if body.startswith("{"):
            return _checked(TypeAdapter(Columns).validate_json(body))
        words, *options = (part.strip() for part in body.split(";"))
        fields = _place_words(words)
        for option in filter(None, options):
            fields |= _read_option(option)
        return _checked(TypeAdapter(Columns).validate_python(fields))
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([*map(str, first["loc"][:1]), first["msg"]])
    except ValueError as error:
        problem = str(error)
    raise Refused(f"The layout {text[:200]} cannot be used: {problem}. Name the columns in order, as in {_EXAMPLE}.")


def _checked(columns: Columns) -> Columns:
    start, stop = columns.classes or (0, None)
    if (
        min(*columns.box, start, columns.score or 0, columns.label or 0, columns.batch_index or 0, columns.angle or 0)
        < 0
    ):
        raise ValueError("column numbers cannot be negative")
    if not all(iou is None or 0 < iou <= 1 for iou in (columns.nms_iou, columns.graph_nms_iou)):
        raise ValueError("nms_iou and graph_nms_iou must be above 0 and at most 1")
    if not 0 <= (columns.graph_min_score or 0) <= 1:
        raise ValueError("graph_min_score must be from 0 to 1")
    if columns.score is None and columns.classes is None:
        raise ValueError("it needs a score or classes")
    if columns.classes and columns.label is not None:
        raise ValueError("it takes a label or classes, not both")
    if stop is not None and stop <= start:
        raise ValueError("the classes must stop after they start")
    if columns.activation == "softmax" and not columns.classes:
        raise ValueError("softmax needs classes")
    if len(set(columns.box)) < 4:
        raise ValueError("the box needs four different columns")
    return columns


def _place_words(words: str) -> dict[str, Any]:
    places: dict[str, int] = {}
    fields: dict[str, Any] = {}
    position = 0
    for word in (word.strip().lower() for word in words.split(",")):
        if "classes" in fields and fields["classes"][1] is None:
            raise ValueError("columns follow the classes, so give their number, as in classes*80")
        repeated = re.fullmatch(r"(classes|_)\*([1-9]\d{0,5})", word)
        name, width = (repeated[1], int(repeated[2])) if repeated else (word, 1)
        if name in places:
            raise ValueError(f"{name} is named twice")
        if name in _WORDS:
            places[name] = position
        elif name != "_":
            raise ValueError(f"'{name[:40]}' is none of {', '.join(_WORDS)}, or _ for a column to skip")
        if name == "classes":
            fields["classes"] = (position, position + width if repeated else None)
        position += width
    form = _CENTRE if "cx" in places else _CORNERS
    if places.keys() & {*_CORNERS, *_CENTRE} != set(form):
        raise ValueError("the box is either x1, y1, x2 and y2, or cx, cy, w and h")
    return fields | {
        "box": tuple(places[word] for word in form),
        "box_form": "centre" if form is _CENTRE else "corners",
        "score": places.get("score"),
        "label": places.get("label"),
        "angle": places.get("angle"),
        "batch_index": places.get("batch"),
    }


def _read_option(option: str) -> dict[str, Any]:
    key, _, value = (part.strip() for part in option.partition("="))
    if value and key in _SETTINGS:
        return {_SETTINGS[key]: value}
    if option in _SWITCHES:
        return _SWITCHES[option]
    raise ValueError(f"the option '{option[:40]}' is none of {', '.join(_SWITCHES)}, nms=IOU, output=NAME, count=NAME")
