import numpy as np
import pytest

from core.engines.speed import slowdown, spread


def runs(rng, median, noise):
    return (median * rng.lognormal(0, noise, 40)).tolist()


def test_a_real_slowdown_is_found_in_one_direction():
    rng = np.random.default_rng(0)
    fast, slow = [*runs(rng, 2, 0.02), 50.0], runs(rng, 3, 0.02)
    assert slowdown(fast, slow) == pytest.approx(1.5, rel=0.03)
    assert slowdown(slow, fast) is None


@pytest.mark.parametrize("noise", [0.01, 0.1, 0.5])
def test_noise_is_no_slowdown(noise):
    rng = np.random.default_rng(0)
    assert not any(slowdown(runs(rng, 2, noise), runs(rng, 2, noise)) for _ in range(200))


def test_too_few_runs_prove_nothing():
    assert slowdown([1.0], [9.0]) is None
    assert (spread([]), spread([2.0]).noise_ms, spread([1, 2, 3, 4, 5]).noise_ms) == (None, 0, 2)
