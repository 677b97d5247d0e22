"""data/ holds what the worker logged on real TensorRT-RTX without a GPU, trimmed."""

import json
from pathlib import Path

import pytest

from core.logs.explain import Message, explain, signatures
from core.logs.reading import explain_log

DATA = Path(__file__).with_name("data")
RTX_ERRORS = [json.loads(line) for line in (DATA / "rtx-errors.jsonl").read_text().splitlines()]

# TensorRT's own output, as quoted in public bug reports.
FP8_ERRORS = [
    "Error Code: 9: Skipping tactic 0x0000000000000000 due to exception [type.cpp:186: infer_type] Could not infer "
    "output types for operation:   262: softmax: softmax_out__mye260-(f8[2,256,256][]so[], mem_prop=0, align=1) | "
    "bmm1_out__mye248-(f8[2,256,256][]so[], mem_prop=0, align=1), stream = 0 // __soft263, No matching rules found "
    "for input operand types; [myelin_graph.h:1295: attachExceptionMsgToGraph] MyelinCheckException: "
    "operation.cpp:1570: CHECK_OK(infer_shape_t::canonicalize_and_verify(op)) failed.",
    "IBuilder::buildSerializedNetwork: Error Code 10: Internal Error (Could not find any implementation for node "
    "{ForeignNode[(Unnamed Layer* 1) [AttentionInput]...(Unnamed Layer* 10) [Matrix Multiply]]}.)",
]
REGION = "(Unnamed Layer* 0) [Constant]...(Unnamed Layer* 8) [AttentionOutput]"
ONE_ATTENTION = f"""\
[02/26/2026-09:23:18] [V] [TRT] --------------- Timing Runner: {{ForeignNode[{REGION}]}} (Myelin[0x80000023])
[02/26/2026-09:23:18] [I] [TRT] Compiler backend is used during engine build.
[1]    13731 segmentation fault (core dumped)  trtexec --verbose --stronglyTyped
"""
ADD_ATTENTION = (
    "INetworkDefinition::addAttention: Error Code 3: API Usage Error (Parameter check failed, condition: "
    "mScopedOps.size() == mGraph.scopedOps.size().  In addAttention at /_src/optimizer/api/network.cpp:2125)"
)
TWO_ATTENTIONS = f"""\
[02/26/2026-09:24:23] [E] Error[3]: {ADD_ATTENTION}
[02/26/2026-09:24:23] [E] [TRT] ModelImporter.cpp:135: While parsing node number 1 [Attention -> "y2"]:
[02/26/2026-09:24:23] [E] [TRT] ModelImporter.cpp:138: --- Begin node ---
output: "y2"
name: "attn_2"
op_type: "Attention"
attribute {{
  name: "scale"
}}

[02/26/2026-09:24:23] [E] [TRT] ModelImporter.cpp:139: --- End node ---
[02/26/2026-09:24:23] [E] [TRT] ModelImporter.cpp:141: ERROR: ModelImporter.cpp:362 In function parseNode:
[6] Invalid Node - attn_2
{ADD_ATTENTION}
[02/26/2026-09:24:23] [E] Failed to parse onnx file
[02/26/2026-09:24:23] [E] Parsing model failed
[02/26/2026-09:24:23] [E] Failed to create engine from model or file.
[02/26/2026-09:24:23] [E] Engine set up failed
&&&& FAILED TensorRT.trtexec [TensorRT v101401] [b48] # trtexec --verbose --stronglyTyped --onnx=2attn.onnx
"""
NO_DRIVER = "cudaError 35: CUDA driver version is insufficient for CUDA runtime version"

