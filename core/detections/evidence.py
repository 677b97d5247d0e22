"""What there is to tell a layout by: metadata, operators, names, shapes and the reference's values."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from core.detections.boxes import Floats, Size
from core.detections.columns import Columns
from core.detections.decode import Outputs, Shape
from core.models.info import ModelInfo, TensorInfo


def declared_shape(tensor: TensorInfo) -> Shape | None:
    """The shape with None for every free dimension."""
    return None if tensor.shape is None else tuple(size if isinstance(size, int) else None for size in tensor.shape)


@dataclass(frozen=True)
class Evidence:
    """A model, and what the reference returned for one batch, if there is a reference."""

    model: ModelInfo
    outputs: Outputs
    size: Size

    @cached_property
    def shapes(self) -> dict[str, Shape | None]:
        """Each output's shape: as seen, else as declared."""
        return {
            tensor.name: self.outputs[tensor.name].shape if tensor.name in self.outputs else declared_shape(tensor)
            for tensor in self.model.outputs
        }

    @cached_property
    def picture(self) -> TensorInfo | None:
        """The input that takes pictures."""
        for tensor in self.model.inputs:
            shape = declared_shape(tensor)
            if tensor.dtype.startswith("int") and tensor.dtype != "int8":
                continue
            if shape is None or (len(shape) == 3 and 3 in (shape[0], shape[2])):
                return tensor
            if len(shape) == 4 and (shape[1] in (1, 3, 4, None) or shape[3] in (1, 3)):
                return tensor
        return None

    @property
    def channels_last(self) -> bool:
        shape = self.picture.shape if self.picture else None
        return shape is not None and shape[-1] == 3

    def takes(self, name: str) -> bool:
        """Whether an input has this name."""
        return any(tensor.name == name for tensor in self.model.inputs)

    def uses(self, pattern: str) -> bool:
        """Whether the name of some operator matches."""
        return any(re.search(pattern, operator) for operator in self.model.operators)

    def is_integer(self, name: str) -> bool:
        """Go by the declared type, since imported results are all floats."""
        return any(tensor.name == name and "int" in tensor.dtype for tensor in self.model.outputs)

    def find(self, *pattern: int | None, named: str = "") -> list[str]:
        """List the outputs that can have this shape, None being any size. Names that match `named` come first."""
        found = [name for name, shape in self.shapes.items() if shape is not None and _can_be(shape, pattern)]
        if named:
            found += [name for name, shape in self.shapes.items() if shape is None and re.search(named, name, re.I)]
        return sorted(found, key=lambda name: not re.search(named, name, re.I))

    def dim(self, name: str, axis: int) -> int | None:
        """The size of one axis, if it is known."""
        shape = self.shapes[name]
        return shape[axis] if shape and -len(shape) <= axis < len(shape) else None

    def row_count(self, columns: Columns) -> int | None:
        return self.dim(columns.output, -1 if columns.row_axis == 2 else -2)

    def width(self, columns: Columns) -> int | None:
        return self.dim(columns.output, -2 if columns.row_axis == 2 else -1)

    def rows(self, name: str, row_axis: int = 1) -> Floats | None:
        """The reference's rows, without padding and non-finite ones. None if that leaves nothing to go by."""
        tensor = self.outputs.get(name)
        if tensor is None or tensor.ndim < 2 or not tensor.size:
            return None
        # The first few pictures say enough, and a raw head is large.
        tensor = tensor[:4] if tensor.ndim == 3 else tensor
        tensor = tensor.swapaxes(-1, -2) if row_axis == 2 else tensor
        if tensor.ndim == 3 and row_axis == 1 and (count := self.count_for(name)) in self.outputs:
            tensor = tensor[np.arange(tensor.shape[1]) < self.outputs[count or ""].reshape(-1, 1)[:4]]
        table = np.asarray(tensor, np.float64).reshape(-1, tensor.shape[-1])
        table = table[np.isfinite(table).all(axis=1) & table.any(axis=1) & (table != -1).any(axis=1)]
        return table if len(table) else None

    def count_for(self, name: str) -> str | None:
        """Find the output that counts the valid rows of [batch, rows, columns]: by its name, or by the padding."""
        batch, table = self.dim(name, 0), self.outputs.get(name)
        for other in [*self.find(batch), *self.find(batch, 1)]:
            counts = self.outputs.get(other)
            if (
                counts is not None
                and not ((counts % 1 == 0) & (counts >= 0) & (counts <= (self.dim(name, 1) or 0))).all()
            ):
                continue
            if re.search(r"num_?(det|pred|box|obj|valid)|count|^num$|valid", other, re.I):
                return other
            if counts is not None and table is not None and counts.any():
                filled = (table != table[..., :1]).any(axis=2).sum(axis=1)
                if np.array_equal(filled, counts.ravel()):
                    return other
        return None

    def units(self, columns: Columns) -> Literal["px", "norm"] | None:
        """Tell pixels from fractions by the boxes' values. Fractions can stray a little outside 0..1."""
        rows = self.rows(columns.output, columns.row_axis)
        if rows is None or not (boxes := rows[:, columns.box]).any():
            return None
        return "norm" if np.quantile(np.abs(boxes[boxes.any(axis=1)]), 0.95) <= 2 else "px"

    def values_fit(self, columns: Columns) -> bool | None:
        """Whether the values of a one-tensor layout look as the mapping says. None if there are none."""
        rows = self.rows(columns.output, columns.row_axis)
        if rows is None:
            return None
        ids = rows[:, [column for column in (columns.label, columns.batch_index) if column is not None]]
        scores = rows[:, [] if columns.score is None else [columns.score]]
        if columns.classes:
            scores = np.hstack([scores, rows[:, slice(*columns.classes)]])
        boxes = rows[:, columns.box]
        sides = boxes[:, 2:] - boxes[:, :2] if columns.box_form == "corners" else boxes[:, 2:]
        are_boxes = columns.box_form == "grid" or have_extent(sides)
        are_ids = (ids == np.round(ids)).all() and (ids >= -1).all()
        return bool(are_boxes and are_ids and are_fractions(scores) and (scores % 1).any())


def are_fractions(values: Floats) -> bool:
    """Whether all values lie in 0..1, give or take an approximated sigmoid."""
    return bool(((values >= -1e-3) & (values <= 1 + 1e-3)).all())


def have_extent(sides: Floats) -> bool:
    """Whether nearly all of these widths and heights can be those of a box."""
    return bool((sides >= 0).all(axis=1).mean() >= 0.9 and sides.any())


def _can_be(shape: Shape, pattern: Shape) -> bool:
    return len(shape) == len(pattern) and all(
        None in sizes or sizes[0] == sizes[1] for sizes in zip(shape, pattern, strict=True)
    )
