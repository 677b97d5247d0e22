import pytest

from core.errors import Refused
from core.flags.calibration import caches_named_in
from core.flags.effective import NotApplicable, resolve
from core.flags.parse import parse_flags
from core.flags.trtexec import trtexec_command
from core.models.info import ModelInfo, TensorInfo
from runners.catalog import published

CACHE = "TRT-8601-EntropyCalibration2\nx: 3c010a14\n(Unnamed Layer* 3) [Shuffle]_output: 3d8f\n"
MODEL = ModelInfo(inputs=(TensorInfo(name="x", dtype="float32", shape=(1, 4)),), outputs=())
TRT10 = published()["trt-10.14"].runner


def effective(flags, cache=CACHE, runner=TRT10):
    return resolve(parse_flags(flags), runner, MODEL, {"x": (1, 4)}, {}, {}, {"my.cache": cache})


def test_a_cache_saved_on_windows_reaches_the_builder_as_tensorrt_wrote_it(tmp_path):
    (tmp_path / "my.cache").write_text(CACHE + "\n", encoding="utf-16", newline="\r\n")
    flags = f"trtexec --onnx=m.onnx --int8 --calib='{tmp_path}/my.cache'"
    result = effective(flags, caches_named_in(["--fp16", flags])["my.cache"])
    assert (result.settings.calibration_cache, result.settings.builder_flags) == (CACHE, {"INT8": True})
    assert result.precision == "quantized"
    assert "--calib=my.cache" in trtexec_command(result, TRT10, "m.onnx")


def test_two_caches_of_one_name_are_refused(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "my.cache").write_text(f"{CACHE}{folder}: 3c01\n")
    with pytest.raises(Refused, match="Rename one"):
        caches_named_in([f"--int8 --calib={tmp_path}/{folder}/my.cache" for folder in "ab"])


@pytest.mark.parametrize(
    ("flags", "cache", "message"),
    [
        ("--calib=my.cache", CACHE, "without --int8"),
        ("--int8 --calib=/etc/other.cache", CACHE, "no such calibration cache"),
        ("--int8 --calib=my.cache --quantize=int8", CACHE, "one of them"),
        ("--int8 --calib=my.cache", '{"x": 0.1}', "first line"),
        ("--int8 --calib=my.cache", "TRT-8601-MinMaxCalibration\n", "no scales"),
        ("--int8 --calib=my.cache", CACHE + "y: 0.5", "y: 0.5"),
    ],
)
def test_what_would_give_made_up_scales_is_refused(flags, cache, message):
    with pytest.raises(Refused, match=message):
        effective(flags, cache)


def test_a_release_without_calibrators_points_to_quantize():
    with pytest.raises(NotApplicable, match="--quantize=int8"):
        effective("--int8 --calib=my.cache", runner=published()["rtx-1.6"].runner)
