"""What precision flags mean with weak typing (TensorRT 8 and 10) and with strong typing (TensorRT 11 and RTX)."""

from typing import get_args

from core.errors import Refused
from core.flags.flag import NotApplicable, Options
from core.flags.values import entries, names, pairs
from core.models.conversion import AUTO, GRID_SAMPLE_RENAMED_IN, Conversion, matches
from core.models.info import ModelInfo, Precision
from runners.runner import Runner

FINEST_FIRST: tuple[Precision, ...] = get_args(Precision)
HALVES = ("fp16", "bf16")
QUANTIZED = ("int8", "fp8", "int4")
PER_LAYER = ("layerPrecisions", "layerOutputTypes")
TF32_OPERATORS = {"Attention", "Conv", "ConvTranspose", "DeformConv", "Einsum", "GRU", "Gemm", "LSTM", "MatMul", "RNN"}


def always_strong(runner: Runner) -> bool:
    """RTX 1.4 still has the names of weak typing, but not the behaviour."""
    return runner.product == "rtx" or (runner.product == "tensorrt" and runner.release >= (11,))


def check_conversion_flags(options: Options) -> None:
    """Refuse what no runner could convert."""
    quantizes = options.get("quantize") == "int8"
    if "calib" in options and quantizes:
        raise Refused("--calib and --quantize each supply the INT8 scales. Give one of them.")
    if "calib" in options and not options.keys() & {"int8", "best"}:
        raise Refused("--calib holds INT8 scales, and has no effect without --int8. Add that flag.")
    if quantizes and AUTO in entries(str(options.get("keepFP32", ""))):
        raise Refused("--keepFP32=auto is for FP16. For INT8, trtdiff investigate workaround finds the nodes.")
    for name in () if quantizes else ("convertGraph", "keepFP32"):
        if name in options and sum(half in options for half in HALVES) != 1:
            raise Refused(f"--{name} needs one type to convert to. Give either --fp16 or --bf16 with it.")


def settle_precision(options: Options, runner: Runner, model: ModelInfo, notes: list[str]) -> Conversion | None:
    """Leave in `options` the precision flags that this runner's builder gets, and say in `notes` what changed."""

    def drop(flags: tuple[str, ...], reason: str) -> None:
        if given := [f"--{name}" for name in flags if options.pop(name, None)]:
            notes.append(f"Dropped {', '.join(given)}: {reason}.")

    if best := options.pop("best", None):
        options.update(fp16=True, int8=True)
    conversion = _quantization(options, runner, model, notes)
    if "calib" in options:
        if model.precision == "quantized":
            drop(("calib",), "the model's Q/DQ nodes hold its scales")
        elif options.keys() & {"stronglyTyped", "convertGraph"}:
            raise NotApplicable("A strongly typed build takes no calibration cache. Use --quantize=int8.")
    elif model.precision != "quantized" and not conversion:
        if "int8" in options:
            raise NotApplicable(
                "INT8 needs Q/DQ nodes, and this model has none. trtexec would make up scales, so its outputs would "
                "mean nothing. Use --quantize=int8, or give a calibration cache with --calib."
            )
        drop(QUANTIZED, "the model has no Q/DQ nodes")

    if options.pop("convertGraph", None) or always_strong(runner):
        _per_layer_as_kept(options, runner, model, notes)
        conversion = conversion or _conversion(options, runner, model, notes)
        if always_strong(runner):
            drop(("stronglyTyped",), f"{runner.label} is always strongly typed")
        else:
            options["stronglyTyped"] = True
    elif "keepFP32" in options:
        raise NotApplicable(
            f"--keepFP32 applies to a converted graph, and {runner.label} picks precisions itself. "
            "Add --convertGraph, or use --layerPrecisions."
        )

    if "stronglyTyped" in options or always_strong(runner):
        drop(HALVES + QUANTIZED, "a strongly typed build takes its types from the graph")
        if "precisionConstraints" in options:
            raise NotApplicable("A strongly typed build takes no precision constraints. Use --keepFP32.")
    if "precisionConstraints" not in options:
        drop(PER_LAYER, "as in trtexec, per-layer types need --precisionConstraints")
    if best and options.pop("fp16", None) and options.pop("int8"):
        options["best"] = True  # Only the worker knows whether the GPU has BF16.
    return conversion


