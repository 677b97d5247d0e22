"""Draws labelled boxes on a picture, with their keypoints and masks."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFilter, ImageFont

COLOURS = {"match": "#12a150", "drift": "#d98a00", "wrong": "#e5283a"}
DASH_PX = 8
MAX_LABEL_LENGTH = 40
MAX_KEPT_CLEAR = 50
MAX_ASPECT = 2
MASK_OPACITY = 100

Point = tuple[float, float]
Area = tuple[float, float, float, float]


@dataclass(frozen=True)
class Region:
    """A mask, as a black and white image that is stretched over a part of the picture."""

    image: Image.Image
    xyxy: tuple[float, float, float, float]


@dataclass(frozen=True)
class Box:
    xyxy: tuple[float, float, float, float]
    label: str
    verdict: str
    dashed: bool = False
    corners: Sequence[Point] = ()
    """Of a rotated box, which is drawn in place of the upright one."""
    keypoints: Sequence[Point] = ()
    mask: Region | None = None


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font has few letters beyond ASCII, so a system font comes first."""
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:
        return ImageFont.load_default(size)


def draw_boxes(picture: Image.Image, boxes: Sequence[Box], width: int, label_px: int | None = None) -> Image.Image:
    """Return the picture at this width, or less if it is very tall. Later boxes lie on top."""
    scale = min(width / picture.width, MAX_ASPECT * width / picture.height)
    image = picture.resize((max(1, round(picture.width * scale)), max(1, round(picture.height * scale))))
    label_px = label_px or max(11, width // 40)
    draw, stroke, font = ImageDraw.Draw(image), max(2, round(label_px / 7)), _font(label_px)
    for box in boxes:
        if box.mask:
            _shade(image, box.mask, scale, COLOURS[box.verdict], outline_only=box.dashed)

    def near(point: Point) -> Point:
        """Keep a wild point close enough for drawing."""
        x, y = (min(max(value * scale, -2 * width), 4 * width) for value in point)
        return x, y

    placed = []
    for box in boxes:
        # A faulty engine's boxes can be inside out, or far outside the picture.
        x1, x2 = sorted(min(max(x * scale, 0), image.width - 1) for x in box.xyxy[0::2])
        y1, y2 = sorted(min(max(y * scale, 0), image.height - 1) for y in box.xyxy[1::2])
        corners = [near(corner) for corner in box.corners] or [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
        placed.append(min(corners, key=lambda corner: corner[1]))
        colour = COLOURS[box.verdict]
        if box.dashed:
            _dashes(draw, [*corners, corners[0]], colour, stroke)
        elif box.corners:
            draw.line([*corners, *corners[:2]], colour, stroke, joint="curve")
        else:
            draw.rectangle((x1, y1, x2, y2), outline=colour, width=stroke)
        for point in box.keypoints:
            fill, edge = (None, colour) if box.dashed else (colour, "white")
            draw.circle(near(point), 2 * stroke, fill=fill, outline=edge)
    labels: list[tuple[str, str, Area]] = []
    for box, (x, y) in reversed(list(zip(boxes, placed, strict=True))):
        if label := " ".join(box.label.split())[:MAX_LABEL_LENGTH]:
            length, height = draw.textlength(label, font) + 3 * stroke, font.getbbox("Ag")[3] + stroke
            x, y = max(0, min(x, image.width - length)), max(0, y - height)
            taken = [area for _, _, area in labels[:MAX_KEPT_CLEAR]]
            labels.append((label, COLOURS[box.verdict], _clear_of(taken, (x, y, x + length, y + height), image.height)))
    for label, colour, area in reversed(labels):
        draw.rectangle(area, fill=colour)
        draw.text((area[0] + 1.5 * stroke, area[1]), label, fill="white", font=font)
    return image


def _clear_of(taken: Sequence[Area], usual: Area, bottom: int) -> Area:
    """Move a label down into its box by a line or two, if it would otherwise lie under another."""
    x1, top, x2, foot = usual
    for line in range(3):
        y1, y2 = (edge + line * (foot - top + 1) for edge in (top, foot))
        if y2 <= bottom and not any(
            x1 < right and left < x2 and y1 < low and up < y2 for left, up, right, low in taken
        ):
            return x1, y1, x2, y2
    return usual


def _shade(image: Image.Image, mask: Region, scale: float, colour: str, *, outline_only: bool) -> None:
    x1, y1, x2, y2 = (edge * scale for edge in mask.xyxy)
    if x2 - x1 < 1 or y2 - y1 < 1:
        return
    across, down = mask.image.width / (x2 - x1), mask.image.height / (y2 - y1)
    stretch = (across, 0, -x1 * across, 0, down, -y1 * down)
    alpha = mask.image.transform(image.size, Image.Transform.AFFINE, stretch, Image.Resampling.BILINEAR)
    alpha = alpha.point([0] * 128 + [255 if outline_only else MASK_OPACITY] * 128)
    image.paste(colour, mask=alpha.filter(ImageFilter.FIND_EDGES) if outline_only else alpha)


def _dashes(draw: ImageDraw.ImageDraw, corners: Sequence[tuple[float, float]], colour: str, stroke: int) -> None:
    for (x1, y1), (x2, y2) in itertools.pairwise(corners):
        length = math.hypot(x2 - x1, y2 - y1)
        for start in range(0, math.ceil(length), 2 * DASH_PX):
            shares = start / length, min(start + DASH_PX, length) / length
            draw.line([(x1 + (x2 - x1) * share, y1 + (y2 - y1) * share) for share in shares], colour, stroke)
