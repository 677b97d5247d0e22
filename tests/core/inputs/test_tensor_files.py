import ml_dtypes
import numpy as np
import pytest
from polygraphy.json import load_json, save_json

from core.errors import Refused
from core.inputs.polygraphy import write_polygraphy_inputs
from core.inputs.tensor_files import iterations_of, read_series
from core.models.info import ModelInfo, TensorInfo

X = np.random.default_rng(0).standard_normal((2, 3, 40), np.float32)


def read_inputs(specs, model, hints):
    series = read_series([(name, path, path.name) for name, path in specs], model, hints)
    return [arrays for _, arrays in iterations_of(series, model)]


def model(shape=X.shape, dtype="float32", names=("x",)):
    return ModelInfo(inputs=tuple(TensorInfo(name=name, dtype=dtype, shape=shape) for name in names), outputs=())


def read(path, info, **hints):
    (iteration,) = read_inputs([(None, path)], info, hints)
    return iteration["x"]


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", lambda path: np.save(path, X)),
        ("a.npy", lambda path: np.save(path, np.asfortranarray(X, ">f8"))),
        ("a.npz", lambda path: np.savez_compressed(path, x=X)),
        ("a.npz", lambda path: np.savez(path, X)),
        ("a.BIN", X.tofile),
        ("a.json", lambda path: save_json([{"x": X}], str(path))),
    ],
)
@pytest.mark.parametrize("shape", [X.shape, ("N", 3, 40)])
def test_every_format_gives_the_same_tensor(tmp_path, name, save, shape):
    save(tmp_path / name)
    found = read(tmp_path / name, model(shape))
    np.testing.assert_array_equal(found, X, strict=True)
    assert found.flags.c_contiguous


def test_polygraphy_loads_the_inputs_that_we_write(tmp_path):
    write_polygraphy_inputs(tmp_path / "a.json", [{"x": X}, {"x": -X}])
    assert [step["x"].tobytes() for step in load_json(str(tmp_path / "a.json"))] == [X.tobytes(), (-X).tobytes()]


def test_repeats_make_iterations_and_a_single_tensor_serves_all(tmp_path):
    np.save(tmp_path / "y.npy", X)
    np.save(tmp_path / "b.npy", -X)
    specs = [("x", tmp_path / "y.npy"), ("x", tmp_path / "b.npy"), (None, tmp_path / "y.npy")]
    found = read_inputs(specs, model(names="xy"), {})
    assert [(step["x"].sum(), step["y"].sum()) for step in found] == [(X.sum(), X.sum()), (-X.sum(), X.sum())]
    with pytest.raises(Refused, match="which input"):
        read_inputs([(None, tmp_path / "b.npy")], model(names="xy"), {})
    with pytest.raises(Refused, match="inputs are x, y"):
        read_inputs([("z", tmp_path / "b.npy")], model(names="xy"), {})


def test_raw_bytes_need_a_hint_for_two_free_dimensions(tmp_path):
    X.tofile(tmp_path / "a.bin")
    assert read(tmp_path / "a.bin", model(("N", 3, "L")), x=(4, 3, 20)).shape == (4, 3, 20)
    with pytest.raises(Refused, match="--shapes"):
        read(tmp_path / "a.bin", model(("N", 3, "L")))


@pytest.mark.parametrize(
    ("array", "shape", "cause"),
    [
        (X.astype(np.float64), X.shape, "exactly double"),
        (X.astype(np.float64), ("N", 3, 40), "looks like float64"),
        (X.astype(np.float64) / 255, ("N", 3, 40), "looks like float64"),
        (X.ravel()[1:], ("N", 3, 40), "956 bytes.*960"),
    ],
)
def test_raw_bytes_of_the_wrong_size_are_explained(tmp_path, array, shape, cause):
    array.tofile(tmp_path / "a.bin")
    with pytest.raises(Refused, match=cause):
        read(tmp_path / "a.bin", model(shape))


def test_narrow_raw_types_are_widened(tmp_path):
    X.astype(ml_dtypes.bfloat16).tofile(tmp_path / "a.bin")
    expected = X.astype(ml_dtypes.bfloat16).astype(np.float32)
    np.testing.assert_array_equal(read(tmp_path / "a.bin", model(dtype="bfloat16")), expected, strict=True)
    (tmp_path / "a.bin").write_bytes(b"\xf1\x08")
    assert read(tmp_path / "a.bin", model((3,), "int4")).tolist() == [1, -1, -8]


def test_whole_floats_and_a_missing_batch_axis_are_accepted(tmp_path):
    np.save(tmp_path / "a.npy", [640.0, 480.0])
    np.testing.assert_array_equal(read(tmp_path / "a.npy", model((1, 2), "int64")), np.int64([[640, 480]]), strict=True)


@pytest.mark.parametrize(
    ("values", "dtype", "cause"),
    [
        ([0.5], "int64", "whole numbers"),
        ([np.nan], "int32", "whole numbers"),
        ([2.0**63], "int64", "whole numbers"),
        ([256], "uint8", "0 to 255"),
        ([1e6], "float16", "too large"),
        ([1, 2], "float32", "shape 2, but"),
        ([{}], "float32", "pickled"),
        (["a"], "float32", "real numbers"),
    ],
)
def test_tensors_that_do_not_fit_are_refused(tmp_path, values, dtype, cause):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(Refused, match=cause):
        read(tmp_path / "a.npy", model((1,), dtype))


@pytest.mark.parametrize(("shape", "cause"), [((10**6, 10**6), "past the limit"), ((10**8,), "cut short")])
def test_a_header_is_not_believed(tmp_path, shape, cause):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    with pytest.raises(Refused, match=cause):
        read(tmp_path / "a.npy", model(None))


def test_an_oversized_header_is_refused(tmp_path):
    (tmp_path / "a.npy").write_bytes(b"\x93NUMPY\x02\x00\xff\xff\xff\x7f")
    with pytest.raises(Refused, match="header is past the limit"):
        read(tmp_path / "a.npy", model())


def test_a_float64_input_keeps_its_type_and_digits(tmp_path):
    np.save(tmp_path / "x.npy", np.float64([0.1]))
    model = ModelInfo(inputs=(TensorInfo(name="x", dtype="float64", shape=(1,)),), outputs=())
    assert read_inputs([("x", tmp_path / "x.npy")], model, {})[0]["x"].tolist() == [0.1]
