"""The flag sets that may avoid a failure, cheapest and likeliest first."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from core.flags.build_routes import route_candidates
from core.flags.parse import FlagSet, merge, parse_flags
from core.flags.table import BOUND_FLAGS
from core.flags.values import entries, knobs_in, pools, shapes_text
from core.investigations.fault import Fault
from core.models.conversion import SENSITIVE

LOW_PRECISION_FLAGS = {"fp16", "bf16", "best", "convertGraph", "keepFP32", "quantize"}
PINNED = "The engine takes only this one shape. On a smaller batch, DeepStream gives no output and no error."
NO_TF32 = "Convolutions and matrix products lose their TF32 speed-up."
OTHER_KERNELS = "It only changes the choice of kernels, so another GPU, driver or build may bring the fault back."


@dataclass(frozen=True)
class Remedy:
    title: str
    flags: str
    """The whole flag set."""
    catch: str
    rewrite: str | None = None


def flag_remedies(fault: Fault) -> list[Remedy]:
    """None of these lowers the precision: a build that passes only under a wider tolerance proves nothing."""
    judgement = fault.judgement
    if judgement.stage == "parse":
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
    if ("fp16" in options) != ("bf16" in options) and not options.keys() & {"quantize", "calib"}:
        kept = [*entries(str(options.get("keepFP32", ""))), *(o for o in SENSITIVE if o in fault.model.info.operators)]
        converts = "" if fault.cell.effective and fault.cell.effective.conversion else "--convertGraph"
        if kept:
            flags = f"{converts} --keepFP32={shlex.quote(','.join(dict.fromkeys(kept)))}"
            catch = "The engine is built from a converted graph, with casts around those operators."
            yield _adding(fault, "FP32 for sensitive operators", flags, catch)
    yield _adding(fault, "TF32 off", "--noTF32", NO_TF32)


def in_full_precision(text: str) -> str:
    flags = parse_flags(text)
    dropped = LOW_PRECISION_FLAGS | ({"int8", "calib"} if flags.options.keys() & {"calib", "quantize"} else set())
    return flags.replace(options={name: value for name, value in flags.options.items() if name not in dropped}).text


def _full_precision(fault: Fault) -> Iterator[Remedy]:
    if (full := in_full_precision(fault.cell.flags)) != parse_flags(fault.cell.flags).text:
        catch = "It gives up the lower precision, with its speed and its smaller weights."
        yield Remedy("FP32 throughout", full, catch)
        yield Remedy("FP32 throughout, with TF32 off", merge(full, "--noTF32"), f"{catch} {NO_TF32}")


def _shapes(fault: Fault) -> Iterator[Remedy]:
    effective, flags = fault.cell.effective, parse_flags(fault.cell.flags)
    if effective and any(r.min != r.max for profile in effective.settings.profiles for r in profile.values()):
        rest = {name: value for name, value in flags.options.items() if name != "useProfile"}
        pinned = FlagSet(options=rest | dict.fromkeys(BOUND_FLAGS, shapes_text(effective.run_shapes))).text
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
    catch = "A route changes the compiler for the whole network, and its option may be removed in the next release."
    for route in route_candidates(result.outcome.configured.all_build_routes, hint):
        knobs = knobs_in(effective.settings.build_route) | knobs_in(route)
        whole = " ".join(f"{name}={value}" for name, value in knobs.items())
        yield _adding(fault, f"The build route {route}", f"--setBuildRoute={shlex.quote(whole)}", catch)
