"""Keypoints, masks, rotated boxes, and layouts that only their values give away."""

import numpy as np
import pytest

from core.detections.rotated import corners_of, rotated_iou
from core.figures.detections import Scenes
from core.home import Home
from core.models.info import TensorInfo
from core.verdicts.judge import judge
from tests.rigs.detectors import DETECTORS, SCALE, by_class, centre, grid, model_for, objects, padded
from tests.rigs.judging import assess
from tests.rigs.stored import stored_comparison

rng = np.random.default_rng(0)
OBJECTS = objects()
LOST = OBJECTS * np.where(np.arange(8)[:, None] == 3, [1, 1, 1, 1, 0.4, 1], 1)
SPOTS, COEFFICIENTS = rng.random((5, 3)), rng.normal(size=(80, 32))
PROTOTYPES = rng.normal(size=(1, 32, 16, 20)).repeat(4, 2).repeat(4, 3)
DISC = np.clip(3 - np.hypot(*(np.indices((28, 28)) - 13.5)) / 4, 0, 1)


def keypoints(rows):
    places = rows[:, None, :2] + SPOTS[:, :2] * (rows[:, 2:4] - rows[:, :2])[:, None]
    return np.concatenate([places, np.broadcast_to(SPOTS[:, 2:], (len(rows), 5, 1))], axis=2)


def raw(rows, more):
    return np.hstack([centre(rows), by_class(rows, rows[:, 4]), more]).T[None]


def three(rows):
    return {"boxes": rows[:, :4], "labels": np.int64(rows[:, 5]), "scores": rows[:, 4]}


def raw_pose(rows, change):
    rows = grid(rows)
    return {"output0": raw(rows, change(keypoints(rows)).reshape(len(rows), -1))}


def selected_pose(rows, change):
    rows = padded(rows, 300)
    return {"output0": np.hstack([rows, change(keypoints(rows)).reshape(300, -1)])[None]}


def raw_masks(rows, change):
    rows = grid(rows)
    return {"output0": raw(rows, change(COEFFICIENTS[np.int64(rows[:, 5])])), "output1": PROTOTYPES}


def turned(rows, change):
    rows = padded(rows, 300)
    return {"output0": np.hstack([centre(rows), rows[:, 4:], change(0.3 + rows[:, 5:] / 100)])[None]}


def first(change):
    return lambda values: np.concatenate([change(values[:1]), values[1:]])


ONE_POINT = np.float64([[0, 0, 0]] * 4 + [[25, 0, 0]])
FAMILIES = {
    "raw pose": (raw_pose, lambda points: points + ONE_POINT, "moves the keypoints of 1 of 8 detections"),
    "selected pose": (selected_pose, lambda points: points * [1, 1, 0], "moves the keypoints of 1 of 8 detections"),
    "keypoint-rcnn": (
        lambda rows, change: three(rows) | {"points": change(keypoints(rows))},
        lambda points: points[:, ::-1],
        "moves the keypoints of 1 of 8 detections",
    ),
    "raw masks": (raw_masks, np.negative, "changes the mask of 1 of 8 detections"),
    "mask-rcnn": (
        lambda rows, change: three(rows) | {"m": change(np.tile(DISC, (len(rows), 1, 1, 1)))},
        lambda masks: 1 - masks,
        "changes the mask of 1 of 8 detections",
    ),
    "rotated": (turned, np.negative, "turns 1 of 8 detections"),
}


def rounded(outputs):
    return {name: np.float16(array) if array.dtype.kind == "f" else array for name, array in outputs.items()}


@pytest.mark.parametrize("family", FAMILIES)
def test_damage_to_one_detections_extras_is_wrong_and_drawn(family, tmp_path):
    encode, damage, finding = FAMILIES[family]
    reference, broken = encode(OBJECTS, np.copy), encode(OBJECTS, first(damage))
    model = model_for(reference, free_rows="rcnn" in family)
    assert assess(reference, rounded(encode(OBJECTS[::-1], np.copy)), model=model).verdict == "match"

    home = Home(tmp_path)
    judged = judge(home, stored_comparison(home, model, reference, {"broken": broken}))
    ours, theirs = judged.comparison.cells
    assert (judged.of(theirs).verdict, judged.of(theirs).finding) == ("wrong", finding)
    drawn = np.asarray(Scenes(home, judged).overlay(ours, (0, 0), 640), int)
    inside_a_box = drawn[40:125, 35:90]
    assert (inside_a_box[..., 1] > inside_a_box[..., 0] + 40).any()


