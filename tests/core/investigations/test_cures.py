"""Whole searches that choose a cure by the error. TensorRT-RTX parses and builds these for real."""

import json

import numpy as np
import onnx
import pytest

from core.comparisons import storage
from core.errors import Refused
from core.investigations import lifecycle
from core.verdicts.judge import judge
from tests.rigs.investigations import FAULTY, investigate, open_faulty_bench

SCRIPT = """
import sys
if "--build-route=-quantize_ppg=off" not in sys.argv:  # The option is "--build-route".
    sys.exit("ERROR: softmax: out(f8[2,256]) No matching rules found for input operand types")
"""
BINDINGS = """
class Builder:
    def __init__(self, *logger): self.all_build_routes = {routes!r}
    def create_builder_config(self): return self
Logger = Builder
"""


def parsed(path, text, opset=17):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}'), path)
    return path


def test_a_cure_that_uncovers_the_next_error_gets_that_one_s_cure_too(bench, tmp_path):
    text = """g (float[1, 4] x) => (float[1, 4] y) <float s = {0.1}, int8 z = {-9}, int32[4] bq = {1, 2, 3, 4}> {
        [bias] b = DequantizeLinear(bq, s)
        q = QuantizeLinear(x, s, z)
        d = DequantizeLinear(q, s, z)
        y = Add(d, b)
    }"""
    judged = bench.compare(parsed(tmp_path / "quantized.onnx", text), runners=["rtx-1.7"])
    failure = judged.of(judged.bad_cells[0])
    assert (failure.cause, failure.explanation.signature, failure.explanation.node) == ("model", "int32-bias", "bias")
    finding = investigate(bench, judged, "workaround")
    assert ([cure.rewrite for cure in finding.workarounds], finding.builds) == (["bias-folded+asymmetric-as-floats"], 2)


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        (
            """g (uint8[4, 4] x) => (float[2, 4] y) <int64[1] start = {0}, int64[1] end = {2}> {
                part = Slice(x, start, end, start)
                y = Cast<to = 1>(part)
            }""",
            "supported-types",
        ),
        (
            """g (float[1, 1, 4, 4] x) => (float[1, 1, 8, 8] y) <float[4] by = {1, 1, 2, 2}> {
                y = Resize<mode = "linear", antialias = 1>(x, , by)
            }""",
            "spelled-out:Resize",
        ),
    ],
    ids=["an operator that refuses a type", "a cure that brings TF32 with its MatMul"],
)
def test_a_model_that_the_parser_refuses_is_cured(bench, tmp_path, text, cure):
    judged = bench.compare(parsed(tmp_path / "refused.onnx", text, opset=18), runners=["rtx-1.7"])
    assert [found.rewrite for found in investigate(bench, judged, "workaround").workarounds] == [cure]


def test_the_batch_that_a_reshape_has_baked_in_is_offered(bench, tmp_path):
    text = "g (float[n, 8] x) => (float[2, 2, 4] y) <int64[3] to = {2, 2, 4}> { r = Relu(x) [flat] y = Reshape(r, to) }"
    np.save(tmp_path / "x.npy", np.ones((6, 8), np.float32))
    flags = "--minShapes=x:1x8 --optShapes=x:6x8 --maxShapes=x:12x8"
    model, tensors = parsed(tmp_path / "baked.onnx", text), [("x", tmp_path / "x.npy")]
    judged = bench.compare(model, runners=["rtx-1.7"], flag_sets=[flags], tensors=tensors)
    assert judged.of(judged.bad_cells[0]).explanation.node == "flat"
    finding = investigate(bench, judged, "workaround")
    assert (finding.workarounds[0].flags, finding.builds) == (
        "--minShapes=x:2x8 --optShapes=x:2x8 --maxShapes=x:2x8",
        1,
    )


def test_a_script_is_run_with_the_routes_that_its_runner_lists(tmp_path):
    """No release that runs without a GPU lists routes, so a stand-in for the bindings does."""
    knobs = [{"option": name, "allowed_values": "[on|off]", "default_value": "on"} for name in ("-a", "-quantize_ppg")]
    (tmp_path / "tensorrt.py").write_text(BINDINGS.format(routes=json.dumps({"tuner_options": knobs}, indent=1)))
    (tmp_path / "repro.py").write_text(SCRIPT)
    (tmp_path / "plain.py").write_text("raise SystemExit(1)")
    bench = open_faulty_bench(tmp_path)
    try:
        failed = bench.json("script", tmp_path / "repro.py", f"--runner={FAULTY}", exit=1)
        assert "config.build_route" in failed["cells"][0]["next_step"]
        found = bench.json("investigate", "workaround", failed["id"], exit=0)
        assert (found["workarounds"][0]["flags"], found["builds"]) == ("--build-route=-quantize_ppg=off", 1)
        comparison = storage.load(bench.home, failed["id"])
        plain = comparison.script.replace(file=bench.home.files.put(tmp_path / "plain.py"))
        judged = judge(bench.home, comparison.replace(script=plain))
        with pytest.raises(Refused, match="has no option for one"):
            lifecycle.plan_for(bench.home, judged, "workaround", judged.bad_cells[0])
    finally:
        bench.close()
