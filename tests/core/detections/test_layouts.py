"""Every layout, under every kind of fault."""

import json
from dataclasses import asdict
from functools import cache

import numpy as np
import pytest

from core.detections.decode import Undecodable, decode
from core.detections.judge import judge_detections
from core.detections.layouts import LAYOUTS
from core.detections.recognise import decoder_named, preset_for, recognise
from core.detections.tolerances import TOLERANCES
from tests.rigs.detectors import DETECTORS, SIZE, objects
from tests.rigs.stored import through_json

# The collector may come upon another test's leftovers at any time.
pytestmark = pytest.mark.filterwarnings("error", "default::ResourceWarning")
every_layout = pytest.mark.parametrize("layout", LAYOUTS)


@cache
def decoder_of(layout):
    return recognise(DETECTORS[layout].model, DETECTORS[layout].outputs(objects()), SIZE)


def judged(layout, outputs):
    decoder = decoder_of(layout)
    reference = decode(decoder, DETECTORS[layout].outputs(objects()), 1, SIZE)
    return judge_detections(reference, decode(decoder, outputs, 1, SIZE), 0.45, TOLERANCES["fp16"], SIZE)


def changed(index, by):
    rows = objects()
    rows[index] += by
    return rows


FAULTS = {
    "reordered": (objects()[::-1], "match", {"same": 8}),
    "borderline": (changed(np.s_[7, 4], -0.005), "drift", {"same": 7, "borderline": 1}),
    "slightly-shifted": (changed(np.s_[0, 4], -0.04), "drift", {"same": 7, "shifted": 1}),
    "shifted": (changed(np.s_[0, 4], -0.15), "wrong", {"same": 7, "shifted": 1}),
    "all-shifted": (changed(np.s_[:, 4], 0.06), "wrong", {"shifted": 8}),
    "one-lost": (changed(np.s_[3, 4], -0.58), "wrong", {"same": 7, "lost": 1}),
    "removed": (objects()[1:], "wrong", {"same": 7, "lost": 1}),
    "crushed": (objects() * [1, 1, 1, 1, 0.3, 1], "wrong", {"lost": 8}),
    "invented": (np.vstack([objects(), [100, 80, 160, 120, 0.8, 5]]), "wrong", {"same": 8, "invented": 1}),
    "relabelled": (changed(np.s_[2, 5], 1), "wrong", {"same": 7, "relabelled": 1}),
    "moved": (changed(np.s_[1, [0, 2]], 20), "wrong", {"same": 7, "moved": 1}),
    "all-moved": (objects(shift=3), "wrong", {"moved": 8}),
}


@every_layout
def test_is_recognised_and_decodes_each_position(layout):
    detector, decoder = DETECTORS[layout], decoder_of(layout)
    assert decoder.layout == layout
    assert through_json(decoder) == decoder
    pictures = [objects()] if layout == "torchvision" else [objects(), objects(shift=9)[:5]]
    for expected, found in zip(
        pictures, decode(decoder, detector.outputs(*pictures), len(pictures), SIZE), strict=True
    ):
        found = found.take(found.detected(0.45))
        np.testing.assert_allclose(np.column_stack([found.xyxy, found.scores, found.labels]), expected, atol=1e-3)


@every_layout
def test_preset_follows_from_the_signature(layout):
    detector = DETECTORS[layout]
    assert preset_for(detector.model) == preset_for(detector.model, layout) == detector.preset


@every_layout
def test_can_be_chosen_by_name_or_spelled_as_columns(layout):
    detector, columns = DETECTORS[layout], decoder_of(layout).columns
    for text in (layout, "columns:" + json.dumps(asdict(columns))):
        assert decoder_named(text, detector.model, detector.outputs(objects()), SIZE).columns == columns
    assert decoder_named(layout, detector.model, None, SIZE).columns == columns


@every_layout
@pytest.mark.parametrize("fault", FAULTS)
def test_names_each_fault(layout, fault):
    rows, verdict, counts = FAULTS[fault]
    report = judged(layout, DETECTORS[layout].outputs(rows))
    assert (report.verdict, report.counts) == (verdict, counts)


@every_layout
def test_duplicates_are_faults_unless_the_head_needs_nms(layout):
    report = judged(layout, DETECTORS[layout].outputs(np.vstack([objects(), changed(np.s_[:, :5], -0.02)[:3]])))
    assert (report.verdict, report.extra) == (("match", 0) if decoder_of(layout).columns.nms_iou else ("wrong", 3))


@every_layout
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_read_only_outputs_of_other_types_match(layout, dtype):
    outputs = {name: tensor.astype(dtype) for name, tensor in DETECTORS[layout].outputs(objects()).items()}
    for tensor in outputs.values():
        tensor.flags.writeable = False
    assert recognise(DETECTORS[layout].model, outputs, SIZE).layout == layout
    assert judged(layout, outputs).verdict == "match"


@every_layout
@pytest.mark.parametrize("garbage", [np.nan, np.inf, -np.inf, 1e300, -7.5, 0])
def test_garbage_in_any_output_is_wrong(layout, garbage):
    healthy = DETECTORS[layout].outputs(objects())
    for name, tensor in healthy.items():
        report = judged(layout, healthy | {name: np.full(tensor.shape, garbage, np.float64)})
        assert report.verdict == "wrong", name
        assert report.max_score is None or np.isfinite(report.max_score)


@every_layout
def test_a_missing_or_misshapen_output_is_named(layout):
    healthy = DETECTORS[layout].outputs(objects())
    for name, tensor in healthy.items():
        with pytest.raises(Undecodable, match=f"{name} is missing"):
            decode(decoder_of(layout), {key: value for key, value in healthy.items() if key != name}, 1, SIZE)
        for misshapen in (tensor[None], tensor[..., :-1]):
            with pytest.raises(Undecodable, match=r"is \[.*\], not \[.*\]"):
                decode(decoder_of(layout), healthy | {name: misshapen}, 1, SIZE)


@every_layout
def test_an_empty_scene_is_inconclusive(layout):
    nothing = decode(decoder_of(layout), DETECTORS[layout].outputs(objects()[:0]), 1, SIZE)
    assert judge_detections(nothing, nothing, 0.45, TOLERANCES["fp16"], SIZE).verdict == "inconclusive"
