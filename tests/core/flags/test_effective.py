import shlex

import pytest

from core.errors import Refused
from core.flags.effective import Effective, NotApplicable, resolve
from core.flags.parse import batch_profile, parse_flags, shape_hints
from core.flags.table import FLAGS
from core.flags.trtexec import shell_text, trtexec_command
from core.models.conversion import Conversion
from core.models.info import ModelInfo, TensorInfo
from runners.job import BuildSettings, ShapeRange
from runners.runner import Runner


def runner(product, version):
    return Runner(id=f"{product}-{version}", product=product, version=version, label=f"{product} {version}")


TRT8, TRT14, TRT11 = (runner("tensorrt", version) for version in ("10.8.0.43", "10.14.1.48", "11.4.0.106"))
RTX4, RTX7, ORT = runner("rtx", "1.4.0.76"), runner("rtx", "1.7.1.116"), runner("ort", "1.32.0")
CACHES = {"calibration.cache": "TRT-8601-EntropyCalibration2\nimages: 3c010a14\n"}
PLUGINS = {"deform": "/opt/plugins/libdeform.so"}


def model(*extra, **shapes):
    inputs = [TensorInfo(name=name, dtype="float32", shape=shape) for name, shape in shapes.items()]
    return ModelInfo(inputs=(*inputs, *extra), outputs=(), operators={"Conv": 1})


DFINE = model(images=("N", 3, 64, 64), sizes=("M", 2))
SAMPLE = {"images": (1, 3, 64, 64), "sizes": (1, 2)}
PROFILE = "--minShapes=images:1x3x64x64 --optShapes=images:16x3x64x64 --maxShapes=images:32x3x64x64"


def effective(text, on=TRT14, info=DFINE, sample=SAMPLE, values=None):
    return resolve(parse_flags(text), on, info, sample, values or {}, PLUGINS, CACHES)


def batches(result, name="images", index=0):
    bounds = result.settings.profiles[index][name]
    return bounds.min[0], bounds.opt[0], bounds.max[0]


@pytest.mark.parametrize(
    ("on", "text", "same_as"),
    [
        (TRT11, "--stronglyTyped", ""),
        (RTX4, "--stronglyTyped", ""),
        (RTX7, "--timingCacheFile=a", ""),
        (TRT14, "--builderOptimizationLevel=3 --sparsity=disable --precisionConstraints=none", ""),
        (TRT11, "--tacticSources=-CUDNN,-JIT_CONVOLUTIONS", "--tacticSources=-JIT_CONVOLUTIONS"),
        (TRT14, "--stronglyTyped --fp16", "--stronglyTyped"),
        (TRT14, "--fp16 --layerPrecisions=a:fp32", "--fp16"),
        (TRT14, "--fp8", ""),
        (ORT, "--noTF32 --stronglyTyped", ""),
    ],
)
def test_flags_without_effect_share_the_build_and_are_noted(on, text, same_as):
    result, other = effective(text, on), effective(same_as, on)
    assert (result.settings, result.conversion, result.precision) == (other.settings, other.conversion, other.precision)
    assert len(result.notes) > len(other.notes)


def test_flags_become_the_workers_settings():
    text = (
        "--noTF32 --fp16 --precisionConstraints=obey --layerPrecisions=/head/*:fp32 --layerOutputTypes=a:fp16+int32 "
        "--memPoolSize=workspace:8G --tilingOptimizationLevel=2 --builderOptimizationLevel=0 --tacticSources=+CUDNN "
        "--hardwareCompatibilityLevel=ampere+ --staticPlugins=/elsewhere/libdeform.so --timingCacheFile=/tmp/c --pi"
    )
    assert effective(text, info=model(x=(1,)), sample={"x": (1,)}).settings == BuildSettings(
        builder_flags={"TF32": False, "FP16": True, "OBEY_PRECISION_CONSTRAINTS": True},
        parser_flags={"NATIVE_INSTANCENORM": False},
        layer_precisions={"/head/*": "FLOAT"},
        layer_output_types={"a": ("HALF", "INT32")},
        memory_pools={"WORKSPACE": 8 << 30},
        tactic_sources={"CUDNN": True},
        config={
            "avg_timing_iterations": 8,
            "tiling_optimization_level": "MODERATE",
            "builder_optimization_level": 0,
            "hardware_compatibility_level": "AMPERE_PLUS",
        },
        plugins=("deform",),
        timing_cache="c",
    )


