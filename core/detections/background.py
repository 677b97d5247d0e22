"""Compare the scores below the threshold. A user with a lower threshold gets those rows as detections."""

from __future__ import annotations

import numpy as np

from core.detections.boxes import Detections

MIN_ROWS = 8
SPARE_RANKS = 2
"""A tie or a borderline detection adds or takes a row, and so moves all later ones by a rank."""


def background_shift(reference: Detections, candidate: Detections, threshold: float) -> float:
    """How far at least a quarter of the weak scores have risen or fallen. Weak rows are compared by their rank."""
    if reference.unreadable or candidate.unreadable:
        return 0.0
    ours, theirs = (np.sort(side.scores[side.scores > 0])[::-1] for side in (reference, candidate))
    first = max(int(np.count_nonzero(scores >= threshold)) for scores in (ours, theirs))
    count = max(len(ours), len(theirs))
    if count - first < MIN_ROWS:
        return 0.0

    def lead(scores: np.ndarray, others: np.ndarray, others_cut: float) -> float:
        """A row that is missing scores at most its side's cut."""
        ahead = np.pad(scores, (0, count - len(scores)))
        behind = np.pad(others, (0, count - len(others)), constant_values=others_cut)
        return max(0.0, float(np.quantile(ahead[first + SPARE_RANKS :] - behind[first:-SPARE_RANKS], 0.75)))

    return max(lead(theirs, ours, reference.cut), -lead(ours, theirs, candidate.cut), key=abs)
