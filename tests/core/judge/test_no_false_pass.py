"""Broken outputs that an average, a threshold or a missing sample could hide."""

import numpy as np
import pytest

from core.figures.detections import Scenes
from core.figures.grid import entry_of
from core.home import Home
from core.models.info import ModelInfo, TensorInfo
from core.records import Batch, Inputs, Sample, View, own_tolerance
from core.verdicts.as_json import cell_json
from core.verdicts.judge import judge
from tests.rigs.detectors import DETECTORS, model_for, objects, padded
from tests.rigs.judging import assess
from tests.rigs.stored import stored_comparison


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def shuffled(array):
    return np.random.default_rng(1).permutation(array.ravel()).reshape(array.shape)


def edited(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return Home(tmp_path_factory.mktemp("home"))


def stored(home, reference, candidate, **view):
    judged = judge(home, stored_comparison(home, model_for(reference), reference, {"b": candidate}, view=View(**view)))
    return judged, judged.comparison.matrix[0]


FLAT = np.exp(0.005 * normal(1, 1000))
ROWS = {"output0": np.float32(padded(objects(), 300)[None])}


@pytest.mark.parametrize("reference", [1000 + 5 * normal(1, 64, 64), FLAT / FLAT.sum()])
def test_values_near_a_large_mean_must_keep_their_differences(reference):
    for broken in np.full_like(reference, reference.mean()), shuffled(reference):
        assert assess({"y": reference}, {"y": broken}).finding == "loses the differences between the values in y"
    assert assess({"y": reference}, {"y": np.float16(reference)}).verdict == "match"


@pytest.mark.parametrize("block", [1, 8])
def test_a_byte_map_with_many_labels_cannot_be_off_by_one(block):
    labels = np.random.default_rng(0).integers(0, 80, (1, 32, 32), np.uint8).repeat(block, 1).repeat(block, 2)
    assert assess({"y": labels}, {"y": labels + 1}).verdict == "wrong"


def test_one_region_of_a_byte_map_cannot_take_the_next_label():
    labels = np.random.default_rng(0).integers(0, 80, (1, 32, 32), np.uint8).repeat(8, 1).repeat(8, 2)
    assert assess({"y": labels}, {"y": labels + (labels == 40)}).verdict == "wrong"


def test_a_mask_cannot_lose_its_only_small_object():
    mask = edited(np.zeros((1, 256, 256), bool), np.s_[0, 10:15, 10:16], True)
    assert assess({"y": mask}, {"y": np.zeros_like(mask)}).verdict == "wrong"
    assert assess({"y": mask}, {"y": edited(mask, np.s_[0, 10, 10:13], False)}).verdict == "drift"


@pytest.mark.parametrize("shape", [(1, 1, 64, 80), (1, 300, 128), (1, 128, 300), (1, 300), (1, 512)])
def test_a_further_output_of_a_detector_is_judged(shape):
    reference = ROWS | {"more": normal(*shape)}
    assert assess(reference, ROWS | {"more": np.float16(reference["more"])}).verdict == "match"
    assert assess(reference, ROWS | {"more": normal(*shape, seed=1)}).verdict == "wrong"
    for misshapen in reference["more"][..., 1:], reference["more"][None]:
        found = assess(reference, ROWS | {"more": misshapen})
        assert found.verdict == "wrong" and "shape" in found.finding


@pytest.mark.parametrize(
    ("before", "after", "verdict"), [(0.2, 0.44, "wrong"), (0.3, 0.01, "wrong"), (0.2, 0.3, "drift")]
)
def test_background_scores_cannot_all_move(before, after, verdict):
    reference, candidate = ({"output0": padded(objects(), 300, (level, level))[None]} for level in (before, after))
    found = assess(reference, candidate)
    assert found.verdict == verdict and "the scores below the threshold" in found.finding


def test_the_background_of_a_raw_head_cannot_rise():
    reference = DETECTORS["yolov8"].outputs(objects())
    risen = edited(reference["output0"], np.s_[:, 4, 8:], 0.44)
    assert assess(reference, {"output0": risen}).finding.startswith("raises the scores below the threshold")


@pytest.mark.parametrize("scale", [1e-3, 1e-6, 1e-9])
def test_a_tiny_sample_cannot_flip_its_sign(scale):
    reference = [{"y": normal(1, 20, seed=seed) * (scale if seed == 41 else 1)} for seed in range(200)]
    found = assess(reference, [{"y": -one["y"]} if at == 41 else one for at, one in enumerate(reference)])
    assert (found.verdict, found.outputs[0].sample_name) == ("wrong", "41.png")
    assert found.finding.endswith("(worst: 41.png)")


def test_one_element_in_the_tail_of_a_noisy_model_is_not_wrong():
    reference = normal(1, 1370, 384)
    noisy = edited(reference + 0.029 * normal(1, 1370, 384, seed=1), (0, 5, 7), reference[0, 5, 7] + 1)
    assert assess({"y": reference}, {"y": noisy}).verdict == "drift"
    assert assess({"y": reference}, {"y": edited(noisy, (0, 5, 7), 30)}).verdict == "wrong"


def test_a_result_that_covers_one_of_three_pictures_cannot_pass():
    found = assess([ROWS] * 3, [ROWS])
    assert (found.verdict, found.finding) == ("inconclusive", "is judged on only 1 of 3 pictures")
    assert assess([{"y": FLAT}] * 3, [{"y": -FLAT}]).verdict == "wrong"


def test_the_worst_picture_of_a_detector_is_named():
    lost = {"output0": edited(ROWS["output0"], (0, 0, 4), 0.1)}
    assert assess([ROWS] * 3, [ROWS, lost, ROWS]).finding == "loses 1 of 24 detections (worst: 1.png)"


@pytest.mark.parametrize("index", [np.s_[0, 0, 4], np.s_[0, 0, 1], np.s_[0, 0, 5], np.s_[:]])
def test_nan_in_a_detectors_reference_does_not_make_a_healthy_cell_wrong(index):
    assert assess({"output0": edited(ROWS["output0"], index, np.nan)}, ROWS).verdict == "inconclusive"


def test_a_nan_that_only_the_reference_has_is_the_finding(home):
    judged, _ = stored(home, {"y": np.float32([np.nan, np.nan, np.nan, 2])}, {"y": np.float32([np.nan, 1, np.nan, 2])})
    assert judged.exit_code == 3
    assert (
        judged.summary
        == "b gives 1 at [1] where the reference has NaN in y; the reference itself has 3 NaN values in y."
    )


def test_nan_counts_agree_and_come_with_a_place(home):
    reference = {"y": normal(1, 50), "z": normal(1, 4)}
    broken = {"y": edited(reference["y"], np.s_[0, 3:40], np.nan), "z": edited(reference["z"], np.s_[0, :2], np.nan)}
    judged, cell = stored(home, reference, broken)
    assert judged.of(cell).reason == "39 NaN values in y (37) and z (2). The first in y is at [0, 3]."
    assert entry_of(judged, cell).figures == "39 NaN"


def test_a_wrong_shape_has_no_error_figure(home):
    reference = {"y": normal(1, 50), "z": normal(1, 4)}
    judged, cell = stored(home, reference, {"y": reference["y"] + 1e-7, "z": reference["z"][:, 1:]})
    assert "error" not in entry_of(judged, cell).figures and cell_json(judged, cell)["relative_l2"] is None


def test_at_threshold_zero_a_lost_detection_is_not_found(home):
    encode = DETECTORS["yolo-nms"].outputs
    judged, cell = stored(home, encode(objects()), encode(objects()[1:]), threshold=0)
    assert Scenes(home, judged).found(cell, (0, 0)) == judged.of(cell).detections.detections == 7


def test_an_option_without_effect_says_so(home):
    judged, cell = stored(home, ROWS, ROWS, tolerance=own_tolerance(1e-3, None))
    assert judged.of(cell).notes == ("The tolerance has no effect: detections have limits of their own.",)
    judged, cell = stored(home, {"y": FLAT}, {"y": FLAT}, threshold=0.2)
    assert judged.of(cell).notes == ("The threshold has no effect: the outputs are compared as tensors.",)


def text_comparison(home, masks, reference, candidate):
    """One sample for each mask, on a model that takes no picture."""
    model = ModelInfo(
        inputs=(TensorInfo(name="attention_mask", dtype="int64", shape=("batch", "tokens")),),
        outputs=(TensorInfo(name="hidden", dtype="float32", shape=("batch", "tokens", 64)),),
    )
    comparison = stored_comparison(home, model, {"hidden": reference[0]}, {"b": {"hidden": candidate[0]}})
    cells = []
    for cell, arrays in zip(comparison.cells, (reference, candidate), strict=True):
        batches = [Batch(samples=(at,), outputs={"hidden": home.files.put_array(a)}) for at, a in enumerate(arrays)]
        cells.append(cell.replace(result=cell.result.replace(batches=tuple(batches))))
    samples = tuple(Sample(tensors={"attention_mask": home.files.put_array(mask)}) for mask in masks)
    judged = judge(home, comparison.replace(inputs=Inputs(samples=samples), cells=tuple(cells)))
    return cell_json(judged, cells[1])


MASKS = [np.int64([[1, 1, 1, 0, 0]]), np.int64([[0, 0, 1, 1, 1, 1, 1]]), np.int64([[1, 1, 0], [1, 1, 1]])]
HIDDEN = [normal(*mask.shape, 64) for mask in MASKS]


def test_padding_is_left_out_and_tokens_are_not(home):
    padding_differs = [np.where(m[..., None], np.float16(h), np.nan) for m, h in zip(MASKS, HIDDEN, strict=True)]
    found = text_comparison(home, MASKS, HIDDEN, padding_differs)
    assert (found["verdict"], found["nan"], found["cosine"]) == ("match", 0, pytest.approx(1))
    padding_differs[1][0, 2] *= -1
    found = text_comparison(home, MASKS, HIDDEN, padding_differs)
    assert (found["verdict"], found["worst_sample"], found["cosine"]) == ("wrong", "sample 2", pytest.approx(-1))


@pytest.mark.parametrize("blank", [np.zeros((1, 5, 64), np.float32), np.zeros((1, 0, 64), np.float32)])
def test_a_blank_reference_proves_nothing_in_any_model(home, blank):
    assert text_comparison(home, [np.ones((1, 5), np.int64)], [blank], [blank])["verdict"] == "inconclusive"