@pytest.mark.parametrize(("on", "extra"), [(TRT11, ""), (RTX4, ""), (TRT8, "--convertGraph")])
def test_fp16_converts_the_graph_where_typing_is_strong(on, extra):
    result = effective(f"--fp16 --keepFP32=Softmax,/head/* {extra}", on)
    assert result.conversion == Conversion(to="fp16", keep_fp32=("/head/*", "Softmax"))
    assert result.settings.strongly_typed and not result.settings.builder_flags
    assert result.precision == "fp16"
    assert ("Converted graph", "FP16, keeping /head/*, Softmax in FP32") in result.describe()


@pytest.mark.parametrize(
    ("on", "extra"), [(TRT11, ""), (RTX4, "--precisionConstraints=obey"), (TRT8, "--convertGraph")]
)
def test_layer_precisions_become_kept_nodes_where_typing_is_strong(on, extra):
    result = effective(f"--fp16 --layerPrecisions=*:fp16,*/norm*:fp32 --layerOutputTypes=head:fp32 {extra}", on)
    assert result.conversion == Conversion(to="fp16", keep_fp32=("*/norm*", "head"))
    assert result.settings == effective("--fp16 --convertGraph", on).settings
    assert any("--keepFP32=*/norm*,head" in note for note in result.notes)


@pytest.mark.parametrize(
    ("text", "on", "facts", "precision"),
    [
        ("", TRT14, {}, "tf32"),
        ("", TRT14, {"operators": {"Add": 1}}, "fp32"),
        ("", ORT, {}, "fp32"),
        ("--noTF32", RTX7, {}, "fp32"),
        ("--noTF32", TRT11, {"precision": "fp16"}, "fp16"),
        ("--fp16 --bf16", TRT14, {}, "bf16"),
        ("--best", TRT14, {"precision": "quantized"}, "quantized"),
        ("--int8", TRT11, {"precision": "quantized"}, "quantized"),
    ],
)
def test_precision_is_the_coarsest_really_used(text, on, facts, precision):
    assert effective(text, on, DFINE.replace(**facts)).precision == precision


def test_no_tf32_sets_the_variable_on_rtx_alone():
    assert ("Environment", "NVIDIA_TF32_OVERRIDE=0") in effective("--noTF32", RTX7).describe()
    assert not effective("--noTF32", TRT11).settings.environment


@pytest.mark.parametrize(
    ("text", "on", "reason"),
    [
        ("--setBuildRoute=-a=off", RTX7, "TensorRT 11.1+"),
        ("--setBuildRoute=-a=off", TRT14, "TensorRT 11.1+"),
        ("--decomposableAttentions=*", TRT8, "TensorRT 10.14+"),
        ("--tacticSources=+CUBLAS", TRT11, "+CUBLAS"),
        ("--hardwareCompatibilityLevel=ampere+", RTX7, "--hardwareCompatibilityLevel"),
        ("--hardwareCompatibilityLevel=sameComputeCapability", TRT8, "TensorRT 10.9+"),
        ("--versionCompatible", RTX4, "--versionCompatible"),
        ("--fp16 --layerPrecisions=a:int8 --precisionConstraints=obey", RTX4, "--keepFP32"),
        ("--fp16 --layerPrecisions=*:fp32,a:fp16", TRT11, "--keepFP32"),
        ("--stronglyTyped --precisionConstraints=obey", TRT14, "--keepFP32"),
        ("--fp16 --keepFP32=Exp", TRT14, "--convertGraph"),
        ("--fp16 --bf16", TRT11, "not both"),
        ("--int8", TRT14, "Q/DQ"),
        ("--quantize=int8 --fp16", TRT11, "stays in FP32"),
        ("--fp16 --bf16", ORT, "not both"),
        ("--memPoolSize=workspace:1", ORT, "--memPoolSize"),
    ],
)
def test_what_a_runner_cannot_honour_says_why(text, on, reason):
    with pytest.raises(NotApplicable) as raised:
        effective(text, on)
    assert reason in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("--shapes=image:1x3x64x64", "not a model input. The inputs are images, sizes"),
        ("--shapes=images:3x64x64", "3 dimensions; the model has 4"),
        ("--shapes=images:1x3x32x32", "the model fixes it"),
        ("--shapes=images:-1x3x64x64", "no -1"),
        ("--minShapes=images:4x3x64x64 --maxShapes=images:2x3x64x64", "min ≤ opt ≤ max"),
        (PROFILE + " --shapes=images:64x3x64x64", "outside its profile"),
        ("--shapes=images:4x3x64x64,sizes:2x2", "different numbers of samples"),
        ("--shapes=images:9999x3x64x64", "the limit is"),
        ("--useProfile=1", "not there"),
        ("--staticPlugins=/tmp/other.so", "lists no plugin other.so"),
        ("--keepFP32=Exp", "--fp16 or --bf16"),
    ],
)
@pytest.mark.parametrize("on", [TRT14, ORT], ids=["trt", "ort"])
def test_what_no_runner_could_honour_is_refused(text, message, on):
    with pytest.raises(Refused, match=message):
        effective(text, on)


