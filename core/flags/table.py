"""Every flag that trtdiff knows: the ones it supports, the ones it drops and the ones it refuses."""

from collections.abc import Callable
from typing import Any

from core.flags import values
from core.flags.flag import Flag, Group, Support

Sets = Callable[[str], dict[str, Any]]

EVERYWHERE = Support(ort=True)
WEAK_TYPING = Support(gone_in=11, rtx=False)
ONLY_8 = Support(gone_in=10, rtx=False)
SINCE_8_6 = Support(since=(8, 6))
SINCE_8_6_NOT_RTX = Support(since=(8, 6), rtx=False)
SINCE_10 = Support(since=(10, 0))
STRONG_TYPING = Support(since=(10, 0), ort=True)
TYPE_SUPPORT = {"fp8": SINCE_10, "bf16": SINCE_10, "int64": SINCE_10}
TIMING_RUNS = 8
"""trtexec's default. The API's is 1."""

BOUND_FLAGS = ("minShapes", "optShapes", "maxShapes")
LIBRARY_SOURCES = ("CUBLAS", "CUBLAS_LT", "CUDNN")
CONVOLUTION_SOURCES = ("EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS")
TILING_LEVELS = ("NONE", "FAST", "MODERATE", "FULL")
HARDWARE_LEVELS = {"none": "NONE", "ampere+": "AMPERE_PLUS", "sameComputeCapability": "SAME_COMPUTE_CAPABILITY"}
PREVIEWS_OF_8 = {
    "disableExternalTacticSourcesForCore0805": "DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805",
    "fasterDynamicShapes0805": "FASTER_DYNAMIC_SHAPES_0805",
}
PREVIEWS = {
    **PREVIEWS_OF_8,
    "aliasedPluginIO1003": "ALIASED_PLUGIN_IO_10_03",
    "profileSharing0806": "PROFILE_SHARING_0806",
    "runtimeActivationResize": "RUNTIME_ACTIVATION_RESIZE_10_10",
}
MAX_PROFILES = 16


def _builder_flag(name: str, on: bool = True) -> Sets:
    return lambda _: {"builder_flags": {name: on}}


def _config(attribute: str, convert: Callable[[str], int | str] = int) -> Sets:
    return lambda value: {"config": {attribute: convert(value)}}


def _number(name: str, group: Group, label: str, help: str, bounds: tuple[int, int], **rest: Any) -> Flag:
    return Flag(name, group, label, help, "number", values.number(*bounds), bounds=bounds, **rest)


def _choice(name: str, group: Group, label: str, help: str, choices: tuple[str, ...], **rest: Any) -> Flag:
    """The first choice is the default."""
    return Flag(
        name, group, label, help, "choice", values.one_of(choices), choices=choices, defaults=choices[:1], **rest
    )


def _text(name: str, group: Group, label: str, help: str, read: values.Reader, example: str, **rest: Any) -> Flag:
    return Flag(name, group, label, help, "text", read, example=example, **rest)


def _precision(name: str, help: str, **rest: Any) -> Flag:
    return Flag(name, "Precision", name.upper(), help, sets=_builder_flag(name.upper()), **rest)


def _shapes(name: str, label: str, help: str, batch: int) -> Flag:
    return _text(name, "Shapes", label, help, values.shapes, f"images:{batch}x3x640x640", support=EVERYWHERE)


def _layer_precisions(value: str) -> dict[str, Any]:
    return {"layer_precisions": {name: values.DATA_TYPES[type_] for name, type_ in values.pairs(value).items()}}


def _layer_output_types(value: str) -> dict[str, Any]:
    types = {name: text.split("+") for name, text in values.pairs(value).items()}
    return {"layer_output_types": {name: [values.DATA_TYPES[type_] for type_ in types[name]] for name in types}}


def _memory_pools(value: str) -> dict[str, Any]:
    return {"memory_pools": {values.POOLS[pool]: values.size_bytes(size) for pool, size in values.pairs(value).items()}}


def _previews(value: str) -> dict[str, Any]:
    return {"preview_features": {PREVIEWS[name]: on for name, on in values.switches_in(value).items()}}


