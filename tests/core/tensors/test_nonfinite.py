import numpy as np

from core.tensors.nonfinite import NonFinite, nonfinite


def test_counts_by_kind_and_column():
    array = np.zeros((2, 40_000, 3), np.float16)
    array[..., 1], array[1, -1, 2] = np.nan, -np.inf
    assert nonfinite(array) == NonFinite(nan=80_000, inf=1, columns=(0, 80_000, 1), first="[0, 0, 1]")


def test_a_long_last_axis_has_no_columns():
    assert nonfinite(np.full((2, 100), np.nan)) == NonFinite(nan=200, first="[0, 0]")


def test_scalars_integers_and_empty_tensors():
    assert nonfinite(np.array(np.inf)) == NonFinite(inf=1, first="[0]")
    assert nonfinite(np.arange(3)) == nonfinite(np.empty((0, 4))) == NonFinite()
