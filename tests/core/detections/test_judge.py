"""The judge's bounds, and the harmless differences that look like faults."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.detections.boxes import Detections
from core.detections.columns import Columns
from core.detections.decode import Decoder, decode
from core.detections.judge import judge_detections
from core.detections.pairs import pair_up
from core.detections.tolerances import TOLERANCES
from tests.rigs.stored import through_json

# The collector may come upon another test's leftovers at any time.
pytestmark = pytest.mark.filterwarnings("error", "default::ResourceWarning")
SIZE = (640, 640)
BOX, NEIGHBOUR, FAR = (100, 100, 200, 200), (117.5, 100, 217.5, 200), (400, 400, 500, 500)
NMS_IN_GRAPH = {"graph_nms": True, "graph_picks_class": True}

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
seeds, precisions = st.integers(0, 2**32 - 1), st.sampled_from(list(TOLERANCES))
thresholds = st.sampled_from([0.05, 0.25, 0.45, 0.7])


def table(rows):
    rows = np.array(rows, float).reshape(-1, 6)
    return Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int))


def decoded(rows, **columns):
    columns = Columns(output="y", units="px", **({} if "classes" in columns else {"score": 4, "label": 5}), **columns)
    decoder = Decoder(layout="columns", reason="", columns=columns, shapes={"y": (None, None, None)})
    return decode(decoder, {"y": np.array(rows, float)[None]}, 1, SIZE)[0]


def judged(reference, candidate, threshold=0.45, precision="fp16"):
    return judge_detections([reference], [candidate], threshold, TOLERANCES[precision], SIZE)


def crowd(seed):
    """Boxes from flat to huge, in clusters and with repeats, as a DETR's top-K has."""
    rng = np.random.default_rng(seed)
    corner = rng.uniform(-20, 620, (12, 2))
    boxes = np.hstack([corner, corner + rng.choice([0, 0.4, 3, 40, 600], (12, 2)) * rng.uniform(0.5, 1, (12, 2))])
    boxes = boxes[rng.integers(0, 12, 40)] + rng.normal(size=(40, 4)) * rng.choice([0, 0.3, 4], (40, 1))
    return np.column_stack([boxes, rng.uniform(0.03, 0.97, 40), rng.integers(0, 3, 40)]), rng


def spread(count=12):
    return np.array([(50 * i, 30, 50 * i + 40, 530, 0.6 + 0.02 * i, i % 3) for i in range(count)], float)


@seeded
@given(seeds, thresholds, precisions)
def test_reordering_is_a_match(seed, threshold, precision):
    rows, rng = crowd(seed)
    assert judged(table(rows), table(rng.permutation(rows)), threshold, precision).verdict == "match"


@seeded
@given(seeds, thresholds, precisions)
def test_rounding_to_fp16_is_never_wrong(seed, threshold, precision):
    rows, rng = crowd(seed)
    assert judged(table(rows), table(np.float16(rng.permutation(rows))), threshold, precision).verdict != "wrong"


@seeded
@given(seeds, thresholds, precisions)
def test_scores_that_move_by_two_hundredths_are_never_wrong(seed, threshold, precision):
    rows, rng = crowd(seed)
    moved = rows.copy()
    moved[:, 4] += rng.choice([-0.02, 0.02], len(rows))
    assert judged(table(rows), table(moved), threshold, precision).verdict != "wrong"


@seeded
@given(seeds, thresholds, precisions)
def test_removing_a_confident_detection_is_always_wrong(seed, threshold, precision):
    rows, rng = crowd(seed)
    victim = rng.choice(np.flatnonzero(rows[:, 4] >= min(threshold + 0.15, rows[:, 4].max())))
    assert judged(table(rows), table(np.delete(rows, victim, axis=0)), threshold, precision).verdict == "wrong"