FRAGMENTS = {
    "not-onnx": "MODEL_DESERIALIZE_FAILED",
    "no-outputs": "Network must have at least one output",
    "plugin-missing": "getPluginCreator could not find Plugin Foo version 1",
    "needs-constant": "Axis input must be an initializer!",
    "unsupported-type": "Failed to convert ONNX date type to TensorRT data type.",
    "weights-missing": "Failed to open file: weights.bin",
    "int32-bias": "b: input has type Int32 but must have type FP8, FP4, Int4, Int8, or UInt8.",
    "zero-point": "Non-zero zero point is not supported.",
    "uint8-inside": "TensorRT does not support UINT8 types for intermediate tensors!",
    "operand-type": "t: first input has type UInt8 but must have type Float, Half",
    "float-shape-input": "(size: network input that is shape tensor must have type Int32)",
    "mixed-types": "ElementWiseOperation SUM must have same input types",
    "not-sorted": "Failed to sort the model topologically",
    "broadcast": "broadcast dimensions must be conformable",
    "reshape-volume": "reshape changes volume",
    "empty-axis": "IGatherLayer 16k//Gather: 16k//Gather: cannot do non-empty gather from an empty axis",
    "if-ranks": "IConditionalOutputLayer inputs must have equal ranks",
    "topk-limit": "K exceeds the maximum value allowed (3840)",
    "gridsample-rank": "addGridSample: Parameter check failed, condition: input.getDimensions().nbDims == 4.",
    "data-dependent": "ForeignNode does not support data-dependent shape for now.",
    "second-attention": ADD_ATTENTION,
    "unsupported-attribute": "(checkResize): UNSUPPORTED_NODE_ATTR: (antialias == 0)",
    "unsupported-operator": "In node 0 with name: a and operator: Det (checkDet): UNSUPPORTED_NODE: false",
    "no-profile": "Network has dynamic or shape inputs, but no optimization profile has been defined.",
    "shapes-made-up": "Dynamic dimensions required for input: x, but no shapes were provided. "
                      "Automatically overriding shape to: 1x3x1x1",
    "profile-lacks-input": "Dynamic input tensor x is missing dimensions in profile 0.",
    "profile-order": "MIN<=OPT<=MAX",
    "profile-mismatch": "Dimension mismatch for tensor x",
    "profile-inconsistent": "kMIN values are not self-consistent",
    "shape-outside-profile": "does not satisfy any optimization profiles",
    "workspace": "Could not find any implementation for node a due to insufficient workspace.",
    "tactic-memory": "Device memory is insufficient to use tactic",
    "gpu-memory": "cuMemAlloc_v2 failed with CUDA error 2: out of memory",
    "no-attention-kernel": "MyelinCheckException: Attention operation was not supported by a dedicated kernel.",
    "fp8-in-softmax": FP8_ERRORS[0],
    "no-kernel-for-types": "No matching rules found for input operand types",
    "half-meets-float": "Input 0's element type (half) differs from input 1's element type (float).",
    "int8-not-allowed": "Int8 precision has been set for a layer, but int8 is not configured in the builder",
    "fp16-not-allowed": "fp16 precision has been set for a layer, but fp16 is not configured in the builder",
    "no-half-conv": "No low-precision conv kernel available for this strongly-typed Conv/ConvTranspose.",
    "no-runners": "Assertion !layerImpls.empty() failed. a has no runners that implement it",
    "no-implementation": FP8_ERRORS[1],
    "build-cancelled": "BuildCanceled",
    "gpu-unsupported": "The engine cannot run on this GPU, which has compute capability 9.0",
    "gpu-lacks-type": "API Usage Error (Networks with FP8 Q/DQ layers require hardware with FP8 support.)",
    "library-missing": "ImportError: libnvinfer.so.10: cannot open shared object file",
    "engine-version": "Internal Error (Assertion header.magicTag == kMAGIC failed.",
    "engine-device": "The engine plan file is generated on an incompatible device",
    "plugin-not-registered": "Cannot find plugin: Foo",
    "tensor-unbound": "Address is not set for input tensor x",
    "illegal-memory-access": "cuCtxSynchronize failed with CUDA error 700: an illegal memory access was encountered",
    "cuda-init": "CUDA initialization failure with error: 35",
    "no-driver": f"Error Code 1: Cuda Runtime (In ScopedCudaStream at /_src/cudaResources.cpp:25 ({NO_DRIVER}))",
    "fp16-layernorm": "Detected layernorm nodes in FP16.",
    "fp16-weights": "Detected subnormal FP16 values.",
    "timing-cache": "Timing cache header mismatch",
    "timing-cache-partly-read": "4: The timing cache will not be used!",
    "myelin-check": "MyelinCheckException: a.cpp:1: CHECK(x) failed.",
    "myelin": "Error Code 1: Myelin (Division by 0)",
    "tactic-skipped": "Skipping tactic 0x0 due to exception something",
    "assertion": "Error Code 2: Internal Error (Assertion engine != nullptr failed. )",
    "settings-refused": "IBuilderConfig::setFlag: Error Code 3: API Usage Error (Parameter check failed",
    "missing-module": "ModuleNotFoundError: No module named 'tensorrt'",
    "onnxruntime": "[ONNXRuntimeError] : 9 : NOT_IMPLEMENTED : Could not find an implementation for Abs(13)",
    "segfault": "Fatal Python error: Segmentation fault",
    "aborted": "Fatal Python error: Aborted",
}  # fmt: skip


