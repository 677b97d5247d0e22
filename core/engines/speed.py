"""Latencies, and whether two sets of them really differ."""

import statistics
from collections.abc import Sequence

from runners.records import Record

MIN_RUNS = 5
MIN_RATIO = 1.1
"""Clocks also drift between jobs, which the runs within one job cannot show."""


class Spread(Record):
    runs: int
    min_ms: float
    low_ms: float
    """The first quartile."""
    median_ms: float
    high_ms: float
    """The third quartile."""
    max_ms: float

    @property
    def noise_ms(self) -> float:
        return self.high_ms - self.low_ms


def spread(latencies_ms: Sequence[float]) -> Spread | None:
    """Summarise timed runs; None where there are none."""
    if not latencies_ms:
        return None
    runs = len(latencies_ms)
    low, median, high = statistics.quantiles(latencies_ms, method="inclusive") if runs > 1 else [latencies_ms[0]] * 3
    return Spread(
        runs=runs, min_ms=min(latencies_ms), low_ms=low, median_ms=median, high_ms=high, max_ms=max(latencies_ms)
    )


def slowdown(latencies_a_ms: Sequence[float], latencies_b_ms: Sequence[float]) -> float | None:
    """Return how many times as long b takes as a, by medians; None unless b is slower beyond the noise of both."""
    a, b = spread(latencies_a_ms), spread(latencies_b_ms)
    if a is None or b is None or min(a.runs, b.runs) < MIN_RUNS or a.median_ms <= 0:
        return None
    ratio = b.median_ms / a.median_ms
    return ratio if ratio >= MIN_RATIO and b.median_ms - a.median_ms > a.noise_ms + b.noise_ms else None
