"""Pictures for a model that takes more than one at a time: one for each of several inputs, or a clip of frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from core.errors import Refused
from core.inputs.arrays import Array
from core.inputs.pictures import PictureFile, open_picture
from core.inputs.preprocess import to_tensor
from core.inputs.recipes import Recipe, picture_input, recipe_for
from core.inputs.sizes import check_memory
from core.models.info import ModelInfo, TensorInfo
from core.wording import counted, shape_text
from runners.job import Shape

Size = TypeVar("Size")
_CLIP_LAYOUTS = ("TCHW", "CTHW", "THWC")
"""The last four axes of a clip, where T counts the frames. Any axes before them are batches."""


@dataclass(frozen=True)
class PictureTensors:
    """One input's tensors, each with the name of its picture or first frame."""

    tensors: list[tuple[str, Array]]
    recipe: Recipe
    frame: TensorInfo
    """The input as it is declared for one picture."""
    note: str


def _clip_layout(info: TensorInfo) -> str | None:
    if info.shape is None or len(info.shape) not in (5, 6):
        return None
    axes = info.shape[-4:]
    return next((layout for count in (3, 1) for layout in _CLIP_LAYOUTS if axes[layout.index("C")] == count), None)


def clip_input(model: ModelInfo) -> TensorInfo | None:
    return next(filter(_clip_layout, model.inputs), None)


def picture_tensors(
    model: ModelInfo,
    info: TensorInfo,
    pictures: Sequence[PictureFile],
    preset: str,
    overrides: Mapping[str, object],
    hint: Shape | None,
) -> PictureTensors:
    layout, frame, frames = _clip_layout(info), info, 1
    if layout and info.shape:
        frame = info.replace(name="image", shape=(1, *_without_time(info.shape, layout)))
        declared = (hint or info.shape)[layout.index("T") - 4]
        frames = declared if isinstance(declared, int) and declared > 0 else len(pictures)
        hint = hint and (1, *_without_time(hint, layout))
    alone = model.replace(inputs=(frame,))
    if not picture_input(alone):
        shape = shape_text(info.shape or ())
        raise Refused(f"The input {info.name} ({info.dtype} {shape}) takes no picture. Give it a tensor instead.")
    if len(pictures) % frames:
        raise Refused(
            f"The input {info.name} takes clips of {frames} frames, and got {counted(len(pictures), 'picture')}. "
            f"Give {frames}, or a multiple of {frames} for several clips."
        )
    recipe = recipe_for(alone, preset, overrides, hint)
    check_memory(f"The input {info.name}, with all its pictures,", (len(pictures), *recipe.shape), 4)
    tensors = []
    for start in range(0, len(pictures), frames):
        arrays = [to_tensor(open_picture(file.path, file.name), recipe) for file in pictures[start : start + frames]]
        tensor = np.stack([array[0] for array in arrays], axis=layout.index("T")) if layout else arrays[0]
        tensors.append((pictures[start].name, _filled(tensor, info, len(layout or recipe.layout.lstrip("N")))))
    what = (
        f"{counted(len(tensors), 'clip')} of {counted(frames, 'frame')}" if layout else counted(len(tensors), "picture")
    )
    note = f"The input {info.name} got {what}, preprocessed from the preset {preset}: {recipe.outline}."
    return PictureTensors(tensors, recipe, frame, note)


def _without_time(shape: Sequence[Size], layout: str) -> tuple[Size, ...]:
    return tuple(size for axis, size in zip(layout, shape[-4:], strict=True) if axis != "T")


def _filled(tensor: Array, info: TensorInfo, rank: int) -> Array:
    """Add the batch axes, and repeat the tensor to fill those of fixed size."""
    if info.shape is None:
        return tensor
    batches = tuple(size if isinstance(size, int) else 1 for size in info.shape[:-rank])
    shape = batches + tensor.shape[-rank:]
    check_memory(f"The input {info.name}", shape, tensor.itemsize)
    return np.ascontiguousarray(np.broadcast_to(tensor, shape))
