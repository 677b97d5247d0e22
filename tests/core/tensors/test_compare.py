import ml_dtypes
import numpy as np
import onnxruntime
import pytest

from core.inputs.trtexec_export import parse_trtexec_export
from core.tensors import chunks
from core.tensors.compare import compare_output
from core.tensors.tolerances import TOLERANCES
from tests.paths import CASES
from tests.rigs.stored import through_json


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def judge(reference, candidate, precision="fp16"):
    return compare_output("y", [(np.asarray(reference), np.asarray(candidate))], TOLERANCES[precision])


def edited(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def softmax(logits):
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


@pytest.mark.parametrize(("release", "verdict"), [("1.5", "wrong"), ("1.6", "match")])
def test_recorded_grid_sample_runs(release, verdict):
    feeds = {name: np.load(CASES / f"runs/{name}.npy") for name in ("x", "grid")}
    (reference,) = onnxruntime.InferenceSession(CASES / "runs/gridsample-opset20.onnx").run(None, feeds)
    text = (CASES / f"recorded/gridsample-opset20.rtx-{release}.json").read_text()
    report = judge(reference, parse_trtexec_export(text, "recorded")["y"], "fp32")
    assert (report.verdict, report.finding) == (
        verdict,
        "is off by 88 % in y" if verdict == "wrong" else "matches in y",
    )


@pytest.mark.parametrize(
    ("precision", "error", "verdict"),
    [
        *((precision, 1e-5, "match") for precision in TOLERANCES),
        *((precision, 0.11, "wrong") for precision in TOLERANCES if precision != "quantized"),
        ("fp32", 5e-3, "drift"),
        ("tf32", 6e-3, "drift"),
        ("fp16", 5e-4, "match"),
        ("quantized", 0.15, "drift"),
        ("quantized", 0.87, "wrong"),
    ],
)
@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_even_noise_is_judged_by_its_relative_size(precision, error, verdict, scale):
    reference = normal(2, 16, 24, 24)
    report = judge(reference * scale, (reference + error * normal(2, 16, 24, 24, seed=1)) * scale, precision)
    assert report.verdict == verdict
    assert report.relative_l2 == pytest.approx(error, rel=0.03)


HEADS = {
    "logits": lambda x: 5 * x,
    "softmax": lambda x: softmax(6 * x),
    "mask": lambda x: sigmoid(3 * x - 12),
    "sparse relu": lambda x: 300 * np.maximum(x - np.linspace(0, 4, x.shape[-1], dtype=np.float32), 0),
    "silu": lambda x: 5 * x * sigmoid(5 * x - np.linspace(0, 20, x.shape[-1], dtype=np.float32)),
    "boxes and scores": lambda x: np.concatenate([640 * sigmoid(x[..., :4]), sigmoid(3 * x[..., 4:] - 14)], axis=-1),
}


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("shape", [(1, 1000), (16, 1000), (1, 300, 6), (1, 2000, 84), (2, 7, 7, 512)])
@pytest.mark.parametrize(
    ("precision", "dtype", "noise"), [("fp16", np.float16, 1e-3), ("bf16", ml_dtypes.bfloat16, 6e-3)]
)
def test_healthy_rounding_is_never_wrong(head, shape, precision, dtype, noise):
    features = [normal(*shape, seed=seed) for seed in range(3)]
    noisy = [x + noise * normal(*shape, seed=9 + seed) for seed, x in enumerate(features)]
    pairs = [
        (HEADS[head](x), HEADS[head](y).astype(dtype).astype(np.float32)) for x, y in zip(features, noisy, strict=True)
    ]
    report = compare_output("y", pairs, TOLERANCES[precision])
    assert report.verdict in ("match", "drift"), report.reason
    rounded = [(reference, reference.astype(dtype).astype(np.float32)) for reference, _ in pairs]
    assert compare_output("y", rounded, TOLERANCES[precision]).verdict == "match"


@pytest.mark.parametrize("precision", TOLERANCES)
def test_one_wild_element_in_a_million_is_found(precision):
    reference = normal(4, 500, 500)
    report = judge(reference, edited(reference, (3, 17, 499), 8), precision)
    assert (report.verdict, report.worst[0].index, report.worst[0].candidate) == ("wrong", (3, 17, 499), 8)


@pytest.mark.parametrize("small", [1, 1e-3])
@pytest.mark.parametrize("gain", [0, 0.3])
def test_a_small_column_cannot_collapse_beside_large_ones(small, gain):
    reference = normal(1, 300, 6) * np.float32([500, small, 500, 500, 500, 500])
    report = judge(reference, (reference * [1, gain, 1, 1, 1, 1]).astype(np.float16))
    assert (report.verdict, report.finding) == ("wrong", "collapses column 1 in y")


def test_one_channel_in_a_thousand_cannot_collapse():
    reference = normal(1, 1000, 7, 7)
    assert judge(reference, edited(reference, np.s_[:, 77], 0)).finding == "collapses channel 77 in y"


@pytest.mark.parametrize(
    ("size", "kept", "verdict"), [(0.02, 0.1, "drift"), (0.02, 0, "wrong"), (0.2, 0.1, "wrong")], ids=str
)
def test_an_error_that_a_whole_row_shares_may_cancel_a_weak_row(size, kept, verdict):
    """As in attention-then-fp8, where the one column that TensorRT-RTX computes on an H100 has such a row."""
    values = edited(np.sign(normal(256, 1)) + normal(256, 1, seed=1) / 4, 85, size)
    engine = edited(values + normal(256, 1, seed=2) / 100, 85, size * kept)
    assert judge(np.tile(values, 128), np.tile(engine, 128), "quantized").verdict == verdict


@pytest.mark.parametrize("rows", [1, 3, 300])
def test_one_score_counts_beside_pixels(rows):
    reference = np.tile(np.float32([100, 200, 300, 400, 0.9]), (rows, 1))
    assert judge(reference, edited(reference, (0, 4), 0.3)).verdict == "wrong"


def test_scrambled_scores_count_beside_pixels():
    reference = sigmoid(normal(300, 6)) * np.float32([640, 640, 640, 640, 0.4, 0.4])
    assert judge(reference, edited(reference, np.s_[:, 4:], reference[::-1, 4:]).astype(np.float16)).verdict == "wrong"


@pytest.mark.parametrize(("runner_up", "verdict"), [(1, "wrong"), (1.05, "drift")])
def test_a_row_is_wrong_only_if_it_stands_clear_of_the_rest(runner_up, verdict):
    reference = np.tanh(normal(100, 256))
    gains = edited(np.ones((100, 1)), np.s_[:2, 0], [1.2, runner_up])
    assert judge(reference, reference * gains).verdict == verdict


def test_a_column_is_followed_across_pictures():
    rows = [normal(1, 100, seed=seed) * edited(np.ones(100), 7, 0.01) for seed in range(20)]
    report = compare_output("y", ((row, edited(row, (0, 7), 0)) for row in rows), TOLERANCES["fp16"])
    assert report.finding.startswith("collapses column 7 in y")


@pytest.mark.parametrize("scale", [1, 0.01])
def test_one_bad_picture_among_many_is_named(scale):
    pairs = [(normal(500, seed=seed), normal(500, seed=seed)) for seed in range(200)]
    pairs[41] = (scale * normal(500), scale * 1.12 * normal(500))
    report = compare_output("y", pairs, TOLERANCES["fp16"])
    assert (report.verdict, report.sample, report.finding) == ("wrong", 41, "is off by 12 % in y (worst: sample 42)")


def test_an_empty_picture_may_underflow():
    masks = [sigmoid(normal(32, 32)), sigmoid(normal(32, 32) - 20)]
    assert (
        compare_output("y", [(mask, mask.astype(np.float16)) for mask in masks], TOLERANCES["fp16"]).verdict == "match"
    )


@pytest.mark.parametrize("fill", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
def test_masked_logits_do_not_drown_the_rest(fill):
    reference = edited(normal(100), np.s_[50:], fill)
    assert judge(reference, reference.clip(-65504).astype(np.float16)).verdict == "match"
    assert judge(reference, edited(reference, np.s_[:50], reference[:50] * 1.3)).verdict == "wrong"


NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("reference", "candidate", "verdict"),
    [
        ([1.0, 2], [1, NAN], "nonfinite"),
        ([1.0, 2], [1, -INF], "nonfinite"),
        ([1, 2], [1, NAN], "nonfinite"),
        ([1, NAN, INF], [1, NAN, INF], "match"),
        ([1, NAN], [5, NAN], "wrong"),
        ([1, INF], [1.0, 2], "wrong"),
        ([1, INF], [1, -INF], "wrong"),
        ([1, NAN], [1.0, 2], "inconclusive"),
        ([NAN, NAN], [NAN, NAN], "inconclusive"),
        ([NAN, NAN], [1.0, 2], "inconclusive"),
        ([0.0, 0], [0.0, 0], "match"),
        ([0.0, 0], [1e-7, 0], "match"),
        ([0.0, 0], [1.0, 0], "wrong"),
        ([1e-6, 2e-6], [0.0, 0], "wrong"),
        ([1e200, 1e200], [-1e200, 1e200], "wrong"),
        (np.empty((0, 4)), np.empty((0, 4)), "match"),
        (np.empty((0, 4)), np.ones((1, 4)), "wrong"),
        (np.ones((1, 4)), np.ones(4), "wrong"),
        (2.0, 2.0001, "match"),
        (2.0, 3.0, "wrong"),
        (True, False, "wrong"),
        ([2**53], [2**53 + 1], "wrong"),
        ([-(2**63)], [2**63 - 1], "wrong"),
        ([3, 4], [3.0, 4.0], "match"),
    ],
)
def test_edge_cases(reference, candidate, verdict):
    report = judge(reference, candidate)
    assert report.verdict == verdict
    assert through_json(report) == report


def test_nothing_to_compare_is_not_a_match():
    assert compare_output("y", [], TOLERANCES["fp16"]).verdict == "inconclusive"


def test_only_new_nan_is_a_fault_and_the_finding_gives_the_total():
    report = judge([NAN, 1, 2, 3], [NAN, NAN, NAN, INF])
    assert (report.nan, report.inf, report.finding) == (2, 1, "gives 3 NaNs and 1 infinite value in y")


def test_large_integers_stay_exact():
    report = judge([2**60], [2**60 + 1])
    assert (report.max_abs, report.worst[0].candidate) == (1, 2**60 + 1)


@pytest.mark.parametrize(
    ("index", "value", "verdict"),
    [
        (np.s_[0, 0], 0, "match"),
        (np.s_[100, 100:105], 0, "drift"),
        (np.s_[100:110, 100:110], 0, "wrong"),
        (np.s_[:8, :8], 7, "wrong"),
        (np.s_[3], 2, "wrong"),
        (np.s_[0, 0], 2**31 - 1, "wrong"),
    ],
)
def test_an_argmax_map_may_flip_a_few_pixels_but_not_lose_an_object(index, value, verdict):
    labels = np.zeros((256, 256), np.int64)
    labels[100:110, 100:110], labels[200:] = 1, 2
    assert judge(labels, edited(labels, index, value)).verdict == verdict


def test_a_byte_picture_may_be_off_by_a_level():
    levels = 255 * sigmoid(normal(3, 64, 64))
    assert judge(levels.astype(np.uint8), levels.astype(np.float16).astype(np.uint8)).verdict == "match"


def test_classifiers_get_top_k_agreement():
    logits = np.tile(np.arange(10, dtype=np.float32), (4, 1))
    report = judge(logits, edited(edited(logits, (0, 9), 7.5), 1, 0))
    assert (report.top1, report.top5) == (0.5, 0.75)
    assert judge(normal(1, 3, 8, 8), normal(1, 3, 8, 8)).top1 is None


def test_chunking_and_mapping_do_not_change_the_answer(tmp_path, monkeypatch):
    reference = normal(3, 5, 7, 11)
    candidate = reference + 0.03 * normal(3, 5, 7, 11, seed=1)
    whole = judge(reference, candidate)
    np.save(tmp_path / "a.npy", np.asfortranarray(candidate))
    monkeypatch.setattr(chunks, "CHUNK_ELEMENTS", 30)
    pieces = judge(reference, np.load(tmp_path / "a.npy", mmap_mode="r"))
    assert (pieces.reason, pieces.worst, pieces.max_abs) == (whole.reason, whole.worst, whole.max_abs)
    assert pieces.relative_l2 == pytest.approx(np.linalg.norm(candidate - reference) / np.linalg.norm(reference), 1e-5)
