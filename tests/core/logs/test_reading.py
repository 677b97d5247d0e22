import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.logs.diff import diff_logs, mask
from core.logs.reading import command_in, counts, excerpt, explain_log, first_error, page, tail, version_in

LOG = """\
&&&& RUNNING TensorRT.trtexec [TensorRT v101401] [b48] # trtexec --onnx=m.onnx --fp16
[02/26/2026-09:24:23] [V] [TRT] Parsing Conv conv
[02/26/2026-09:24:23] [W] [TRT] Slow CONV
[02/26/2026-09:24:23] [E] [TRT] It broke
  at a conv
[02/26/2026-09:24:23] [TRT] [I] From Python's logger
\x1b[38;5;9m[!] From Polygraphy\x1b[0m
[02/26/2026-09:24:23] [I] The end"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="log", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def numbers(lines):
    return [line.number for line in lines]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_lines_get_their_messages_severity_however_the_file_was_saved(write, encoding, newline):
    log = write(LOG.replace("\n", newline), encoding=encoding)
    lines = page(log).lines
    assert "".join(line.severity for line in lines) == "IVWEEIFI"
    assert (lines[0].text[:4], lines[6].text) == ("&&&&", "[!] From Polygraphy")
    assert counts(log) == {"V": 1, "I": 3, "W": 1, "E": 1, "F": 1}


def test_filters_search_and_paging_combine(write):
    log = write(LOG)
    assert numbers(page(log, search="conv").lines) == [2, 3, 5]
    second = page(log, min_severity="W", search="Conv", start=1, count=1)
    assert (numbers(second.lines), second.total) == ([5], 2)
    assert page(log, search=".*").total == 0
    assert numbers(page(log, around=first_error(log).number, count=4).lines) == [3, 4, 5, 6]
    assert numbers(tail(log, 2)) == [7, 8]


def test_a_growing_log_is_read_again(write):
    assert page(write("[I] one\n")).total == 1
    assert first_error(write("[I] one\n[E] two\n")).number == 2


def test_a_missing_or_empty_log_has_nothing(write, tmp_path):
    for log in (tmp_path / "absent", write("")):
        assert (page(log, search="x").total, first_error(log), tail(log, 3), excerpt(log)) == (0, None, [], "")
        assert (explain_log(log), version_in(log), diff_logs(log, log).hunks) == ([], None, ())


def test_a_huge_line_is_cut(write):
    assert len(page(write("x" * 100_000)).lines[0].text) < 5000


def test_an_excerpt_surrounds_the_first_error_or_else_ends_the_log(write):
    lines = [f"[I] {n}" for n in range(100)]
    assert excerpt(write("\n".join(lines)), 2) == "[I] 98\n[I] 99"
    lines[50] = "[E] here"
    assert excerpt(write("\n".join(lines), "failed"), 3) == "[I] 49\n[E] here\n[I] 51"


@pytest.mark.parametrize(
    ("text", "version"),
    [
        (LOG, ("tensorrt", "10.14.1.48")),
        ("&&&& PASSED TensorRT.trtexec [TensorRT v8205] # trtexec", ("tensorrt", "8.2.5")),
        ("[I] TensorRT version: 10.8.0", ("tensorrt", "10.8.0")),
        ("[V] Loaded Module: tensorrt | Version: 11.1.0.106 | Path: []", ("tensorrt", "11.1.0.106")),
        ("[I] tensorrt_rtx version: 1.7.1.116", ("rtx", "1.7.1.116")),
        ("[I] onnxruntime version: 1.32.0", ("ort", "1.32.0")),
    ],
)
def test_a_log_tells_its_version(write, text, version):
    assert version_in(write(text)) == version


def test_the_frame_line_tells_the_command(write):
    assert command_in(write(LOG)) == "trtexec --onnx=m.onnx --fp16"


@pytest.mark.parametrize(
    "line",
    [
        "[02/26/2026-09:24:2{}] [V] same",
        "Allocated at 0x7f00aabbcc0{}",
        "Input filename: /tmp/job{}/model.onnx",
        "Graph construction completed in 0.00{} seconds.",
        "Tactic: 0x00000000000003e8 Time: {}.5e-05",
        "[MemUsageChange] Init builder kernel library: CPU +20{}, GPU +4 (MiB)",
    ],
)
def test_what_varies_between_runs_is_masked(line):
    assert mask(line.format(1)) == mask(line.format(2))


@pytest.mark.parametrize("line", ["Chose tactic 0xa1c540a5038e419{}", "After fusion: {} layers", "Detected {} sinks"])
def test_what_the_builder_decided_is_not_masked(line):
    assert mask(line.format(1)) != mask(line.format(2))


def test_a_diff_shows_changes_in_context_and_obeys_the_severity(write):
    lines = [f"[V] step {n} took 1 ms" for n in range(30)]
    a = write("\n".join(lines), "a")
    b = write("\n".join([*lines[:10], "[E] new", *lines[11:]]).replace("1 ms", "2 ms"), "b")
    [hunk] = diff_logs(a, b).hunks
    assert [line.kind for line in hunk] == ["same", "same", "a", "b", "same", "same"]
    [[error]] = diff_logs(a, b, "E").hunks
    assert (error.kind, error.text) == ("b", "[E] new")


def test_a_diff_stops_at_its_limit_and_shows_both_sides(write):
    a, b = (write("".join(f"[I] {name} {n}\n" for n in range(500)), name) for name in "ab")
    diff = diff_logs(a, b, max_lines=10)
    assert diff.truncated
    assert [line.kind for line in diff.hunks[0]] == ["a"] * 5 + ["b"] * 5


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from("xyz"), max_size=25), st.lists(st.sampled_from("xyz"), max_size=25))
def test_what_a_diff_leaves_unmarked_is_the_same_in_both(tmp_path_factory, a, b):
    folder = tmp_path_factory.mktemp("diff")
    for name, lines in (("a", a), ("b", b)):
        (folder / name).write_text("".join(f"{line}\n" for line in lines))
    shown = [line for hunk in diff_logs(folder / "a", folder / "b").hunks for line in hunk]
    only_a, only_b = ({getattr(x, f"number_{kind}") for x in shown if x.kind == kind} for kind in "ab")
    assert [x for n, x in enumerate(a, 1) if n not in only_a] == [x for n, x in enumerate(b, 1) if n not in only_b]
    assert all(a[x.number_a - 1] == b[x.number_b - 1] for x in shown if x.kind == "same")
