"""The flag sets that may avoid a failure, cheapest and likeliest first."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from core.flags.build_routes import route_candidates
from core.flags.parse import FlagSet, merge, parse_flags
from core.flags.table import BOUND_FLAGS
from core.flags.values import entries, knobs_in, pools, shapes_text
from core.investigations.fault import Fault
from core.logs.advice import DATA_DEPENDENT
from core.logs.explain import Explanation
from core.models.conversion import SENSITIVE
from runners.job import Shape

LOW_PRECISION_FLAGS = {"fp16", "bf16", "best", "convertGraph", "keepFP32", "quantize"}
RUN_FLAGS = ("useProfile", "shapes")
PINNED = "The engine takes only this one shape. On a smaller batch, DeepStream gives no output and no error."
NO_TF32 = "Convolutions and matrix products lose their TF32 speed-up."
OTHER_KERNELS = "It only changes the choice of kernels, so another GPU, driver or build may bring the fault back."
ROUTE_CATCH = "A route changes the compiler for the whole network, and its option may be removed in the next release."
ABOUT_TYPES = ("mixed-types", "operand-type", "no-runners")
"""Errors that the conversion of a graph to a lower precision can bring about."""
VOLUMES = re.compile(r"change volume (\d+) to (\d+)")


@dataclass(frozen=True)
class Remedy:
    title: str
    flags: str
    """The whole flag set."""
    catch: str
    rewrite: str | None = None
    batch: int | None = None
    """The only batch size that the engine takes, if the samples must be regrouped for it."""


def flag_remedies(fault: Fault) -> list[Remedy]:
    """None of these lowers the precision: a build that passes only under a wider tolerance proves nothing."""
    judgement = fault.judgement
    cause = judgement.explanation if judgement.verdict == "failed" else None
    is_converted = bool(fault.cell.effective and fault.cell.effective.conversion)
    if cause and is_converted and cause.signature in ABOUT_TYPES and cause.operator not in DATA_DEPENDENT:
        return [*_node_in_fp32(fault, cause), *list(_full_precision(fault))[:1]]
    if judgement.stage == "parse":
        return []
    if cause:
        if cause.signature in ("reshape-volume", "broadcast", "profile-inconsistent"):
            baked = [] if cause.signature == "profile-inconsistent" else _baked_batch(fault, cause.message)
            return [*baked, *list(_shapes(fault))[:1]]
        if cause.signature in ("mixed-types", "half-meets-float", "no-half-conv"):
            return [*_node_in_fp32(fault, cause), *_precision(fault), *_full_precision(fault)]
        if cause.blames == "model":
            return []
    attention, precision, shapes = list(_attention(fault)), list(_precision(fault)), list(_shapes(fault))
    tactics, routes, full = list(_tactics(fault)), list(_routes(fault)), list(_full_precision(fault))
    if judgement.verdict == "nonfinite":
        return [*precision, *shapes, *attention, *tactics, *full, *routes]
    if fault.in_numbers:
        return [*precision, *shapes, *tactics, *attention, *full, *routes]
    # A compiler's error names what it was doing, so the routes with those words in their names are tried early.
    return [*attention, *routes[:3], *shapes, *tactics, *precision, *full, *routes[3:]]


def _adding(fault: Fault, title: str, flags: str, catch: str) -> Remedy:
    return Remedy(title, merge(fault.cell.flags, flags), catch)


def _attention(fault: Fault) -> Iterator[Remedy]:
    if "Attention" in fault.model.info.operators:
        catch = "Without a dedicated kernel, attention is slower and its memory grows with the sequence length squared."
        yield _adding(fault, "Attention that may be decomposed", "--decomposableAttentions='*'", catch)


def _precision(fault: Fault) -> Iterator[Remedy]:
    options = parse_flags(fault.cell.flags).options
    sensitive = [operator for operator in SENSITIVE if operator in fault.model.info.operators]
    if sensitive and ("fp16" in options) != ("bf16" in options) and not options.keys() & {"quantize", "calib"}:
        yield _keeping(fault, "FP32 for sensitive operators", sensitive)
    yield _adding(fault, "TF32 off", "--noTF32", NO_TF32)


def _node_in_fp32(fault: Fault, cause: Explanation) -> Iterator[Remedy]:
    options = parse_flags(fault.cell.flags).options
    kept = "Conv,ConvTranspose" if cause.signature == "no-half-conv" else cause.node
    kept = ",".join(name for name in entries(kept or "") if name == cause.node or name in fault.model.info.operators)
    if kept and "..." not in kept and ("fp16" in options) != ("bf16" in options):
        yield _keeping(fault, f"FP32 for {kept}", entries(kept))


def _keeping(fault: Fault, title: str, names: Iterable[str]) -> Remedy:
    kept = [*entries(str(parse_flags(fault.cell.flags).options.get("keepFP32", ""))), *names]
    converts = "" if fault.cell.effective and fault.cell.effective.conversion else "--convertGraph"
    flags = f"{converts} --keepFP32={shlex.quote(','.join(dict.fromkeys(kept)))}"
    return _adding(fault, title, flags, "The engine is built from a converted graph, with casts around those nodes.")


def in_full_precision(text: str) -> str:
    flags = parse_flags(text)
    dropped = LOW_PRECISION_FLAGS | ({"int8", "calib"} if flags.options.keys() & {"calib", "quantize"} else set())
    return flags.replace(options={name: value for name, value in flags.options.items() if name not in dropped}).text


def _full_precision(fault: Fault) -> Iterator[Remedy]:
    if (full := in_full_precision(fault.cell.flags)) != parse_flags(fault.cell.flags).text:
        catch = "It gives up the lower precision, with its speed and its smaller weights."
        yield Remedy("FP32 throughout", full, catch)
        yield Remedy("FP32 throughout, with TF32 off", merge(full, "--noTF32"), f"{catch} {NO_TF32}")


def _pinned(fault: Fault, shapes: Mapping[str, Shape]) -> str:
    rest = {name: value for name, value in parse_flags(fault.cell.flags).options.items() if name not in RUN_FLAGS}
    return FlagSet(options=rest | dict.fromkeys(BOUND_FLAGS, shapes_text(shapes))).text


def _baked_batch(fault: Fault, message: str) -> Iterator[Remedy]:
    """An export without dynamic axes leaves its batch size in constants. The error's two volumes reveal it."""
    effective, batched = fault.cell.effective, fault.batched_inputs
    if not (effective and effective.settings.profiles and batched):
        return
    span, batch = effective.settings.profiles[0][batched[0]], 1
    if (volumes := VOLUMES.search(message)) and int(volumes[1]):
        tried = span.min if "kMIN" in message else span.max if "kMAX" in message else span.opt
        whole, rest = divmod(tried[0] * int(volumes[2]), int(volumes[1]))
        batch = whole if whole and not rest else 1
    shapes = {name: (batch, *shape[1:]) if name in batched else shape for name, shape in effective.run_shapes.items()}
    catch = f"The engine takes only a batch of {batch}. For other batches, export the model with a dynamic batch axis."
    yield Remedy(f"The batch of {batch} that the graph was exported with", _pinned(fault, shapes), catch, batch=batch)


