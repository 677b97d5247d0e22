"""What precision flags mean with weak typing (TensorRT 10) and with strong typing (TensorRT 11 and RTX)."""

from typing import get_args

from core.errors import Refused
from core.flags.flag import NotApplicable, Options
from core.flags.values import entries
from core.models.conversion import Conversion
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
    for name in ("convertGraph", "keepFP32"):
        if name in options and sum(half in options for half in HALVES) != 1:
            raise Refused(f"--{name} needs one type to convert to. Give either --fp16 or --bf16 with it.")


def settle_precision(options: Options, runner: Runner, model: ModelInfo, notes: list[str]) -> Conversion | None:
    """Leave in `options` the precision flags that this runner's builder gets, and say in `notes` what changed."""

    def drop(names: tuple[str, ...], reason: str) -> None:
        if given := [f"--{name}" for name in names if options.pop(name, None)]:
            notes.append(f"Dropped {', '.join(given)}: {reason}.")

    if options.pop("best", None):
        options.update(fp16=True, bf16=True, int8=True)
    if model.precision != "quantized":
        if "int8" in options:
            raise NotApplicable(
                "INT8 needs Q/DQ nodes, and this model has none. trtexec would make up scales, so its outputs would "
                "mean nothing. Quantize the model, or use --fp16."
            )
        drop(QUANTIZED, "the model has no Q/DQ nodes")

    conversion = None
    if options.pop("convertGraph", None) or always_strong(runner):
        conversion = _conversion(options, runner, notes)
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
    return conversion


def _conversion(options: Options, runner: Runner, notes: list[str]) -> Conversion | None:
    halves = [half for half in HALVES if options.pop(half, None)]
    if not halves:
        return None
    if len(halves) > 1:
        raise NotApplicable(f"{runner.label} builds a graph converted to one type. Give --fp16 or --bf16, not both.")
    reason = f"{runner.label} has no --{halves[0]}" if always_strong(runner) else "As --convertGraph asks"
    notes.append(f"{reason}: the graph is converted to {halves[0].upper()} and built strongly typed.")
    keep_fp32 = tuple(entries(str(options.pop("keepFP32", ""))))
    return Conversion(to="fp16" if halves == ["fp16"] else "bf16", keep_fp32=keep_fp32)


def precision_used(options: Options, conversion: Conversion | None, runner: Runner, model: ModelInfo) -> Precision:
    """Return the coarsest arithmetic that the engine may use, given settled options."""
    used = {model.precision, *(half for half in HALVES if half in options)}
    if conversion:
        used.add(conversion.to)
    operators = {operator.rpartition("::")[2] for operator in model.operators}
    if runner.product != "ort" and "noTF32" not in options and operators & TF32_OPERATORS:
        used.add("tf32")
    return next(precision for precision in reversed(FINEST_FIRST) if precision in used)
