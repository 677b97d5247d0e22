"""The geometry of rotated boxes. A box is its four corners [..., 4, 2], in order around it."""

from __future__ import annotations

import numpy as np

Floats = np.ndarray
_UNIT_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2


def corners_of(xyxy: Floats, angles: Floats) -> Floats:
    """Turn upright boxes [n, 4] about their centres. Angles are in radians, from the x axis towards the y axis."""
    centres, sides = (xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]
    x, y = np.moveaxis(_UNIT_CORNERS * sides[:, None], -1, 0)
    cos, sin = np.cos(angles)[:, None], np.sin(angles)[:, None]
    corners: Floats = np.stack([x * cos - y * sin, x * sin + y * cos], axis=-1) + centres[:, None]
    return corners


def enclosing(corners: Floats) -> Floats:
    """The smallest upright box around each."""
    return np.concatenate([corners.min(axis=-2), corners.max(axis=-2)], axis=-1)


def corner_error(ours: Floats, theirs: Floats, rounding_px: float) -> Floats:
    """The largest move of a corner along our sides, beyond rounding, as a share of that side.

    Swapping width and height and turning by a right angle gives the same box, so any corner may be the first.
    """
    edges = ours[[1, 3]] - ours[0]
    sides = np.hypot(edges[:, 0], edges[:, 1])
    axes = edges / sides[:, None] if sides.all() else np.eye(2)
    moves = np.stack([np.roll(theirs, shift, axis=-2) - ours for shift in range(4)]) @ axes.T
    shares = np.maximum(np.abs(moves) - rounding_px, 0) / (sides + 2 * rounding_px)
    error: Floats = shares.max(axis=(-2, -1)).min(axis=0)
    return error


def is_only_turned(ours: Floats, theirs: Floats, limit_px: float) -> bool:
    """Whether two boxes have the same centre and sides."""

    def outline(corners: Floats) -> Floats:
        return np.concatenate([corners.mean(axis=0), np.sort(np.linalg.norm(corners[[1, 3]] - corners[0], axis=1))])

    return bool(np.abs(outline(ours) - outline(theirs)).max() <= limit_px)


def rotated_iou(first: Floats, second: Floats) -> float:
    """Intersection over union of two boxes, by cutting the first along each edge of the second."""
    polygon = list(first)
    inwards = np.sign(_signed_area(second))
    for corner, end in enumerate(second):
        start = second[corner - 1]
        normal = inwards * np.array([start[1] - end[1], end[0] - start[0]])
        depths = [float((point - start) @ normal) for point in polygon]
        kept = []
        for index, point in enumerate(polygon):
            depth, before, depth_before = depths[index], polygon[index - 1], depths[index - 1]
            if (depth >= 0) != (depth_before >= 0):
                kept.append(before + (point - before) * depth_before / (depth_before - depth))
            if depth >= 0:
                kept.append(point)
        polygon = kept
    shared = abs(_signed_area(np.array(polygon))) if polygon and inwards else 0.0
    return shared / max(abs(_signed_area(first)) + abs(_signed_area(second)) - shared, 1e-12)


def _signed_area(polygon: Floats) -> float:
    x, y = polygon.T
    return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def gaussian_overlap(first: Floats, second: Floats) -> Floats:
    """A stand-in for IoU that broadcasts: one minus the Hellinger distance between the boxes as Gaussians (ProbIoU)."""

    def spread(corners: Floats) -> Floats:
        offsets = corners - corners.mean(axis=-2, keepdims=True)
        x, y = offsets[..., 0], offsets[..., 1]
        terms: Floats = np.stack([x * x, y * y, x * y], axis=-1).mean(axis=-2) / 3
        return terms

    def determinant(terms: Floats) -> Floats:
        value: Floats = np.maximum(terms[..., 0] * terms[..., 1] - terms[..., 2] ** 2, 1e-12)
        return value

    ours, theirs = spread(first), spread(second)
    both, gap = (ours + theirs) / 2, first.mean(axis=-2) - second.mean(axis=-2)
    x, y = gap[..., 0], gap[..., 1]
    distance = (both[..., 1] * x * x + both[..., 0] * y * y - 2 * both[..., 2] * x * y) / determinant(both) / 8
    distance = distance + np.log(determinant(both) / np.sqrt(determinant(ours) * determinant(theirs))) / 2
    overlap: Floats = 1 - np.sqrt(1 - np.exp(-np.maximum(distance, 0)))
    return overlap
