"""Where a detector's outputs keep boxes, scores and labels. Every layout, known or mapped by hand, is one of these."""

import re
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from core.errors import Refused
from runners.records import Record

PREFIX = "columns:"
NMS_IOU = 0.7
"""The overlap limit for raw heads: Ultralytics' default."""

_EXAMPLE = "columns:label,score,x1,y1,x2,y2"
_CORNERS, _CENTRE = ("x1", "y1", "x2", "y2"), ("cx", "cy", "w", "h")
_WORDS = (*_CORNERS, *_CENTRE, "score", "label", "batch", "classes")
_SWITCHES: dict[str, dict[str, Any]] = {
    "px": {"units": "px"},
    "norm": {"units": "norm"},
    "sigmoid": {"activation": "sigmoid"},
    "softmax": {"activation": "softmax"},
    "transposed": {"row_axis": 2},
    "nms": {"nms_iou": NMS_IOU},
}
_SETTINGS = {"output": "output", "nms": "nms_iou", "count": "count_output"}


class Columns(Record):
    """A mapping from tensors to rows. Column numbers count from 0."""

    model_config = ConfigDict(extra="forbid")

    output: str = ""
    """The tensor with the boxes: [batch, rows, columns] or [rows, columns]. Empty means the only one that fits."""
    row_axis: Literal[1, 2] = 1
    """2 for [batch, columns, rows]."""
    box: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt] = (0, 1, 2, 3)
    box_form: Literal["corners", "centre", "grid"] = "corners"
    """`grid` is YOLOX's: offsets from a cell, and logarithms of sizes, in strides."""
    y_first: bool = False
    units: Literal["px", "norm"] | None = None
    """Pixels of the network's input, or fractions of it. None leaves it to the reference's values."""

    score: NonNegativeInt | None = None
    """The score's column. Beside `classes` it is the objectness, which multiplies them."""
    classes: tuple[NonNegativeInt, PositiveInt | None] | None = None
    """Start and stop of the columns that hold one score a class. No stop means all the rest."""
    label: NonNegativeInt | None = None
    score_output: str | None = None
    """The tensor in which `score` and `classes` count, if not `output`. Likewise `label_output`."""
    label_output: str | None = None
    count_output: str | None = None
    """A tensor that says how many rows of each picture are valid."""
    batch_index: NonNegativeInt | None = None
    """The column that names each row's picture, where all pictures share one table."""

    activation: Literal["none", "sigmoid", "softmax"] = "none"
    """After softmax the last class means "no object", and is left out."""
    every_class: bool = False
    """Report the best pairs of row and class, so that a box can repeat, instead of each row's best class."""
    nms_iou: float | None = Field(default=None, gt=0, le=1)
    """Apply NMS at this overlap. Never for a head that needs none: its duplicates are a symptom."""

    graph_nms: bool = False
    """The graph ran NMS, at `graph_nms_iou` and above `graph_min_score` where those are known."""
    graph_nms_iou: float | None = Field(default=None, gt=0, le=1)
    graph_min_score: float | None = Field(default=None, ge=0, le=1)
    graph_picks_class: bool = False

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.score is None and self.classes is None:
            raise ValueError("it needs a score or classes")
        if self.classes and self.label is not None:
            raise ValueError("it takes a label or classes, not both")
        if self.classes and self.classes[1] is not None and self.classes[1] <= self.classes[0]:
            raise ValueError("the classes must stop after they start")
        if self.activation == "softmax" and not self.classes:
            raise ValueError("softmax needs classes")
        if len(set(self.box)) < 4:
            raise ValueError("the box needs four different columns")
        return self

    def widths(self) -> dict[str, int]:
        """Name the tensors that hold rows, each with the fewest columns it must have."""
        used = [(self.output, column) for column in (*self.box, self.batch_index)]
        used += [(self.score_output or self.output, self.score), (self.label_output or self.output, self.label)]
        if self.classes:
            start, stop = self.classes
            used.append((self.score_output or self.output, stop - 1 if stop else start))
        widths: dict[str, int] = {}
        for name, column in used:
            if column is not None:
                widths[name] = max(widths.get(name, 0), column + 1)
        return widths

    def as_text(self) -> str:
        """Spell the mapping so that `--layout` and parse_columns take it."""
        return PREFIX + self.model_dump_json(exclude_defaults=True)


def parse_columns(text: str) -> Columns:
    """Read `columns:WORD,WORD,...;OPTION;...`, or `columns:` and the record as JSON."""
    body = text.strip().removeprefix(PREFIX).strip()
    try:
        if body.startswith("{"):
            return Columns.model_validate_json(body)
        words, *options = (part.strip() for part in body.split(";"))
        fields = _place_words(words)
        for option in filter(None, options):
            fields |= _read_option(option)
        return Columns.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([*map(str, first["loc"][:1]), first["msg"].removeprefix("Value error, ")])
    except ValueError as error:
        problem = str(error)
    raise Refused(f"The layout {text[:200]} cannot be used: {problem}. Name the columns in order, as in {_EXAMPLE}.")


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
        "batch_index": places.get("batch"),
    }


def _read_option(option: str) -> dict[str, Any]:
    key, _, value = (part.strip() for part in option.partition("="))
    if value and key in _SETTINGS:
        return {_SETTINGS[key]: value}
    if option in _SWITCHES:
        return _SWITCHES[option]
    raise ValueError(f"the option '{option[:40]}' is none of {', '.join(_SWITCHES)}, nms=IOU, output=NAME, count=NAME")
