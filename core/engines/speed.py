"""Latencies, and whether two sets of them really differ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MIN_RUNS = 5
MIN_RATIO = 1.1
"""A smaller slowdown is ignored, because the GPU's clock speed also changes from one job to the next."""


class Spread(NamedTuple):
    low_ms: float
    """The first quartile."""
    median_ms: float
    high_ms: float
    """The third quartile."""

    @property
    def noise_ms(self) -> float:
        return self.high_ms - self.low_ms


def spread(latencies_ms: Sequence[float]) -> Spread | None:
    """Return the quartiles of timed runs, or None if there are no runs."""
    return Spread(*np.percentile(latencies_ms, [25, 50, 75]).tolist()) if latencies_ms else None


def slowdown(latencies_a_ms: Sequence[float], latencies_b_ms: Sequence[float]) -> float | None:
    """Return b's median latency divided by a's, or None unless b is slower by more than the noise of both."""
    a, b = spread(latencies_a_ms), spread(latencies_b_ms)
    if a is None or b is None or min(len(latencies_a_ms), len(latencies_b_ms)) < MIN_RUNS or a.median_ms <= 0:
        return None
    ratio = b.median_ms / a.median_ms
    return ratio if ratio >= MIN_RATIO and b.median_ms - a.median_ms > a.noise_ms + b.noise_ms else None