def explained(tmp_path, text):
    (tmp_path / "log").write_text(text)
    return explain_log(tmp_path / "log")


def test_every_signature_is_reached_by_its_message():
    assert [signature.id for signature in signatures()] == list(FRAGMENTS)
    assert [Message.read(message).id for message in FRAGMENTS.values()] == list(FRAGMENTS)


@pytest.mark.parametrize("case", RTX_ERRORS, ids=lambda case: f"{case['release']}-{case['signature']}")
def test_real_errors_are_explained_by_their_cause_and_never_by_the_trailing_cuda_message(case):
    explanation = explain(case["errors"])
    assert explanation.signature == case["signature"]
    assert explanation.blames != "setup"
    assert "_src" not in explanation.message and "cudaError" not in explanation.message


@pytest.mark.parametrize(
    ("log", "signature", "blames", "node"),
    [
        ("rtx-1.4-attention-then-fp8", "no-driver", "setup", None),
        ("rtx-1.4-unsupported-op", "unsupported-operator", "model", "determinant"),
        ("rtx-1.7-unsupported-op", "unsupported-operator", "model", "determinant"),
        ("rtx-1.5-attention-head512", "no-attention-kernel", "tensorrt", None),
    ],
)
def test_a_real_log_has_one_explanation(log, signature, blames, node):
    [found] = explain_log(DATA / f"{log}.log")
    assert (found.signature, found.blames, found.node) == (signature, blames, node)


def test_a_real_crash_says_what_came_last_and_a_real_success_says_nothing():
    [crash] = explain_log(DATA / "rtx-1.7-attention-head64.log")
    assert crash.message.endswith("Segmentation fault\nLast logged: Compiler backend is used during engine build.")
    assert explain_log(DATA / "rtx-1.6-attention-head64.log") == []
    assert explain([]) is None


def test_the_fp8_report_is_explained_by_the_skipped_tactic(tmp_path):
    from_log = explained(tmp_path, "tensorrt=11.4.0.106 -> BUILD_FAILED\n  ERROR: " + "\n  ERROR: ".join(FP8_ERRORS))
    for found in (explain(FP8_ERRORS), from_log[0]):
        assert (found.signature, found.kind) == ("fp8-in-softmax", "error")
        assert found.node == "(Unnamed Layer* 1) [AttentionInput]...(Unnamed Layer* 10) [Matrix Multiply]"
        assert "-quantize_ppg=off" in found.next_step


