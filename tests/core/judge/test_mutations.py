"""Seeded tensors of many scales, offsets, types and shapes, under gross damage and under honest rounding."""

import os

import numpy as np
import pytest

from core.tensors.compare import compare_output
from core.tensors.tolerances import TOLERANCES

ROUNDS = int(os.environ.get("TRTDIFF_FUZZ_ROUNDS", "150"))
SHAPES = [(24,), (1, 1000), (8, 10), (1, 300, 6), (2, 17, 64), (1, 3, 32, 32), (1, 16, 7, 7), (1, 1, 48, 40)]
FLOATS = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "uniform": lambda rng, shape: rng.random(shape),
    "relu": lambda rng, shape: np.maximum(rng.standard_normal(shape), 0),
    "heavy tails": lambda rng, shape: rng.standard_t(3, shape),
    "log-normal": lambda rng, shape: np.exp(rng.standard_normal(shape)),
    "uneven columns": lambda rng, shape: rng.standard_normal(shape) * 10 ** rng.uniform(-2, 0, shape[-1]),
    "one outlier": lambda rng, shape: rng.standard_normal(shape) + 300 * (np.indices(shape).sum(axis=0) == 0),
}


def tensor(rng):
    shape = SHAPES[rng.integers(len(SHAPES))]
    if rng.random() < 0.25:
        dtype, levels = [(bool, 2), (np.uint8, 20), (np.uint8, 150), (np.int32, 1000), (np.int64, 80)][rng.integers(5)]
        return rng.integers(0, levels, shape).astype(dtype)
    values = FLOATS[rng.choice(list(FLOATS))](rng, shape)
    values = (values + rng.choice([0, 0, 1, -10, 200, 2000]) * values.std()) * 10 ** rng.uniform(-4, 3)
    return (values * min(1, 6e4 / np.abs(values).max())).astype(rng.choice([np.float32, np.float64]))


def zeroed_region(values, rng):
    flat = values.ravel().copy()
    start = rng.integers(len(flat) * 3 // 4)
    flat[start : start + len(flat) // 4] = 0
    return flat.reshape(values.shape)


DAMAGE = {
    "constant": lambda values, rng: np.full_like(values, values.mean()),
    "shuffled": lambda values, rng: rng.permutation(values.ravel()).reshape(values.shape),
    "zeroed region": zeroed_region,
    "shifted by a place": lambda values, rng: np.roll(values, 1),
    "shifted by its spread": lambda values, rng: (values + values.std()).astype(values.dtype),
    "wrong sign": lambda values, rng: ~values if values.dtype == bool else -values,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_gross_damage_is_never_a_match(damage):
    for seed in range(ROUNDS):
        rng = np.random.default_rng(seed)
        reference = tensor(rng)
        broken = DAMAGE[damage](reference, rng)
        # What moves no value by more than one step of FP16 cannot be told from rounding.
        if not np.allclose(reference, broken, rtol=2**-10, atol=0):
            report = compare_output("y", [(reference, broken)], TOLERANCES["fp16"])
            assert report.verdict != "match", (seed, report.reason)


def test_honest_fp16_rounding_is_never_wrong():
    for seed in range(ROUNDS):
        rng = np.random.default_rng(seed)
        references = [tensor(rng) for _ in range(rng.choice([1, 3]))]
        pairs = [(values, values.astype(np.float16)) for values in references]
        report = compare_output("y", pairs, TOLERANCES["fp16"])
        assert report.verdict in ("match", "drift"), (seed, report.reason)