def _shapes(fault: Fault) -> Iterator[Remedy]:
    effective = fault.cell.effective
    if effective and any(r.min != r.max for profile in effective.settings.profiles for r in profile.values()):
        pinned = _pinned(fault, effective.run_shapes)
        yield Remedy("A pinned profile", pinned, PINNED)
        yield Remedy("A pinned profile with TF32 off", merge(pinned, "--noTF32"), f"{PINNED} {NO_TF32}")


def _tactics(fault: Fault) -> Iterator[Remedy]:
    options = parse_flags(fault.cell.flags).options
    for level in 2, 0, 5:
        cost = "The build takes longer." if level > 3 else "The engine may be slower."
        flags = f"--builderOptimizationLevel={level}"
        yield _adding(fault, f"Optimization level {level}", flags, f"{cost} {OTHER_KERNELS}")
    others = [pool for pool in entries(str(options.get("memPoolSize", ""))) if not pool.startswith("workspace")]
    for size in ["256M", "16G"] if "memPoolSize" in options else ["256M"]:
        flags = f"--memPoolSize={pools(','.join([*others, f'workspace:{size}']))}"
        yield _adding(fault, f"A workspace of {size}B", flags, OTHER_KERNELS)
    if fault.model.info.operators.keys() & {"Conv", "ConvTranspose"}:
        for source in "JIT_CONVOLUTIONS", "EDGE_MASK_CONVOLUTIONS":
            yield _adding(fault, f"No {source} tactics", f"--tacticSources=-{source}", OTHER_KERNELS)


def _routes(fault: Fault) -> Iterator[Remedy]:
    result, effective = fault.cell.result, fault.cell.effective
    if not (result and result.outcome.configured and effective):
        return
    hint = " ".join(result.outcome.errors or fault.model.info.operators)
    for route in route_candidates(result.outcome.configured.all_build_routes, hint):
        knobs = knobs_in(effective.settings.build_route) | knobs_in(route)
        whole = " ".join(f"{name}={value}" for name, value in knobs.items())
        yield _adding(fault, f"The build route {route}", f"--setBuildRoute={shlex.quote(whole)}", ROUTE_CATCH)
