"""What is read from another machine's log. These logs are made up around trtexec's own messages."""

import pytest

from core.comparisons.logged_builds import Build, flag_texts, precision_in, sort_into_builds
from core.errors import Refused
from core.logs.commands import arguments_in, read_commands
from core.models.info import ModelInfo
from runners.runner import Runner
from tests.rigs.trtexec import trtexec_log

PARSING, BUILT = "[I] Start parsing network model.", "[I] Created engine with size: 2.5 MiB"


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.log", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return read_commands(tmp_path / name, tmp_path / f"{name}-parts")

    return read


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_a_log_gives_the_release_gpu_and_times(read, encoding, line_end):
    lines = [BUILT, "[I] Engine built in 12.5 sec.", "[I] GPU Compute Time: min = 1 ms, mean = 2 ms, median = 1.75 ms"]
    (command,) = read(trtexec_log("--onnx=my models/m.onnx --fp16", *lines).replace("\n", line_end), encoding=encoding)
    outcome = command.outcome
    assert command.arguments == {"onnx": "my models/m.onnx", "fp16": None}
    assert (outcome.ok, outcome.observed.version, outcome.observed.gpu) == (True, "10.3.0", "Orin")
    assert (outcome.build_s, outcome.latencies_ms, outcome.engine_bytes) == (12.5, (1.75,), 2621440)


@pytest.mark.parametrize(
    ("lines", "end", "expected"),
    [
        (["[E] Failed to parse onnx file"], "FAILED", ("failed", "parse", None)),
        (["[E] Engine could not be created from network"], "FAILED", ("failed", "build", None)),
        ([BUILT, "[I] Starting inference"], "FAILED", ("failed", "run", None)),
        (["[1]    13731 segmentation fault (core dumped)  trtexec"], None, ("crashed", "build", "SIGSEGV")),
        ([PARSING, "Aborted (core dumped)"], None, ("crashed", "parse", "SIGABRT")),
        (["./build.sh: line 3:  812 Killed                  trtexec"], None, ("crashed", "build", "SIGKILL")),
        (["[V] [TRT] Timing Runner"], None, ("cut short", "build", None)),
    ],
)
def test_how_and_where_a_command_ended(read, lines, end, expected):
    (command,) = read(trtexec_log("--onnx=m.onnx", *lines, end=end))
    assert (command.ending, command.outcome.stage, command.outcome.exit.signal) == expected


def test_a_run_goes_with_the_latest_build_of_its_engine(read, tmp_path):
    text = "".join(
        trtexec_log(f"--onnx=m.onnx --saveEngine=/tmp/e.plan {flags} --skipInference")
        + trtexec_log(f"--loadEngine=/tmp/e.plan --exportOutput=/tmp/{name}.json")
        for name, flags in (("a", "--noTF32"), ("b", "--fp16"))
    )
    builds = sort_into_builds(read(text), [tmp_path / "b.json", tmp_path / "a.json"], "orin", in_order=True)
    assert [(flag_texts(b.arguments)[0], b.files[0].stem) for b in builds] == [("--noTF32", "a"), ("--fp16", "b")]
    with pytest.raises(Refused, match=r"none of them names c\.json"):
        sort_into_builds(read(text, "b.log"), [tmp_path / "c.json"], "orin", in_order=True)


def test_a_command_that_only_loads_an_engine_tells_nothing_of_its_precision(read):
    (build,) = sort_into_builds(read(trtexec_log("--loadEngine=e", "[I] Precision: FP32")), [], "orin", in_order=True)
    assert build.arguments is None


@pytest.mark.parametrize(
    ("flags", "precision"),
    [
        ("--onnx=m.onnx --noTF32", "fp32"),
        ("--onnx=m.onnx", "tf32"),
        ("--onnx=m.onnx --best", "fp16"),
        ("--onnx=m.onnx --fp16 --stronglyTyped --noTF32", "fp32"),
        ("--onnx=m_fp16.onnx --stronglyTyped", "fp16"),
        ("--onnx=m.onnx --int8 --calib=c.cache", "quantized"),
    ],
)
def test_the_precision_follows_the_logged_flags(read, flags, precision):
    commands, model = read(trtexec_log(flags)), ModelInfo(inputs=(), outputs=(), operators={"Conv": 1})
    runner = Runner(id="orin", label="orin", product="tensorrt", version="10.3")
    assert precision_in(Build(commands, arguments=commands[0].arguments), runner, model, "m.onnx") == precision


def test_flags_that_cannot_be_repeated_here_are_kept_apart():
    arguments = arguments_in("trtexec --onnx=m.onnx --useDLACore=0 --fp16 --verbose --skipInference")
    assert flag_texts(arguments) == ("--fp16", "--useDLACore=0")
