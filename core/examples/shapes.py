"""Seeded pictures of coloured shapes: what the example detector was trained on."""

import math
import random
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFilter, ImageOps

CLASS_NAMES = ("circle", "square", "triangle", "star")
WIDTH, HEIGHT = 640, 480

_BACKGROUNDS = (
    ("#fdf6ec", "#f3dfc8"),
    ("#eef5fc", "#cddff2"),
    ("#f1f8f1", "#cfe6d8"),
    ("#f8f2fa", "#dfd5ee"),
    ("#2b3a55", "#161f33"),
    ("#264653", "#14282f"),
)
_COLOURS = ("#e76f51", "#f4a020", "#2a9d8f", "#3f8efc", "#9b6bdf", "#e5487f", "#62b34f", "#18b5d4")
_CORNER_RADII = {"circle": (0.85,) * 72, "square": (1.0,) * 4, "triangle": (1.1,) * 3, "star": (1.1, 0.5) * 5}
_SUPERSAMPLING = 4
_MARGIN_PX = 20


class Box(NamedTuple):
    """One shape: an index into CLASS_NAMES, and its corners in pixels."""

    label: int
    x1: float
    y1: float
    x2: float
    y2: float


def draw_scene(seed: int) -> tuple[Image.Image, list[Box]]:
    """Draw three to seven shapes that do not touch. The same seed gives the same picture."""
    rng = random.Random(seed)
    picture = _gradient((WIDTH, HEIGHT), *rng.choice(_BACKGROUNDS))
    colours = rng.sample(_COLOURS, rng.randint(3, 7))
    boxes: list[Box] = []
    while len(boxes) < len(colours):
        label = rng.randrange(len(CLASS_NAMES))
        corners = _corners(CLASS_NAMES[label], rng.uniform(40, 88), rng.uniform(0, math.tau))
        width, height = (max(axis) for axis in zip(*corners, strict=True))
        left = rng.randint(_MARGIN_PX, int(WIDTH - width) - _MARGIN_PX)
        top = rng.randint(_MARGIN_PX, int(HEIGHT - height) - _MARGIN_PX)
        box = Box(label, left, top, left + width, top + height)
        if not any(_are_close(box, other) for other in boxes):
            _paint(picture, corners, box, colours[len(boxes)])
            boxes.append(box)
        elif len(boxes) >= 3 and rng.random() < 0.02:
            # The picture may be full.
            break
    return picture, boxes


def _corners(shape: str, size_px: float, rotation: float) -> list[tuple[float, float]]:
    """The outline, moved so that its box starts at the origin."""
    radii = _CORNER_RADII[shape]
    angles = [rotation + math.tau * i / len(radii) for i in range(len(radii))]
    xs = [size_px * radius * math.cos(angle) for radius, angle in zip(radii, angles, strict=True)]
    ys = [size_px * radius * math.sin(angle) for radius, angle in zip(radii, angles, strict=True)]
    left, top = min(xs), min(ys)
    return [(x - left, y - top) for x, y in zip(xs, ys, strict=True)]


def _are_close(a: Box, b: Box) -> bool:
    return max(a.x1 - b.x2, b.x1 - a.x2, a.y1 - b.y2, b.y1 - a.y2) < _MARGIN_PX / 2


def _gradient(size: tuple[int, int], top: str, bottom: str) -> Image.Image:
    column = Image.linear_gradient("L").resize((1, size[1]))
    return ImageOps.colorize(column, top, bottom).resize(size, Image.Resampling.NEAREST)


def _paint(picture: Image.Image, corners: list[tuple[float, float]], box: Box, colour: str) -> None:
    size = (int(box.x2 - box.x1) + 2 * _MARGIN_PX, int(box.y2 - box.y1) + 2 * _MARGIN_PX)
    large = Image.new("L", (size[0] * _SUPERSAMPLING, size[1] * _SUPERSAMPLING))
    outline = [((x + _MARGIN_PX) * _SUPERSAMPLING, (y + _MARGIN_PX) * _SUPERSAMPLING) for x, y in corners]
    ImageDraw.Draw(large).polygon(outline, fill=255)
    mask = large.reduce(_SUPERSAMPLING)
    left, top = int(box.x1) - _MARGIN_PX, int(box.y1) - _MARGIN_PX
    shadow = mask.filter(ImageFilter.GaussianBlur(6)).point(lambda level: level // 4)
    picture.paste("black", (left + 2, top + 6), shadow)
    picture.paste(Image.blend(Image.new("RGB", size, colour), _gradient(size, "white", colour), 0.3), (left, top), mask)