@seeded
@given(seeds, thresholds, precisions)
def test_every_detection_is_in_exactly_one_pair(seed, threshold, precision):
    ours, rng = crowd(seed)
    theirs = ours + rng.normal(size=ours.shape) * [3, 3, 3, 3, 0.1, 0.5]
    pairs = pair_up(table(ours), table(theirs), threshold, TOLERANCES[precision], SIZE)
    for rows, side in ((ours, "reference"), (theirs, "candidate")):
        paired = [row.score for pair in pairs if (row := getattr(pair, side)) and row.score >= threshold]
        assert sorted(paired) == sorted(rows[rows[:, 4] >= threshold, 4])


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("columns", [{}, NMS_IN_GRAPH, {"nms_iou": 0.7}])
@pytest.mark.parametrize(("before", "after"), [(0.9, 0.75), (0.5, 0.35), (0.31, 0.46), (0.46, 0.61)])
def test_a_score_that_moves_by_fifteen_hundredths_is_always_wrong(precision, columns, before, after):
    sides = (decoded(np.float32([(*BOX, score, 0)]), **columns) for score in (before, after))
    assert judged(*sides, precision=precision).verdict == "wrong"


@pytest.mark.parametrize("precision", TOLERANCES)
def test_all_scores_lower_by_a_tenth_is_wrong(precision):
    assert judged(table(spread()), table(spread() - [0, 0, 0, 0, 0.1, 0]), precision=precision).verdict == "wrong"


def test_an_offset_within_the_tolerance_of_each_box_is_no_match():
    report = judged(table(spread()), table(spread() + np.array([0, 4, 0, 4, 0, 0])))
    assert (report.verdict, report.finding) == ("drift", "offsets the boxes by about 4.0 px")


@pytest.mark.parametrize("box", [(150, 150, 150, 150), (200, 200, 100, 100), (0, 0, 0, 0)])
def test_a_box_that_collapses_or_turns_inside_out_is_wrong(box):
    assert judged(table([(*BOX, 0.9, 0)]), table([(*box, 0.9, 0)])).verdict == "wrong"


def test_a_mild_fault_in_one_picture_is_not_averaged_away():
    healthy, faulty = table(spread()), table(spread() - [0, 0, 0, 0, 0.07, 0])
    report = judge_detections([healthy] * 5, [healthy] * 3 + [faulty, healthy], 0.45, TOLERANCES["fp16"], SIZE)
    assert (report.verdict, report.finding) == ("wrong", "lowers most scores by about 0.07 (worst: picture 4)")
    assert [picture.index for picture in report.pictures] == [3, 0, 1, 2, 4]
    assert through_json(report) == report


def test_totals_cover_all_pictures_and_the_worst_comes_first():
    full, empty = table(spread()), table([])
    report = judge_detections(
        [empty, full, full, empty], [empty, table(spread(10)), empty, full], 0.45, TOLERANCES["fp16"], SIZE
    )
    assert report.finding == "loses 14 of 24 detections and invents 12 detections (worst: picture 3)"
    assert [picture.index for picture in report.pictures] == [2, 3, 1, 0]


def test_nms_that_keeps_the_neighbour_of_a_tie_is_a_match():
    reference = decoded([(*BOX, 0.801, 0), (*NEIGHBOUR, 0.8, 0)], nms_iou=0.7)
    assert judged(reference, decoded([(*BOX, 0.8, 0), (*NEIGHBOUR, 0.801, 0)], nms_iou=0.7)).verdict == "match"
    assert judged(reference, decoded([(*BOX, 0.1, 0), (*NEIGHBOUR, 0.8, 0)], nms_iou=0.7)).verdict == "wrong"


def test_an_overlap_on_either_side_of_the_nms_limit_is_borderline():
    sides = [decoded([(*BOX, 0.9, 0), (x, 100, x + 100, 200, 0.8, 0)], nms_iou=0.7) for x in (117.5, 117.8)]
    assert judged(*sides).counts == judged(*sides[::-1]).counts == {"same": 1, "borderline": 1}


