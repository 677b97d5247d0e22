import json

import numpy as np
import pytest
from polygraphy.comparator import IterationResult, RunResults

from core.errors import Refused
from core.inputs.polygraphy import write_polygraphy_outputs
from core.inputs.results import read_result, read_results
from core.models.info import ModelInfo, TensorInfo
from tests.paths import CASES

Y = np.float32([[1.5, np.nan, -3]])


def model(dtype="float32", names=("y",)):
    return ModelInfo(inputs=(), outputs=tuple(TensorInfo(name=name, dtype=dtype, shape=None) for name in names))


def export(dimensions, values, name="y"):
    return f'[\n  {{ "name" : "{name}"\n  , "dimensions" : "{dimensions}"\n  , "values" : [ {values} ]\n  }}\n]\n'


@pytest.fixture
def read(tmp_path):
    def read(text, dtype="float32", name="y", encoding="utf-8"):
        (tmp_path / "out.json").write_text(text, encoding)
        return read_result(tmp_path / "out.json", model(dtype, [name]))[0][name]

    return read


def test_the_all_nan_case_keeps_its_class_column():
    found = read_result(CASES / "detections/all-nan.json", model(names=["output"]))[0]["output"]
    assert (found.shape, found.dtype) == ((1, 300, 6), np.float32)
    assert np.isnan(found).sum(axis=(0, 1)).tolist() == [0, 300, 300, 300, 300, 300]


@pytest.mark.parametrize(
    ("dimensions", "values", "dtype", "expected"),
    [
        ("5", "nan, -nan, inf, -inf, -nan(ind)", "float32", np.float32([np.nan, np.nan, np.inf, -np.inf, np.nan])),
        ("", "1e-07", "float32", np.float32(1e-7)),
        ("0x4", "", "float32", np.empty((0, 4), np.float32)),
        ("2", "0.333252, 65504", "float16", np.float16([1 / 3, 65504])),
        ("2", "0.1, 70000", "float16", np.float64([0.1, 70000])),
        ("2", "0, 1", "bool", np.array([False, True])),
        ("1", str(2**53 + 1), "int64", np.int64([2**53 + 1])),
        ("2", "3, nan", "int64", np.float64([3, np.nan])),
    ],
)
def test_values_take_the_declared_type_only_without_loss(read, dimensions, values, dtype, expected):
    np.testing.assert_array_equal(read(export(dimensions, values), dtype), expected, strict=True)


@pytest.mark.parametrize("name", ['a "b"', "a\\n", "/head/Concat:0", "é"])
def test_names_are_not_escaped(read, name):
    assert read(export("1", "2", name), name=name) == 2


def test_exports_survive_forums_windows_and_json_tools(read):
    plain = export("1x3", "1.5, nan, -3")
    curled = plain.replace(' "', " “").replace('"', "”").strip("[]\n")
    resaved = json.dumps([{"dimensions": "1x3", "values": [1.5, None, -3], "name": "é"}], indent=2)
    for found in (read(curled), read(plain.replace("\n", "\r\n"), encoding="utf-16"), read(resaved, name="é")):
        np.testing.assert_array_equal(found, Y, strict=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (export("3", "1, 2"), "2 values"),
        (export("3", "1, 2, …"), 'value 3 is "…"'),
        (export("3", "1, , 2"), "value 2"),
        (export("3", "1, 2, 3")[:-12], "cut short"),
        (export("99999x99999", "1"), "limit"),
        (export("1", "1") * 2, "twice"),
        (export("1", "1", "z"), "outputs z, but the model's are y"),
        ("&&&& PASSED", "--exportOutput"),
        ('{"lst": 3}', "--save-outputs"),
    ],
)
def test_broken_results_name_the_cause(read, text, cause):
    with pytest.raises(Refused, match=cause):
        read(text)


def test_numpy_results(tmp_path):
    np.save(tmp_path / "a.npy", Y.astype(np.float64))
    np.savez(tmp_path / "a.npz", y=Y)
    for name in ("a.npy", "a.npz"):
        np.testing.assert_array_equal(read_result(tmp_path / name, model())[0]["y"], Y, strict=True)
        with pytest.raises(Refused, match="y, z"):
            read_result(tmp_path / name, model(names="yz"))


def test_of_polygraphys_runners_tensorrt_is_taken(tmp_path):
    runs = [("onnxrt-runner", [IterationResult({"y": -Y})]), ("trt-runner", [IterationResult({"y": Y})] * 2)]
    RunResults(runs).save(str(tmp_path / "a.json"))
    found = read_result(tmp_path / "a.json", model())
    np.testing.assert_array_equal([step["y"] for step in found], [Y, Y])


def test_polygraphy_loads_the_outputs_that_we_write(tmp_path):
    write_polygraphy_outputs(tmp_path / "a.json", [{"y": Y}, {"y": -Y}], "ort")
    np.testing.assert_array_equal([step["y"] for step in RunResults.load(str(tmp_path / "a.json"))["ort"]], [Y, -Y])


@pytest.mark.parametrize("sentence", ["", "Final shape is 2x2 reported by the output allocator.\n"])
def test_an_output_whose_size_depends_on_the_data(read, sentence):
    assert read(export("-1x2", sentence + "1, 2, 3, 4")).tolist() == [[1, 2], [3, 4]]
    assert read(export("-1x2", sentence.replace("2x2", "0x2"))).shape == (0, 2)


def test_uint8_values_as_raw_characters_and_as_numbers(read):
    characters = export("2x128", ", ".join(map(chr, range(256))))
    np.testing.assert_array_equal(read(characters, "uint8", encoding="latin-1").ravel(), np.arange(256))
    assert read(export("3", "0, 1, 1"), "uint8").tolist() == [0, 1, 1]


def test_raw_dumps_are_read_by_their_names(tmp_path):
    paths = [tmp_path / "_head_y.output.1.3.fp16.raw", tmp_path / "n.output..int32.raw"]
    Y.astype(np.float16).tofile(paths[0])
    np.int32(7).tofile(paths[1])
    (found,), notes = read_results(paths, model(names=["/head/y", "n"]))
    np.testing.assert_array_equal(found["/head/y"], Y, strict=True)
    assert (found["n"], notes) == (7, [])
    with pytest.raises(Refused, match="has 6 bytes, but its name calls for 12"):
        read_results([paths[0].rename(tmp_path / "y.output.1.3.fp32.raw")], model())


def test_extra_outputs_are_named_and_not_compared(tmp_path):
    write_polygraphy_outputs(tmp_path / "a.json", [{"/stem/Conv": -Y, "y": Y}], "trt-runner")
    (found,), (note,) = read_results([tmp_path / "a.json"], model())
    assert list(found) == ["y"] and "/stem/Conv" in note