def _quantization(options: Options, runner: Runner, model: ModelInfo, notes: list[str]) -> Conversion | None:
    if not options.pop("quantize", None):
        return None
    if model.precision == "quantized":
        raise NotApplicable("The model is quantized already. To judge it by its float model, use --reference-model.")
    if runner.uses_gpu and not always_strong(runner) and not options.keys() & {"stronglyTyped", "convertGraph"}:
        options["int8"] = True
    elif options.keys() & {*HALVES, *PER_LAYER}:
        raise NotApplicable(
            f"On {runner.label} the rest of a quantized graph stays in FP32. Give --quantize=int8 with no other "
            "precision flag than --keepFP32."
        )
    notes.append("The graph is quantized to INT8, with scales from the inputs on which it is judged.")
    return Conversion(to="int8", keep_fp32=tuple(entries(str(options.pop("keepFP32", "")))))


def _per_layer_as_kept(options: Options, runner: Runner, model: ModelInfo, notes: list[str]) -> None:
    """A strongly typed builder takes no per-layer types, so those that ask for FP32 go to the conversion."""
    given = {name: pairs(str(options.pop(name))) for name in PER_LAYER if name in options}
    constrained = options.pop("precisionConstraints", None)
    if not given:
        if constrained:
            notes.append("Dropped --precisionConstraints: a strongly typed build always obeys the graph's types.")
        return
    half = next((half for half in HALVES if half in options), None)
    flags, asked = ", ".join(f"--{name}" for name in given), [pair for one in given.values() for pair in one.items()]
    kept = [pattern for pattern, types in asked if set(types.split("+")) == {"fp32"}]
    others = [(pattern, types) for pattern, types in asked if pattern not in kept]
    # *:fp16 only repeats --fp16, but a name with :fp16 beside a wider pattern with :fp32 is an exception to it.
    exceptions = any(types != half or any(matches(wide, pattern) for wide in kept) for pattern, types in others)
    if exceptions or not (half or model.precision == "fp32"):
        raise NotApplicable(
            f"{runner.label} builds this strongly typed, where {flags} can only keep layers in FP32. "
            "Use --fp16 with --keepFP32."
        )
    if half and kept:
        options["keepFP32"] = names(",".join([*kept, str(options.get("keepFP32", ""))]))
        notes.append(f"A strongly typed build takes no {flags}, so it gets --keepFP32={options['keepFP32']}.")
    else:
        notes.append(f"Dropped {flags}: those layers have these types already.")


def _conversion(options: Options, runner: Runner, model: ModelInfo, notes: list[str]) -> Conversion | None:
    halves = [half for half in HALVES if options.pop(half, None)]
    if not halves:
        return None
    if len(halves) > 1:
        raise NotApplicable(f"{runner.label} builds a graph converted to one type. Give --fp16 or --bf16, not both.")
    converted = f"graph is converted to {halves[0].upper()}"
    if runner.uses_gpu:
        reason = f"{runner.label} has no --{halves[0]}" if always_strong(runner) else "As --convertGraph asks"
        notes.append(f"{reason}: the {converted} and built strongly typed.")
    else:
        notes.append(f"The {converted}, and runs on the CPU with that type's rounding.")
    if halves == ["bf16"] and "GridSample" in model.operators and (model.opset or 0) < GRID_SAMPLE_RENAMED_IN:
        notes.append(
            "Convolutions and pooling stay in FP32. They take BF16 from opset 22 on, where GridSample's mode has a "
            "name that some releases misread."
        )
    keep_fp32 = tuple(entries(str(options.pop("keepFP32", ""))))
    return Conversion(to="fp16" if halves == ["fp16"] else "bf16", keep_fp32=keep_fp32)


def precision_used(options: Options, conversion: Conversion | None, runner: Runner, model: ModelInfo) -> Precision:
    """Return the coarsest arithmetic that the engine may use, given settled options."""
    used = {model.precision, *(half for half in HALVES if half in options)}
    if conversion:
        used.add("quantized" if conversion.to == "int8" else conversion.to)
    if "calib" in options:
        used.add("quantized")
    operators = {operator.rpartition("::")[2] for operator in model.operators}
    if runner.product != "ort" and "noTF32" not in options and operators & TF32_OPERATORS:
        used.add("tf32")
    return next(precision for precision in reversed(FINEST_FIRST) if precision in used)