# fmt: off
FLAGS: dict[str, Flag] = {flag.name: flag for flag in (
    Flag("noTF32", "Precision", "No TF32",
         "True FP32. By default, convolutions and matrix products may round their inputs to a 10-bit mantissa.",
         sets=_builder_flag("TF32", on=False), support=EVERYWHERE),
    _precision("fp16", "TensorRT 8 and 10 may pick FP16 for any layer. 11 and RTX build a graph converted to FP16. "
               "ONNX Runtime applies only its rounding, on the CPU.", support=EVERYWHERE),
    _precision("bf16", "As --fp16, with the range of FP32 and a shorter mantissa.", support=STRONG_TYPING),
    _precision("int8", "Allow INT8 kernels, for a model with Q/DQ nodes or with --calib."),
    _text("calib", "Precision", "Calibration cache", "The scales for --int8, as TensorRT's calibrator wrote them.",
          values.file_name, "calibration.cache", support=WEAK_TYPING, instead="Use --quantize=int8."),
    _choice("quantize", "Precision", "Quantize",
            "Add INT8 Q/DQ nodes, calibrated on the comparison's inputs, and judge the engine by the float model.",
            ("none", "int8"), support=EVERYWHERE, ours=True),
    _precision("fp8", "Allow FP8 kernels, for a model with FP8 Q/DQ nodes.", support=SINCE_10),
    _precision("int4", "Allow INT4 weights, for a model with INT4 DQ nodes.", support=SINCE_10),
    Flag("best", "Precision", "Every precision", "--fp16 --int8, and --bf16 where the release and the GPU have it.",
         sets=lambda _: {"builder_flags": {"FP16": True, "INT8": True}, "bf16_where_supported": True},
         support=WEAK_TYPING, instead="Use --fp16 or --bf16."),
    Flag("stronglyTyped", "Precision", "Strongly typed",
         "Compute in the types that the graph declares. TensorRT 11 and RTX always do.",
         sets=lambda _: {"strongly_typed": True}, support=STRONG_TYPING),
    Flag("convertGraph", "Precision", "Convert the graph on 10.x too",
         "With --fp16 or --bf16, build the same converted file, strongly typed, on every runner.",
         support=STRONG_TYPING, ours=True),
    _text("keepFP32", "Precision", "Keep in FP32",
          "Operator types or node names that stay FP32 in a converted graph. auto keeps what overflows.",
          values.names, "Softmax,head/*", support=STRONG_TYPING, instead="Use --layerPrecisions.", ours=True),
    _choice("precisionConstraints", "Precision", "Precision constraints",
            "Whether per-layer precisions are ignored, preferred or obeyed.", ("none", "prefer", "obey"),
            sets=lambda value: {"builder_flags": {f"{value.upper()}_PRECISION_CONSTRAINTS": True}}),
    _text("layerPrecisions", "Precision", "Layer precisions",
          "The type that each named layer computes in. Needs --precisionConstraints.",
          values.layer_types, "/head/*:fp32", sets=_layer_precisions, value_support=TYPE_SUPPORT),
    _text("layerOutputTypes", "Precision", "Layer output types",
          "The types of each named layer's outputs, joined by +. Needs --precisionConstraints.",
          values.output_types, "/head/*:fp32", sets=_layer_output_types, value_support=TYPE_SUPPORT),

    _shapes("minShapes", "Smallest shapes", "The low end of the optimization profile.", 1),
    _shapes("optShapes", "Tuned shapes", "The shapes that kernels are chosen for, and the default run batch.", 16),
    _shapes("maxShapes", "Largest shapes", "The high end of the optimization profile.", 16),
    _shapes("shapes", "Run shapes", "The shapes to run with. Given alone, they are also min, opt and max.", 1),
    _number("useProfile", "Shapes", "Profile to run", "Which profile to run, where --profile=N defines several.",
            (0, MAX_PROFILES - 1), defaults=("0",), support=EVERYWHERE),

    _number("builderOptimizationLevel", "Tactics", "Optimization level",
            "How hard the builder searches: 0 takes the first tactic that works, 3 is the default.",
            (-1, 5), sets=_config("builder_optimization_level"), defaults=("3", "-1"), support=SINCE_8_6),
    _number("tilingOptimizationLevel", "Tactics", "Tiling level", "How hard to search for tilings; 0 is off.", (0, 3),
            sets=_config("tiling_optimization_level", lambda value: TILING_LEVELS[int(value)]), defaults=("0",),
            support=Support(since=(10, 8))),
    _number("l2LimitForTiling", "Tactics", "L2 limit for tiling", "The bytes of L2 cache that tiling may count on.",
            (-1, 1 << 40), sets=_config("l2_limit_for_tiling"), defaults=("-1",), support=Support(since=(10, 8))),
    _text("tacticSources", "Tactics", "Tactic sources", "Kernel families to add (+) or take away (-).",
          values.switched(LIBRARY_SOURCES + CONVOLUTION_SOURCES), "-JIT_CONVOLUTIONS",
          sets=lambda value: {"tactic_sources": values.switches_in(value)},
          defaults=(*(f"-{name}" for name in LIBRARY_SOURCES), *(f"+{name}" for name in CONVOLUTION_SOURCES)),
          defaults_in_8=tuple(f"+{name}" for name in LIBRARY_SOURCES + CONVOLUTION_SOURCES),
          value_support={f"+{name}": WEAK_TYPING for name in LIBRARY_SOURCES}),
    _number("maxTactics", "Tactics", "Maximum tactics", "How many tactics to time for each layer.", (-1, 1 << 20),
            sets=_config("max_num_tactics"), defaults=("-1",), support=Support(since=(10, 4))),
    _number("avgTiming", "Tactics", "Timing runs",
            "Runs averaged to time a tactic. The default is trtexec's 8; the API's own is 1.", (1, 1000),
            sets=_config("avg_timing_iterations"), defaults=(str(TIMING_RUNS),)),
    _choice("sparsity", "Tactics", "Sparsity", "Allow sparse kernels for weights that have the 2:4 pattern.",
            ("disable", "enable"), sets=_builder_flag("SPARSE_WEIGHTS")),
    _number("maxAuxStreams", "Tactics", "Auxiliary streams", "Extra streams for layers that can overlap; 0 for none.",
            (-1, 64), sets=_config("max_aux_streams"), defaults=("-1",), support=SINCE_8_6),
    _text("decomposableAttentions", "Tactics", "Decomposable attentions",
          "Attentions that may be split into plain layers where no dedicated kernel fits.", values.names, "*",
          sets=lambda value: {"decomposable_attentions": values.entries(value)}, support=Support(since=(10, 14))),
    _text("setBuildRoute", "Tactics", "Build route", "Options of the internal compiler, separated by spaces.",
          values.route, "-quantize_ppg=off", sets=lambda value: {"build_route": value},
          support=Support(since=(11, 1), rtx=False)),
    Flag("distributiveIndependence", "Tactics", "Distributive independence",
         "Equal inputs along an axis such as the batch give equal outputs.",
         sets=_builder_flag("DISTRIBUTIVE_INDEPENDENCE"), support=Support(since=(10, 12))),
    Flag("directIO", "Tactics", "Direct I/O", "Forbid reformatting at the engine's inputs and outputs.",
         sets=_builder_flag("DIRECT_IO")),
    _text("timingCacheFile", "Tactics", "Timing cache",
          "The name of a cache that builds on the same runner and GPU share. A path's folders are ignored.",
          values.file_name, "shared.cache", sets=lambda value: {"timing_cache": value}, ignored_on_rtx=True),
    Flag("noBuilderCache", "Tactics", "No timing cache", "Time every layer, even one that equals an earlier layer.",
         sets=_builder_flag("DISABLE_TIMING_CACHE"), ignored_on_rtx=True),
    Flag("errorOnTimingCacheMiss", "Tactics", "Fail on a cache miss", "Fail where the timing cache has no entry.",
         sets=_builder_flag("ERROR_ON_TIMING_CACHE_MISS"), ignored_on_rtx=True, support=SINCE_10),
    Flag("noCompilationCache", "Tactics", "No compilation cache", "Compile generated kernels again each time.",
         sets=_builder_flag("DISABLE_COMPILATION_CACHE"), support=SINCE_10),

    _text("memPoolSize", "Memory", "Memory pools",
          "Limits for workspace and tacticSharedMem. The unit is one letter, B, K, M or G; the default is M.",
          values.pools, "workspace:8G", sets=_memory_pools, value_support={"tacticSharedMem": SINCE_10}),

    _choice("hardwareCompatibilityLevel", "Compatibility", "Hardware compatibility",
            "Use only kernels that other GPUs can run too.", tuple(HARDWARE_LEVELS),
            sets=_config("hardware_compatibility_level", HARDWARE_LEVELS.__getitem__), support=SINCE_8_6_NOT_RTX,
            value_support={"sameComputeCapability": Support(since=(10, 9), rtx=False)}),
    Flag("versionCompatible", "Compatibility", "Version compatible", "Build an engine that later releases can load.",
         sets=_builder_flag("VERSION_COMPATIBLE"), support=SINCE_8_6_NOT_RTX, aliases=("vc",)),
    Flag("refit", "Compatibility", "Refittable", "Keep weights replaceable, which rules out some fusions.",
         sets=_builder_flag("REFIT")),
    _text("preview", "Compatibility", "Preview features", "Features to turn on (+) or off (-).",
          values.switched(PREVIEWS), "+runtimeActivationResize", sets=_previews,
          defaults=("+profileSharing0806", "-profileSharing0806", "-aliasedPluginIO1003"),
          defaults_in_8=("-profileSharing0806", "-aliasedPluginIO1003"),
          value_support={**{sign + name: ONLY_8 for name in PREVIEWS_OF_8 for sign in "+-"},
                         "+profileSharing0806": SINCE_8_6,
                         "+aliasedPluginIO1003": Support(since=(10, 3)),
                         "+runtimeActivationResize": Support(since=(10, 10)),
                         "-runtimeActivationResize": Support(since=(10, 10))}),

    _text("plugins", "Plugins", "Plugin libraries",
          "Libraries by their names in the settings file. A path is matched to one of those by its file name.",
          values.file_names, "deformable", aliases=("staticPlugins", "dynamicPlugins"), repeats=True, ours=True),
    Flag("pluginInstanceNorm", "Plugins", "InstanceNorm plugin", "Use the plugin for InstanceNormalization.",
         sets=lambda _: {"parser_flags": {"NATIVE_INSTANCENORM": False}}, support=Support(since=(10, 0), rtx=False),
         aliases=("pi",)),
    Flag("enablePluginOverride", "Plugins", "Plugins override operators",
         "A plugin with the name of a standard operator takes its place.",
         sets=lambda _: {"parser_flags": {"ENABLE_PLUGIN_OVERRIDE": True}}, support=Support(since=(11, 0))),

    Flag("skipInference", "Job", "Build only", "Run neither the engine nor the reference.",
         support=EVERYWHERE, aliases=("buildOnly",)),
)}
# fmt: on


