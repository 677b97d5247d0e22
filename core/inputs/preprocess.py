"""Turn a picture into what the network takes, and take the network's boxes back to the picture."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from core.inputs.arrays import Array, integer_range, is_integer, rounded_to
from core.inputs.recipes import Recipe
from core.store.pixels import Pixels

_ROWS_AT_ONCE = 16
"""So few that they stay in the processor's cache."""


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
    return to_pixels(image, recipe).tensor()


def to_pixels(image: Image.Image, recipe: Recipe) -> Pixels:
    """Arrange a picture's pixels as its tensor, and say which value each of them stands for."""
    pixels = np.atleast_3d(np.asarray(canvas(image, recipe)))
    mean, std = np.array(recipe.mean, np.float32), np.array(recipe.std, np.float32)
    if recipe.channels == "gray":
        mean, std = mean.mean(keepdims=True), std.mean(keepdims=True)
    elif recipe.channels == "bgr":
        pixels = pixels[..., ::-1]
    # Everyone divides by 255, and in float32 that is not the same as multiplying by 1/255.
    levels = (np.arange(256, dtype=np.float32) / np.float32(1 / recipe.scale) - mean[:, None]) / std[:, None]
    if is_integer(recipe.dtype):
        levels = np.rint(levels).clip(*integer_range(recipe.dtype))
    if recipe.layout.endswith("CHW"):
        pixels = pixels.transpose(2, 0, 1)
    return Pixels(
        np.ascontiguousarray(pixels).reshape(recipe.shape),
        rounded_to(levels, recipe.dtype).reshape(*(-1 if axis == "C" else 1 for axis in recipe.layout), 256),
    )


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
    if pixels.shape[:2] == (height, width):
        return pixels
    left, right, left_weight, right_weight = _neighbours(pixels.shape[1], width)
    above, below, above_weight, below_weight = _neighbours(pixels.shape[0], height)
    used, place = np.unique(np.concatenate([above, below]), return_inverse=True)
    # NumPy is slow on a last axis of three, so a row's channels lie side by side.
    rows = pixels[used].reshape(len(used), -1)

    def weighted_columns(columns: Array, weight: Array) -> Array:
        weighted: Array = rows.take((3 * columns[:, None] + np.arange(3)).ravel(), axis=1) * weight.repeat(3)
        return weighted

    across = weighted_columns(left, left_weight)
    across += weighted_columns(right, right_weight)
    across >>= 4
    resized = np.empty((height, width * 3), np.uint8)
    for start in range(0, height, _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        upper = across[place[:height][part]] * above_weight[part, None] >> 16
        lower = across[place[height:][part]] * below_weight[part, None] >> 16
        resized[part] = (upper + lower + 2) >> 2
    return resized.reshape(height, width, 3)


def _neighbours(length: int, new_length: int) -> tuple[Array, Array, Array, Array]:
    position = ((np.arange(new_length) + 0.5) * (length / new_length) - 0.5).astype(np.float32)
    before = np.floor(position)
    fraction = position - before
    first, second = np.clip([before, before + 1], 0, length - 1).astype(int)
    return first, second, np.rint((1 - fraction) * 2048).astype(np.int32), np.rint(fraction * 2048).astype(np.int32)
