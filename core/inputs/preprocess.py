"""Turn a picture into what the network takes, and take the network's boxes back to the picture."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from core.inputs.arrays import Array, integer_range, is_integer, rounded_to
from core.inputs.recipes import Recipe


@dataclass(frozen=True)
class _Placement:
    """The part of the picture that is used, and where it lands on the canvas."""

    source_xyxy: tuple[int, int, int, int]
    size: tuple[int, int]
    corner: tuple[int, int] = (0, 0)


def canvas(image: Image.Image, recipe: Recipe) -> Image.Image:
    """Resize and pad an RGB picture: what the network sees, before scaling and channel order."""
    placement = _place(recipe, image.size)
    used = image.crop(placement.source_xyxy) if recipe.resize == "crop" else image
    if recipe.interpolation == "opencv":
        resized = Image.fromarray(_opencv_bilinear(np.asarray(used), *placement.size))
    else:
        resized = used.resize(placement.size, Image.Resampling[recipe.interpolation.upper()])
    padded = Image.new("RGB", (recipe.width, recipe.height), recipe.pad)
    padded.paste(resized, placement.corner)
    return padded.convert("L") if recipe.channels == "gray" else padded


def to_tensor(image: Image.Image, recipe: Recipe) -> Array:
    """Make one picture's tensor, of the shape `recipe.shape`."""
    pixels = np.atleast_3d(np.asarray(canvas(image, recipe), np.float32))
    mean, std = np.array(recipe.mean, np.float32), np.array(recipe.std, np.float32)
    if recipe.channels == "gray":
        mean, std = mean.mean(), std.mean()
    elif recipe.channels == "bgr":
        pixels = pixels[..., ::-1]
    # Everyone divides by 255, and in float32 that is not the same as multiplying by 1/255.
    values = (pixels / np.float32(1 / recipe.scale) - mean) / std
    if is_integer(recipe.dtype):
        values = np.rint(values).clip(*integer_range(recipe.dtype))
    if recipe.layout.endswith("CHW"):
        values = values.transpose(2, 0, 1)
    return rounded_to(values, recipe.dtype).reshape(recipe.shape)


def to_picture(xyxy: ArrayLike, recipe: Recipe, picture_size: tuple[int, int]) -> Array:
    """Map boxes (..., 4) from network pixels to those of a picture of (width, height). Nothing is clipped."""
    placement = _place(recipe, picture_size)
    left, top, right, bottom = placement.source_xyxy
    gain = np.divide((right - left, bottom - top), placement.size)
    mapped: Array = (np.asarray(xyxy, np.float64) - np.tile(placement.corner, 2)) * np.tile(gain, 2)
    mapped += np.tile((left, top), 2)
    return mapped


def _place(recipe: Recipe, picture_size: tuple[int, int]) -> _Placement:
    width, height = picture_size
    gains = (recipe.width / width, recipe.height / height)

    def whole(length: float) -> int:
        return max(1, round(length) if recipe.rounding == "round" else int(length))

    def offset(spare: int) -> int:
        return spare // 2 if recipe.anchor == "center" else 0

    if recipe.resize == "letterbox":
        size = (whole(width * min(gains)), whole(height * min(gains)))
        corner = (offset(recipe.width - size[0]), offset(recipe.height - size[1]))
        return _Placement((0, 0, width, height), size, corner)
    kept = picture_size
    if recipe.resize == "crop":
        kept = (whole(recipe.width / max(gains)), whole(recipe.height / max(gains)))
    left, top = offset(width - kept[0]), offset(height - kept[1])
    return _Placement((left, top, left + kept[0], top + kept[1]), (recipe.width, recipe.height))


def _opencv_bilinear(pixels: Array, width: int, height: int) -> Array:
    """Resize as cv2.INTER_LINEAR does, in its 11-bit fixed point. Pillow has no bilinear without antialiasing."""
    left, right, left_weight, right_weight = _neighbours(pixels.shape[1], width)
    above, below, above_weight, below_weight = _neighbours(pixels.shape[0], height)

    def blend(rows: Array, weight: Array) -> Array:
        across = rows[:, left] * left_weight[:, None] + rows[:, right] * right_weight[:, None]
        weighted: Array = ((across >> 4) * weight[:, None, None]) >> 16
        return weighted

    quarters = blend(pixels[above], above_weight) + blend(pixels[below], below_weight)
    return np.asarray((quarters + 2) >> 2, np.uint8)


def _neighbours(length: int, new_length: int) -> tuple[Array, Array, Array, Array]:
    position = ((np.arange(new_length) + 0.5) * (length / new_length) - 0.5).astype(np.float32)
    before = np.floor(position)
    fraction = position - before
    first, second = np.clip([before, before + 1], 0, length - 1).astype(int)
    return first, second, np.rint((1 - fraction) * 2048).astype(np.int32), np.rint(fraction * 2048).astype(np.int32)