def test_best_classes_that_change_places_in_a_tie_are_borderline():
    reference = decoded([(*BOX, 0.801, 0.8)], classes=(4, 6))
    assert judged(reference, decoded([(*BOX, 0.8, 0.801)], classes=(4, 6))).counts == {"borderline": 1}
    assert judged(reference, decoded([(*BOX, 0.1, 0.801)], classes=(4, 6))).counts == {"relabelled": 1}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([(*BOX, 0.801, 0)], [(120, 100, 220, 200, 0.8, 0)]),
        ([(*BOX, 0.9, 0)], [(*BOX, 0.9, 0), (118, 100, 218, 200, 0.8, 0)]),
        ([(*BOX, 0.55, 0)], [(*BOX, 0.551, 1)]),
    ],
    ids=["neighbour", "limit", "class"],
)
def test_ties_are_presumed_only_where_the_graph_hides_the_loser(ours, theirs):
    assert judged(decoded(ours, **NMS_IN_GRAPH), decoded(theirs, **NMS_IN_GRAPH)).verdict == "drift"
    assert judged(table(ours), table(theirs)).verdict == "wrong"


def test_too_many_presumed_ties_are_a_fault():
    ours = spread() * [1, 1, 1, 1, 0.7, 1]
    theirs = ours + np.array([0, 0, 0, 0, 0, 1])
    assert judged(decoded(ours, **NMS_IN_GRAPH), decoded(theirs, **NMS_IN_GRAPH)).verdict == "wrong"


@pytest.mark.parametrize(("score", "verdict"), [(0.253, "drift"), (0.41, "wrong")])
def test_a_row_can_fall_below_the_graphs_own_score_limit(score, verdict):
    columns = NMS_IN_GRAPH | {"graph_min_score": 0.25}
    reference, candidate = decoded([(*BOX, 0.9, 0), (*FAR, score, 0)], **columns), decoded([(*BOX, 0.9, 0)], **columns)
    assert judged(reference, candidate, threshold=0.1).verdict == verdict


def test_the_last_place_of_a_top_k_can_go_to_another_row():
    reference, candidate = decoded([*spread(19), (*BOX, 0.501, 0)]), decoded([*spread(19), (*FAR, 0.5, 1)])
    assert judged(reference, candidate).counts == {"same": 19, "borderline": 2}


def test_the_only_row_of_a_top_one_has_no_such_excuse():
    assert judged(decoded([(*BOX, 0.9, 0)]), decoded([(*FAR, 0.9, 0)])).verdict == "wrong"


def test_an_unknown_score_limit_does_not_excuse_losing_everything():
    weak = spread()
    weak[:, 4] = 0.48
    assert judged(decoded(weak, **NMS_IN_GRAPH), decoded(np.zeros((12, 6)), **NMS_IN_GRAPH)).verdict == "wrong"


def test_one_box_under_several_labels_is_paired_by_label():
    reference, candidate = table([(*BOX, 0.7, 0), (*BOX, 0.69, 1)]), table([(*BOX, 0.7, 1), (*BOX, 0.69, 0)])
    assert judged(reference, candidate).verdict == "match"


@seeded
@given(seeds, st.booleans())
def test_noise_in_clusters_of_anchors_is_never_wrong(seed, in_graph):
    rng = np.random.default_rng(seed)
    rows = np.repeat([(x, y, x + 90, y + 120, 0, 0) for x in (20, 220, 420) for y in (50, 350)], 10, axis=0).astype(
        float
    )
    rows[:, :4] += rng.normal(0, 5, (60, 4))
    rows[:, 4] = np.repeat(rng.uniform(0.4, 0.9, 6), 10) - np.abs(rng.normal(0, 0.1, 60))
    noisy = np.float16(rows + rng.normal(size=rows.shape) * [0.1, 0.1, 0.1, 0.1, 0.002, 0])
    sides = [decoded(side, nms_iou=0.7) for side in (rows, noisy)]
    if in_graph:
        sides = [decoded(np.column_stack([side.xyxy, side.scores, side.labels]), **NMS_IN_GRAPH) for side in sides]
    assert judged(*sides).verdict != "wrong"
