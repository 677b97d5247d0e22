"""The command line's contract: its JSON, its exit codes and its refusals."""

import os
import pty
import subprocess

import pytest

from core.comparisons import storage
from tests.paths import CASES

ATTENTION, DETECTIONS = CASES / "builds/attention-head64.onnx", CASES / "detections"
FUSED, FRAME = DETECTIONS / "fused.onnx", DETECTIONS / "frame.png"
CELL_FIELDS = {
    "runner",
    "flags",
    "verdict",
    "stage",
    "reason",
    "reused",
    "detections",
    "max_score",
    "lost",
    "extra",
    "nan",
    "inf",
}
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"


def test_compare_prints_cells_in_runner_then_flag_order_and_show_repeats_it(bench):
    printed = bench.json(
        "compare", ATTENTION, "--runner", "rtx-1.7", "--runner", "rtx-1.6", "--flags=–noTF32", "--flags=", exit=1
    )
    assert [(cell["runner"], cell["flags"], cell["verdict"], cell["stage"]) for cell in printed["cells"]] == [
        ("rtx-1.7", "–noTF32", "crashed", "build"),
        ("rtx-1.7", "", "crashed", "build"),
        ("rtx-1.6", "–noTF32", "built", None),
        ("rtx-1.6", "", "built", None),
    ]
    assert all(cell.keys() >= CELL_FIELDS for cell in [printed["reference"], *printed["cells"]])
    assert (printed["cells"][0]["nan"], printed["synthetic"]) == (None, True)
    assert bench.json("show", printed["id"], exit=1) == printed

    swept = bench.json("extend", printed["id"], "--runner", "rtx-1.6", "--sweep", "builderOptimizationLevel=0|1")
    assert [cell["flags"] for cell in swept["cells"][4:]] == [f"--builderOptimizationLevel={n}" for n in (0, 1)]


def test_show_rereads_with_another_threshold_or_reference(bench):
    results = [f"--result={name}={DETECTIONS / name}.json" for name in ("borderline", "rounded")]
    printed = bench.json("compare", FUSED, FRAME, *results, exit=0)
    assert [cell["verdict"] for cell in printed["cells"]] == ["drift", "match"]
    assert bench.json("show", printed["id"], "--threshold", "0.6", exit=0)["cells"][0]["verdict"] == "match"
    assert bench.json("show", printed["id"], "--reference", "borderline")["reference"]["runner"] == "borderline"


def test_a_terminal_gets_progress_while_json_stays_clean(bench):
    ours, theirs = pty.openpty()
    process = bench.start("compare", ATTENTION, "--runner=rtx-1.5", "--rebuild", "--json", stderr=theirs)
    os.close(theirs)
    seen = b""
    with pytest.raises(OSError):  # How a terminal tells that its last writer has gone.
        while True:
            seen += os.read(ours, 65536)
    assert b"TensorRT-RTX 1.5" in seen
    assert process.communicate()[0].startswith("{")


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        (b"", [], "empty"),
        (b"hello world", [], "not a readable ONNX"),
        (LFS_POINTER, [], "Git LFS"),
        (FUSED.read_bytes()[:3000], [], "cut short"),
        (FUSED.read_bytes(), [ATTENTION], "picture"),
        (FUSED.read_bytes(), ["--runner=trt-99"], "trt-99"),
        (FUSED.read_bytes(), ["--flags=--fp61"], "--fp16"),
        (FUSED.read_bytes(), ["--flags=--shapes=imagez:1x3x640x640"], "imagez"),
        (FUSED.read_bytes(), ["--threshold=nan"], "threshold"),
        (FUSED.read_bytes(), ["--timeout=0"], "timeout"),
        (FUSED.read_bytes(), ["--layout=yolov99"], "yolov99"),
        (FUSED.read_bytes(), [f"--result=a={DETECTIONS}/rounded.json"], "never saw"),
        (FUSED.read_bytes(), [FRAME, f"--result=a={DETECTIONS}/rounded.json", "--flags=--fp16"], "no runner"),
        (ATTENTION.read_bytes(), [FRAME], "takes no picture"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_message_and_leaves_no_comparison(bench, tmp_path, content, arguments, cause):
    (tmp_path / "refused.onnx").write_bytes(content)
    done = bench.run("compare", tmp_path / "refused.onnx", *arguments, "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1
    assert storage.recent(bench.home, search="refused.onnx") == []


def test_a_fresh_home_names_the_install_command_and_asks_before_downloading(new_bench):
    bench = new_bench()
    done = bench.run("compare", ATTENTION)
    assert (done.returncode, "trtdiff runners install" in done.stderr) == (2, True)
    done = bench.run("runners", "install", "rtx-1.7", stdin=subprocess.DEVNULL)
    assert done.returncode == 2
    assert all(word in done.stderr for word in ("MB", "License", "--yes"))
    listed = {runner["id"]: runner for runner in bench.json("runners", exit=0)["runners"]}
    assert [runner_id for runner_id, runner in listed.items() if runner["installed"]] == ["ort"]
    assert (listed["trt-10.8"]["version"], listed["trt-10.8"]["via"]) == ("10.8.0.43", None)
    assert bench.run("show", "nothing").returncode == 2
    assert "GPU" in bench.run("doctor").stdout