def test_without_shape_flags_the_sample_is_the_profile():
    result = effective("", info=model(x=("N", 3, None, None)), sample={"x": (1, 3, 48, 80)})
    assert (result.copies, result.batched) == (1, ())
    assert ("Profile", "x: min = opt = max = 1x3x48x80") in result.describe()


def test_the_run_batch_is_shapes_else_opt_and_other_inputs_follow():
    result = effective(PROFILE)
    assert (result.copies, result.batched) == (16, ("images", "sizes"))
    assert batches(result, "sizes") == (1, 16, 32)
    smaller = effective(PROFILE + " --shapes=images:2x3x64x64")
    assert (smaller.copies, smaller.run_shapes["sizes"], smaller.settings) == (2, (2, 2), result.settings)
    assert effective(PROFILE, ORT).copies == 16


@pytest.mark.parametrize(
    ("given", "filled"),
    [
        ({"min": 2}, (2, 2, 2)),
        ({"max": 8}, (8, 8, 8)),
        ({"min": 2, "max": 8}, (2, 8, 8)),
        ({"min": 2, "opt": 4}, (2, 4, 4)),
        ({"opt": 4, "max": 8}, (4, 4, 8)),
    ],
)
def test_missing_bounds_are_filled_as_trtexec_does(given, filled):
    assert batches(effective(" ".join(f"--{bound}Shapes=ima*:{n}x3x64x64" for bound, n in given.items()))) == filled


def test_a_fixed_batch_is_filled_with_copies():
    result = effective("", info=model(images=(4, 3, 64, 64), sizes=("M", 2)))
    assert (result.copies, result.batched, batches(result, "sizes")) == (4, ("images", "sizes"), (4, 4, 4))


def test_a_shared_symbol_shares_its_range_and_an_unrelated_axis_stays():
    info = model(ids=("b", "t"), mask=("b", "t"), points=("p", 2))
    sample = {"ids": (1, 20), "mask": (1, 20), "points": (100, 2)}
    result = effective("--minShapes=ids:1x8 --maxShapes=ids:4x64", info=info, sample=sample)
    assert result.settings.profiles[0]["mask"] == ShapeRange(min=(1, 8), opt=(4, 64), max=(4, 64))
    assert result.run_shapes == {"ids": (4, 20), "mask": (4, 20), "points": (100, 2)}
    assert "ids runs as 4x20" in " ".join(result.notes)
    with pytest.raises(Refused, match="outside its profile"):
        effective("--optShapes=ids:1x8", info=info, sample=sample)


def test_a_shape_tensor_ranges_over_values_and_is_never_stacked():
    info = model(TensorInfo(name="size", dtype="int64", shape=(2,), is_shape_tensor=True), x=("N", 6))
    arguments = {"info": info, "sample": {"x": (1, 6), "size": (2,)}, "values": {"size": (2, -1)}}
    result = effective("--shapes=x:4x6", **arguments)
    assert (result.batched, result.settings.profiles[0]["size"].opt) == (("x",), (2, -1))
    command = trtexec_command(result, TRT14, "m.onnx", run_shapes={"x": (4, 6), "size": (2,)})
    assert "--shapes=x:4x6,size:2x-1" in command
    with pytest.raises(Refused, match="expected 2, got 3"):
        effective("--shapes=size:1x2x3", **arguments)


