import pytest

from core.comparisons.logged_builds import doubt_in, sort_into_builds
from core.logs.commands import read_commands
from core.models.info import ModelInfo, TensorInfo
from core.verdicts.controlled import with_doubt
from core.verdicts.records import Judgement
from runners.runner import Runner

RUN = "--loadInputs=left:l.bin,right:r.bin --exportOutput=y.json"


@pytest.mark.parametrize(
    ("commands", "precision", "cause", "note"),
    [
        ([f"--fp16 {RUN}"], "fp32", "tensorrt", None),
        (["--fp16"], "fp32", "tensorrt", None),
        (["--fp16 --saveEngine=e", f"--loadEngine=e {RUN}"], "fp32", "tensorrt", None),
        ([f"--int8 {RUN}"], "quantized", "tensorrt", None),
        ([f"--inputIOFormats=fp32:chw,fp32:chw {RUN}"], "fp32", "tensorrt", None),
        ([], "fp32", "tensorrt", "assumes that it was built in FP16"),
        (["--exportOutput=y.json"], "fp32", None, "did not use your inputs"),
        (["--loadEngine=e --loadInputs=left:l.bin --dumpRawBindingsToFile"], "fp32", None, "did not use your inputs"),
        ([f"--noDataTransfers {RUN}"], "fp32", None, "did not use your inputs"),
        ([f"--inputIOFormats=fp16:chw {RUN}"], "fp32", None, "in that format"),
        ([f"--best {RUN}"], "fp32", None, "makes up the scales"),
        ([f"--int8 --calib=c {RUN}"], "fp32", None, "calibration cache"),
    ],
)
def test_tensorrt_is_not_blamed_for_what_the_commands_explain(tmp_path, commands, precision, cause, note):
    log, tool = tmp_path / "a.log", "TensorRT.trtexec [TensorRT v100300] # trtexec"
    log.write_text("".join(f"&&&& {word} {tool} {flags}\n" for flags in commands for word in ("RUNNING", "PASSED")))
    [build] = sort_into_builds(read_commands(log, tmp_path / "parts") if commands else [], [], "a", in_order=True)
    inputs = [TensorInfo.model_construct(name=name) for name in ("left", "right")]
    runner = Runner(id="a", label="a", product="tensorrt", version="10.3.0")
    doubt = doubt_in(build, runner, ModelInfo.model_construct(inputs=inputs, precision=precision))

    found = with_doubt(Judgement(verdict="wrong", reason="", cause="tensorrt"), doubt)
    assert found.cause == cause
    assert note in found.notes[0] if note else not found.notes
    assert not with_doubt(Judgement(verdict="match", reason=""), doubt).notes