def _reasons(names_by_reason: dict[str, str]) -> dict[str, str]:
    return {name: reason for reason, names in names_by_reason.items() for name in names.split()}


DROPPED = _reasons(
    {
        "the comparison has its own model": "onnx",
        "the comparison has its own inputs and reference": (
            "loadInputs loadRefOutputs refPair accuracyThreshold accuracyAlgorithm atol rtol"
        ),
        "trtdiff builds its own engine, so add the flags that your engine was built with": "loadEngine",
        "trtdiff keeps the engine, outputs, layers and verbose log anyway": (
            "saveEngine exportOutput dumpOutput dumpRawBindingsToFile exportLayerInfo dumpLayerInfo verbose "
            "profilingVerbosity dumpOptimizationProfile dumpRefit monitorMemory"
        ),
        "trtdiff times and runs every engine the same way": (
            "iterations warmUp duration avgRuns percentile sleepTime idleTime infStreams streams threads exposeDMA "
            "useCudaGraph noCudaGraph useSpinWait noSpinWait noDataTransfers includeDataTransfers useManagedMemory "
            "separateProfileRun dumpProfile exportProfile exportTimes timeDeserialize timeRefit persistentCacheRatio "
            "allocationStrategy asyncFileReader runtimeCacheFile"
        ),
        "trtdiff chooses the GPU and the folders": "device useGpu tempdir tempfileControls",
        "the batch of an ONNX model is always explicit": "explicitBatch",
    }
)
"""Flags that change neither the engine nor its outputs, with the reason for the note."""