def test_several_profiles_are_built_and_one_runs():
    result = effective(
        "--profile=0 --optShapes=images:2x3x64x64 --profile=1 --optShapes=images:8x3x64x64 --useProfile=1"
    )
    assert (result.profile, result.copies, batches(result, index=0)) == (1, 8, (2, 2, 2))


def test_a_build_that_never_runs_needs_no_sample():
    result = effective(PROFILE + " --skipInference", sample={})
    assert result.skip_inference
    assert batches(result, "sizes") == (1, 16, 32)


def test_hints_resolve_patterns():
    assert shape_hints(parse_flags("--optShapes=im*:4x3x64x64"), DFINE) == {"images": (4, 3, 64, 64)}


def test_an_input_that_the_flags_leave_out_is_made_up_with_the_sizes_that_it_shares():
    text = model(ids=("batch", "length"), mask=("batch", "length"), other=("batch", "points"))
    assert shape_hints(parse_flags("--shapes=ids:2x16"), text) == {"ids": (2, 16), "mask": (2, 16)}


def test_the_offered_profile_runs_n_samples():
    assert batches(effective(batch_profile(DFINE, SAMPLE, 16))) == (1, 16, 16)
    assert batches(effective(batch_profile(DFINE, SAMPLE, 16, pinned=True)), "sizes") == (16, 16, 16)
    with pytest.raises(Refused, match="dynamic batch"):
        batch_profile(model(images=(1, 3, 64, 64)), SAMPLE, 2)


def test_the_command_suits_the_release():
    files = {"input_files": {"images": "in put.bin"}, "output_file": "out.json"}
    result = effective("--fp16 --noTF32 --stronglyTyped", RTX7, model(images=(1, 3, 64, 64)))
    assert shell_text(trtexec_command(result, RTX7, "m.fp16.onnx", **files), result, RTX7) == (
        "NVIDIA_TF32_OVERRIDE=0 tensorrt_rtx --onnx=m.fp16.onnx --noTF32 '--loadInputs=images:in put.bin' "
        "--exportOutput=out.json"
    )
    converted = trtexec_command(effective("--fp16 --convertGraph --plugins=deform"), TRT14, "m.onnx")
    assert converted[:4] == ["trtexec", "--onnx=m.onnx", "--stronglyTyped", "--staticPlugins=./libdeform.so"]
    assert trtexec_command(effective("", ORT), ORT, "m.onnx") == []


@pytest.mark.parametrize("on", [TRT8, TRT14, TRT11, RTX7], ids=lambda on: on.id)
def test_each_flags_command_pastes_back_to_the_same_settings(on):
    honoured = 0
    for flag in FLAGS.values():
        value = flag.kind == "switch" or flag.example or (flag.choices[-1] if flag.choices else "2")
        try:
            result = effective(PROFILE if flag.group == "Shapes" else flag.text(value), on)
        except (NotApplicable, Refused):
            continue
        honoured += 1
        command = trtexec_command(result, on, "m.onnx")
        text = shell_text(command, result, on, multiline=True)
        assert shlex.split(text.replace("\\\n", ""))[-len(command) :] == command
        built = DFINE.replace(precision="quantized") if flag.name == "quantize" else DFINE
        assert effective(text, on, built).settings == result.settings
        assert Effective.model_validate_json(result.model_dump_json()) == result
        if on is TRT11:
            assert not {"--fp16", "--bf16", "--int8", "--fp8", "--int4", "--best"} & set(command)
    assert honoured > 20


@pytest.mark.parametrize(("on", "builder_flags"), [(TRT14, {"INT8": True}), (TRT11, {}), (RTX7, {}), (ORT, {})])
def test_quantize_converts_the_graph_on_every_runner(on, builder_flags):
    result = effective("--quantize=int8 --keepFP32=/head/*", on)
    assert result.conversion == Conversion(to="int8", keep_fp32=("/head/*",))
    assert (result.settings.builder_flags, result.precision) == (builder_flags, "quantized")