def test_a_neighbour_that_wins_a_tie_brings_its_own_keypoints():
    rows = np.vstack([OBJECTS, OBJECTS[0] + [0.5, 0, 0.5, 0, -0.001, 0]])
    swapped = rows.copy()
    swapped[[0, 8], 4] = rows[[8, 0], 4]

    def own_points(points):
        return points + 30 * (np.arange(len(points)) == 8)[:, None, None] * [1, 0, 0]

    assert assess(raw_pose(rows, own_points), raw_pose(swapped, own_points)).verdict == "match"


def test_peaks_may_jump_where_a_box_grows_by_a_pixel():
    def outputs(growth, jump):
        rows = np.round(OBJECTS, 1)
        rows[0, :4] = [10, 12, 50 + growth, 68]
        return three(rows) | {"points": first(lambda points: points + np.array([jump, 0, 0]))(keypoints(rows))}

    model = model_for(outputs(0, 0), operators=["ArgMax"], free_rows=True)
    assert assess(outputs(0, 0), outputs(0.01, 20), model=model).verdict == "drift"
    assert assess(outputs(0, 0), outputs(0, 20), model=model).verdict == "wrong"


def test_swapped_sides_at_a_right_angle_are_the_same_box():
    reference = turned(OBJECTS, np.copy)
    same = reference["output0"][..., [0, 1, 3, 2, 4, 5, 6]] + [0, 0, 0, 0, 0, 0, np.pi / 2]
    assert assess(reference, {"output0": same}).verdict == "match"


def test_rotated_overlap():
    square, diamond = corners_of(np.float64([[0, 0, 2, 2]] * 2), np.float64([0, np.pi / 4]))
    assert rotated_iou(square, diamond) == pytest.approx(2**-0.5)
    assert (rotated_iou(square, square), rotated_iou(square, square + 5)) == (pytest.approx(1), 0)


def filled(rows, value):
    return np.vstack([rows, np.full((100 - len(rows), 6), value)])[None]


def counted(names, value, labels):
    def encode(rows):
        table = filled(rows, value)
        return dict(zip(names, [np.int32([[8]]), table[..., :4], table[..., 4], labels(table[..., 5])], strict=True))

    return encode


def with_background(rows):
    rows = grid(rows)
    scores = by_class(rows, rows[:, 4], 0.0)
    return {"a": np.hstack([1 - rows[:, 4:5], scores])[None], "b": (rows[:, :4] / SCALE)[None]}


SHAPES = {
    "padded with -1": counted(["num_predictions", "pred_boxes", "pred_scores", "pred_classes"], -1, np.int64),
    "unnamed float labels": counted(["NMS", "NMS_1", "NMS_2", "NMS_3"], 0, np.float32),
    "stale rows past a count": lambda rows: {"dets": filled(rows, 7.5), "num_dets": np.int32([8])},
    "batch index, score, class": lambda rows: {"y": np.hstack([np.zeros((8, 1)), rows])},
    "batch index, class, score": lambda rows: {"y": np.hstack([np.zeros((8, 1)), rows[:, [5, 4, 0, 1, 2, 3]]])},
    "four classes": lambda rows: {"913": grid(rows)[None, :, :4], "904": grid(rows)[None, :, 4:5] * [1, 0, 0, 0]},
    "both transposed": lambda rows: {
        "a": centre(grid(rows)).T[None],
        "b": by_class(grid(rows), grid(rows)[:, 4]).T[None],
    },
    "softmax with a background class": with_background,
    "unnamed logits": lambda rows: dict(zip("ab", DETECTORS["detr-sigmoid"].outputs(rows).values(), strict=True)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_common_shapes_are_known_by_their_values(shape):
    encode = SHAPES[shape]
    reference = encode(OBJECTS)
    healthy = assess(reference, rounded(encode(OBJECTS[::-1])))
    assert (healthy.verdict, healthy.detections.detections) == ("match", 8)
    assert assess(reference, encode(LOST)).finding == "loses 1 of 8 detections"


def test_a_raw_head_may_have_other_rows_for_each_size_of_input():
    large = DETECTORS["yolov8"].outputs(OBJECTS)
    small = {"output0": large["output0"][..., :420]}
    model = model_for(large).replace(
        inputs=(TensorInfo(name="images", dtype="float32", shape=(1, 3, "height", "width")),),
        outputs=(TensorInfo(name="output0", dtype="float32", shape=(1, 84, "cells")),),
    )
    assert assess([large, small], [large, small], model=model).verdict == "match"
    assert assess([large, small], [large, large], model=model).finding == "gives the wrong shape"