REFUSED = _reasons(
    {
        "it was removed in TensorRT 10. Give the batch in --shapes": "batch maxBatch",
        "trtdiff does not run TensorRT's calibrator. Leave it out, and use --calib or --quantize=int8": (
            "calibProfile minShapesCalib optShapesCalib maxShapesCalib"
        ),
        "trtdiff binds tensors in the model's own types and layout. Leave it out, or change the model": (
            "inputIOFormats outputIOFormats"
        ),
        "trtdiff builds for the GPU's standard runtime only. Leave it out": (
            "useDLACore allowGPUFallback layerDeviceTypes buildDLAStandalone adjustForDLA reportCapabilityDLA "
            "uint8AsymmetricQuantizationDLA safe consistency restricted safetyPlugins useRuntime leanDLLPath "
            "excludeLeanRuntime runtimePlatform computeCapabilities setPluginsToSerialize"
        ),
        "trtdiff runs engines that hold all their weights. Leave it out": (
            "stripWeights stripAllWeights weightless refitFromOnnx allowWeightStreaming weightStreamingBudget"
        ),
        "trtdiff investigate locate looks at the tensors inside a model. Leave it out": (
            "markDebug saveDebugTensors saveAllDebugTensors markUnfusedTensorsAsDebugTensors"
        ),
        "trtdiff investigate workaround searches the routes. To try one, use --setBuildRoute": (
            "helpBuildRoute tuneBuildRoutes tuneBuildRouteFile tuningSearch tuningTimeOut tuningCacheFile "
            "tuningResultFile dryRun continue saveAllEngines"
        ),
    }
)
"""Real trtexec flags that would change the result and that trtdiff does not support, with what to do."""
