import numpy as np
import pytest

from core.figures.error_map import error_map


@pytest.mark.parametrize(("shape", "index"), [((1, 3, 600, 1001), (0, 2, 599, 8)), ((600, 1001, 3), (599, 8, 2))])
def test_one_pixel_survives_pooling(shape, index):
    candidate = np.zeros(shape, np.float32)
    candidate[index] = -5
    found = error_map(np.zeros(shape, np.float32), candidate)
    assert found.shape == (200, 251)
    assert found[199, 2] == found.sum() == 5


def test_nan_shows_only_where_one_side_has_it():
    reference, candidate = np.zeros((2, 8, 8))
    reference[0, 0] = candidate[0, 0] = candidate[0, 1] = np.nan
    assert error_map(reference, candidate)[0, :3].tolist() == [0, np.inf, 0]


def test_labels_differ_or_do_not():
    assert error_map(np.zeros((8, 8), int), 17 * np.eye(8, dtype=int)).sum() == 8


@pytest.mark.parametrize("shape", [(), (1000,), (1, 1000), (1, 300, 6), (1, 84, 8400), (0, 16, 16)])
def test_other_outputs_have_no_map(shape):
    assert error_map(np.zeros(shape), np.zeros(shape)) is None