def test_the_attention_report_is_explained(tmp_path):
    assert [(found.signature, found.node) for found in explained(tmp_path, ONE_ATTENTION)] == [("segfault", REGION)]
    [found] = explained(tmp_path, TWO_ATTENTIONS)
    assert (found.signature, found.node, found.line) == ("second-attention", "attn_2", 1)


def test_the_setup_is_blamed_only_by_the_first_error():
    assert explain([FRAGMENTS["gpu-memory"], FRAGMENTS["assertion"]]).blames == "setup"
    assert explain(["Something new broke", FRAGMENTS["no-driver"]]).blames is None
    assert explain([f"Error Code 2: Internal Error (New. In f at /_src/a.cpp:1 ({NO_DRIVER}))"]).blames == "tensorrt"
    assert explain(["Error Code 4: Internal Error (Something new.)"]).blames is None
    assert explain([FRAGMENTS["tactic-memory"], "Building engine failed"]).blames is None
    assert explain([FRAGMENTS["tactic-memory"], FRAGMENTS["no-implementation"]]).blames == "setup"


def test_a_skipped_tactic_is_no_cause_by_itself(tmp_path):
    assert explain([FP8_ERRORS[0], "Building engine failed"]).signature == "fp8-in-softmax"
    assert explain([FP8_ERRORS[0], FRAGMENTS["topk-limit"]]).signature == "topk-limit"
    found = explained(tmp_path, f"[E] {FP8_ERRORS[0]}\n[W] {FRAGMENTS['fp16-layernorm']}\n[W] Something else\n")
    assert [entry.kind for entry in found] == ["warning", "warning"]


def test_an_unknown_error_keeps_its_words_and_its_fingerprint_ignores_names_and_numbers():
    def unknown(name, size, what="stride"):
        return explain([f"A::b: Error Code 4: Internal Error ({name}: bad {what} {size}. In f at /_src/f.cpp:{size})"])

    assert unknown("/a/Conv", 3).summary == "/a/Conv: bad stride 3."
    assert unknown("/a/Conv", 3).fingerprint == unknown("/b/c/Conv_1", 64).fingerprint
    assert unknown("/a/Conv", 3).fingerprint != unknown("/a/Conv", 3, "padding").fingerprint


def test_a_broad_signature_tells_its_faults_apart():
    one, other = (explain([f"MyelinCheckException: a.cpp:1: CHECK({check}) failed."]) for check in ("a", "b"))
    assert one.signature == other.signature and one.fingerprint != other.fingerprint


def test_an_unnamed_node_is_known_by_its_operator_and_output():
    messages = [
        'ModelImporter.cpp:139: While parsing node number 8 [Det -> "d"]:',
        "ModelImporter.cpp:141: --- Begin node ---\nNode name: ",
        "ModelImporter.cpp:142: --- End node ---",
        "ModelImporter.cpp:150: ERROR: onnxOpCheckers.cpp:1115 In function checkDet:\n[8] false",
        "In node 8 with name:  and operator: Det (checkDet): UNSUPPORTED_NODE: false",
    ]
    assert explain(messages).node == "Det_d"


def test_a_workspace_that_is_too_small_for_the_compiler_blames_the_flags():
    message = (
        "IBuilder::buildSerializedNetwork: Error Code 1: Myelin ([tactic.cpp:1654: enumerate_tactics] Tactic "
        "Selection: no tactics to implement the operation within workspace limit."
    )
    assert (explain([message]).signature, explain([message]).blames) == ("workspace", "flags")


def test_running_out_of_a_small_workspace_is_not_the_gpu_s_fault(tmp_path):
    budget = "[V] [TRT]  (foreignNode) [pass.cpp:2235: run_passes] Exceeded mem budget of 262144. Need 524288\n"
    error = "[E] [TRT] Error Code 2: OutOfMemory (Requested size was 262144 bytes.)\n"
    assert [found.blames for found in explained(tmp_path, budget + error)] == ["flags"]
    assert [found.blames for found in explained(tmp_path, error)] == ["setup"]
