"""Draws labelled boxes on a picture."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFont

COLOURS = {"match": "#12a150", "drift": "#d98a00", "wrong": "#e5283a"}
DASH_PX = 8
MAX_LABEL_LENGTH = 40
MAX_ASPECT = 2


@dataclass(frozen=True)
class Box:
    xyxy: tuple[float, float, float, float]
    label: str
    verdict: str
    dashed: bool = False


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font has few letters beyond ASCII, so a system font comes first."""
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:
        return ImageFont.load_default(size)


def draw_boxes(picture: Image.Image, boxes: Sequence[Box], width: int) -> Image.Image:
    """Return the picture at this width, or less if it is very tall. Later boxes lie on top."""
    scale = min(width / picture.width, MAX_ASPECT * width / picture.height)
    image = picture.resize((max(1, round(picture.width * scale)), max(1, round(picture.height * scale))))
    draw, stroke, font = ImageDraw.Draw(image), max(2, width // 260), _font(max(11, width // 40))
    placed = []
    for box in boxes:
        # A faulty engine's boxes can be inside out, or far outside the picture.
        x1, x2 = sorted(min(max(x * scale, 0), image.width - 1) for x in box.xyxy[0::2])
        y1, y2 = sorted(min(max(y * scale, 0), image.height - 1) for y in box.xyxy[1::2])
        placed.append((x1, y1))
        if box.dashed:
            _dashes(draw, [(x1, y1), (x2, y1), (x2, y2), (x1, y2), (x1, y1)], COLOURS[box.verdict], stroke)
        else:
            draw.rectangle((x1, y1, x2, y2), outline=COLOURS[box.verdict], width=stroke)
    for box, (x, y) in zip(boxes, placed, strict=True):
        if label := " ".join(box.label.split())[:MAX_LABEL_LENGTH]:
            length, height = draw.textlength(label, font) + 3 * stroke, font.getbbox("Ag")[3] + stroke
            x, y = max(0, min(x, image.width - length)), max(0, y - height)
            draw.rectangle((x, y, x + length, y + height), fill=COLOURS[box.verdict])
            draw.text((x + 1.5 * stroke, y), label, fill="white", font=font)
    return image


def _dashes(draw: ImageDraw.ImageDraw, corners: Sequence[tuple[float, float]], colour: str, stroke: int) -> None:
    for (x1, y1), (x2, y2) in itertools.pairwise(corners):
        length = math.hypot(x2 - x1, y2 - y1)
        for start in range(0, math.ceil(length), 2 * DASH_PX):
            shares = start / length, min(start + DASH_PX, length) / length
            draw.line([(x1 + (x2 - x1) * share, y1 + (y2 - y1) * share) for share in shares], colour, stroke)
