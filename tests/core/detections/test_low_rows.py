"""Leaving out a raw head's low rows early changes nothing."""

import dataclasses

import numpy as np
import pytest

from core.detections import decode
from core.detections.columns import Columns


def facts(rows):
    return vars(rows) | {"dropped": vars(rows.dropped)}


@pytest.mark.parametrize("scale", [1e-3, 0.0102, 1])
@pytest.mark.parametrize("objectness", [False, True])
@pytest.mark.parametrize("odd", [0, -1, np.nan, np.inf, -np.inf])
def test_the_same_rows_come_out(monkeypatch, scale, objectness, odd):
    rng = np.random.default_rng(0)
    table = np.hstack([rng.uniform(10, 50, (60, 4)), rng.random((60, 4)) ** 8 * scale]).astype(np.float32)
    table[rng.random(table.shape) < 0.1] = odd
    columns = Columns(output="y", box_form="centre", units="px", classes=(4, None), nms_iou=0.7)
    columns = dataclasses.replace(columns, score=4, classes=(5, None)) if objectness else columns
    decoder = decode.Decoder("raw", "", columns, {"y": (None, 60, 8)})

    (quick,) = decode.decode(decoder, {"y": table[None]}, 1, (64, 64))
    monkeypatch.setattr(decode, "_may_matter", lambda columns, table, xyxy: np.ones(len(table), bool))
    (whole,) = decode.decode(decoder, {"y": table[None]}, 1, (64, 64))
    assert len(whole)
    np.testing.assert_equal(facts(quick), facts(whole))
