import numpy as np
import pytest

from core.errors import Refused
from core.inputs.recipes import Recipe
from core.inputs.samples import companion, input_shape, shape_tensor, synthetic
from core.models.info import TensorInfo

RECIPE = Recipe(width=96, height=64)


def tensor(name="x", dtype="float32", shape=None, **more):
    return TensorInfo(name=name, dtype=dtype, shape=shape, **more)


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        (tensor("orig_target_sizes", "int64", ("N", 2)), np.int64([[96, 64]])),
        (tensor("orig_target_sizes", "int32", (4, 2)), np.int32([[96, 64]])),
        (tensor("im_shape", "float32", (2,)), np.float32([64, 96])),
        (tensor("pixel_mask", "int64", ("N", "h", "w")), np.ones((1, 64, 96), np.int64)),
        (tensor("pixel_mask", "int64", ("N", 8, 8)), np.ones((1, 8, 8), np.int64)),
    ],
)
def test_companions(info, expected):
    np.testing.assert_array_equal(companion(info, RECIPE), expected, strict=True)


def test_unknown_inputs_have_no_companion():
    assert companion(tensor("depth"), RECIPE) is None
    assert companion(tensor("scale_factor", shape=(1, 5)), RECIPE) is None


def test_synthetic_floats_are_unit_normal_and_depend_on_seed_and_name():
    values = synthetic(tensor("q"), (10_000,), 0)
    assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=0.03)
    assert np.array_equal(values, synthetic(tensor("q"), (10_000,), 0))
    assert not np.array_equal(values, synthetic(tensor("k"), (10_000,), 0))
    assert not np.array_equal(values, synthetic(tensor("q"), (10_000,), 1))


@pytest.mark.parametrize("shape", [(), (2, 0), (3, 4)])
@pytest.mark.parametrize(
    ("dtype", "held_as"),
    [("bfloat16", "float32"), ("float8_e4m3fn", "float32"), ("int4", "int8"), ("bool", "bool"), ("uint8", "uint8")],
)
def test_synthetic_values_are_plain_arrays(dtype, held_as, shape):
    values = synthetic(tensor(dtype=dtype), shape, 0)
    assert (type(values), values.dtype, values.shape) == (np.ndarray, held_as, shape)


def test_synthetic_integers_are_valid():
    assert set(synthetic(tensor("token_type_ids", "int64"), (99,), 0)) == {0, 1}
    assert synthetic(tensor("sr", "int64"), (), 0) == 16_000
    assert synthetic(tensor("attention_mask", "int64"), (99,), 0).all()


def test_a_shape_past_the_memory_limit_is_refused():
    with pytest.raises(Refused, match="limit of 2 GiB"):
        synthetic(tensor(), (10**6, 10**6), 0)


def test_free_dimensions():
    info = tensor(shape=("N", "length", 8))
    assert input_shape(info, None) == (1, 64, 8)
    assert input_shape(info, (2, 5, 8)) == (2, 5, 8)
    with pytest.raises(Refused, match=r"takes \?x\?x8"):
        input_shape(info, (2, 5, 9))


def test_the_flag_of_a_shape_tensor_gives_its_values():
    info = tensor(dtype="int64", shape=(2,), is_shape_tensor=True)
    assert input_shape(info, (7, 9)) == (2,)
    assert shape_tensor(info, (7, 9)).tolist() == [7, 9]
