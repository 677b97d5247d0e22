"""Failures from public reports. The logs here are made up around TensorRT's own messages."""

import re

import pytest

from core.logs.advice import Subject, fitted
from core.logs.explain import explain, signatures
from core.logs.reading import explain_log, page

STAMP = "[01/02/2026-09:00:00]"
NO_IMPLEMENTATION = (
    "[E] Error Code 10: Internal Error (Could not find any implementation for node {ForeignNode[/act]}.)"
)
OVERRIDE = (
    "[W] Dynamic dimensions required for input: x, but no shapes were provided. Automatically overriding shape to: "
)
CONCAT = "[E] Error[4]: Error Code 4: Internal Error (join: dimensions not compatible for concatenation)"
HALF_AND_FLOAT = [
    "[E] Error[9]: Skipping tactic 0x0 due to exception [::0]\nError during shape inference of\n"
    "Input 0's element type (half) differs from input 1's element type (float).",
    NO_IMPLEMENTATION,
]
NO_RUNNERS = (
    "[E] Error Code 2: Internal Error (Assertion !layerImpls.empty() failed. n7 has no runners that implement it)"
)


def write(tmp_path, lines, change=str):
    (tmp_path / "log").write_bytes(change("".join(f"{STAMP} {line}\n" for line in lines)).encode())
    return tmp_path / "log"


@pytest.mark.parametrize(
    ("lines", "words", "blames", "node"),
    [
        (
            ["[E] Error Code 4: API Usage Error (/If_OutputLayer: IIfConditionalOutputLayer needs the same shape.)"],
            "branches of an If", "model", "/If",
        ),
        (["[W] Skipping tactic 0 due to insuficient memory", NO_IMPLEMENTATION], "out of memory", "setup", "/act"),
        (HALF_AND_FLOAT, "a half and a float", "tensorrt", "/act"),
        ([OVERRIDE + "1x3x1x1", CONCAT], "made the input x 1x3x1x1", "flags", "join"),
        ([OVERRIDE + "1x3x64x16", CONCAT], "not compatible for concatenation", None, "join"),
        ([OVERRIDE + "1x3x1x1", "[E] Plugin not found, are the plugin name"], "no plugin provides it", "model", None),
        (
            ["[E] Error Code 4: Internal Error (size: network input that is shape tensor must have type Int32)"],
            "The input size decides a shape", "model", None,
        ),
        (["[E] No low-precision conv kernel available. Failing node: c1"], "convolution", "tensorrt", "c1"),
    ],
)  # fmt: skip
def test_a_reported_failure_has_its_cause_and_node(tmp_path, lines, words, blames, node):
    found = explain_log(write(tmp_path, lines))[0]
    assert words in found.summary
    assert (found.kind, found.blames, found.node) == ("error", blames, node)


@pytest.mark.parametrize(("old", "new"), [("\n", "\r"), ("\n", "\r\n"), ("\n", "\r\r\n"), (" ", "\u00a0")])
def test_other_line_ends_and_spaces_change_nothing(tmp_path, old, new):
    lines = ["[I] Start", *HALF_AND_FLOAT]
    (tmp_path / "other").mkdir()
    plain, other = write(tmp_path, lines), write(tmp_path / "other", lines, lambda text: text.replace(old, new))
    assert (explain_log(other), page(other, search="tactic 0x0")) == (explain_log(plain), page(plain, search="tactic"))


def test_no_advice_for_a_script_names_a_flag_or_a_search_that_needs_a_model():
    for signature in signatures():
        found = explain(["Unknown"]).replace(signature=signature.id, next_step=signature.next_step)
        advice = fitted(found, Subject(is_script=True)).next_step
        assert not re.search(r"--(?!fold)\w|reduce the model|workaround", advice), signature.id


def test_the_model_is_not_blamed_for_a_type_that_the_conversion_gave_it():
    half, uint8 = (explain([f"n: input has type {name} but must have type Float"]) for name in ("BFloat16", "UInt8"))
    assert [fitted(found, Subject(is_converted=True)).blames for found in (half, uint8)] == ["flags", "model"]


def test_a_plugin_that_is_loaded_is_not_asked_for():
    found = explain(["getPluginCreator could not find Plugin Foo version 1"])
    assert "--plugins" in fitted(found, Subject()).next_step
    assert "was loaded" in fitted(found, Subject(has_plugins=True)).next_step


def test_an_assertion_blames_the_model_only_if_a_float_input_decides_a_shape():
    found = explain(["Error Code 2: Internal Error (Assertion !isInFlight(p.second.symbolicRep) failed."])
    assert fitted(found, Subject()).blames == "tensorrt"
    known = fitted(found, Subject(float_sizes=["size"]))
    assert (known.signature, known.blames) == ("float-shape-input", "model") and "input size" in known.summary


def test_the_operators_with_a_data_dependent_size_are_named(tmp_path):
    subject = Subject(is_rtx=True, operators=["Conv", "NonZero"])
    found = explain_log(write(tmp_path, ["[V] [TRT] Parsing node: n7 [NonZero]", NO_RUNNERS]))[0]
    assert "TensorRT-RTX lacks NonZero" in fitted(found, subject).summary
    assert "look at NonZero." in fitted(explain(["does not support data-dependent shape"]), subject).next_step


def test_a_crash_shows_the_top_of_its_native_backtrace(tmp_path):
    calls = "".join(f"\n  #{depth} libtensorrt_rtx.so.1+0x{depth}a" for depth in range(9))
    lines = [
        f"[I] Compiling\nFatal Python error: Segmentation fault\n\nNative backtrace (most recent call first):{calls}"
    ]
    last = explain_log(write(tmp_path, lines))[0].message.splitlines()[-1]
    assert last.endswith("first: libtensorrt_rtx.so.1+0x0a, libtensorrt_rtx.so.1+0x1a, libtensorrt_rtx.so.1+0x2a")
