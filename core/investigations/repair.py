"""Repair a cell that its precision makes wrong, by keeping a few nodes in FP32."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from core.cells.model_files import store_model
from core.cells.spec import spread_over
from core.child import LazyModule, in_child
from core.engines.speed import spread
from core.flags.parse import parse_flags
from core.flags.precision import HALVES, PER_LAYER
from core.flags.values import layer_types, names
from core.investigations.fault import Fault
from core.investigations.records import Fp32Nodes, RepairProblem, Workaround
from core.investigations.remedies import Remedy, in_full_precision
from core.investigations.trials import Experiment, Trial, Trials
from core.models.conversion import Conversion
from core.models.ranges import Sample
from core.records import StoredModel
from core.verdict_order import GOOD
from core.verdicts.outputs import pictures_per_sample, task_of, tolerances_of
from core.wording import counted

if TYPE_CHECKING:
    from core.investigations import fp32_search
else:
    fp32_search = LazyModule("core.investigations.fp32_search")

SEARCH_S = 300
WORST_SAMPLES, OTHER_SAMPLES = 8, 8
MAX_NAMED_NODES = 12
CATCH = "The nodes were chosen on these inputs. Other inputs may need more, so try a wider set of them."


@dataclass(frozen=True)
class Repair:
    remedy: Remedy
    found: Fp32Nodes
    conversion: Conversion
    model: StoredModel
    """Converted, with those nodes in FP32."""


def find_repair(trials: Trials, baseline: Trial) -> Repair | None:
    """Search on the CPU, which costs no build. Raises Refused where the CPU cannot run the model."""
    fault = Fault(baseline.judged, baseline.cell)
    conversion = _conversion_of(fault)
    if conversion is None or not fault.in_numbers or trials.fault.judgement.cause == "tensorrt":
        return None
    trials.announce("Searching on the CPU for the nodes that need FP32")
    search = in_child(fp32_search.find_fp32_nodes, doing="The search for FP32 nodes", timeout_s=3 * SEARCH_S)
    with trials.home.scratch() as scratch:
        found = search(_problem(trials, fault, conversion), scratch / "repaired.onnx", SEARCH_S)
        if found is None:
            return None
        model = store_model(trials.home, scratch / "repaired.onnx", fault.file_name(f"repaired-{conversion.to}"))
    assert fault.cell.effective
    picks_itself = fault.cell.runner.uses_gpu and not fault.cell.effective.conversion
    flags = (_per_layer_flags if picks_itself else _keep_flags)(fault.cell.flags, found)
    title = f"FP32 for {len(found.nodes)} of {counted(fault.model.info.node_count, 'node')}"
    return Repair(Remedy(title, flags, CATCH), found, conversion, model)


def completed(workaround: Workaround, repair: Repair, trials: Trials, baseline: Trial) -> Workaround:
    """Add the flags for each generation of TensorRT, and the latencies that the repair lies between."""
    flags, found = baseline.cell.flags, repair.found
    before, full = None, None
    if baseline.cell.runner.uses_gpu:
        in_fp32 = Experiment("FP32 throughout, for its latency", flags=in_full_precision(flags), confirms=True)
        before, full = _latency_ms(baseline), _latency_ms(trials.run(in_fp32))
    else:
        workaround = workaround.replace(latency_ms=None, latency_ratio=None)
    return workaround.replace(
        fp32_nodes=found.nodes,
        flags_10=(_keep_flags if repair.conversion.to == "int8" else _per_layer_flags)(flags, found),
        flags_11=_keep_flags(flags, found),
        latency_before_ms=before,
        latency_fp32_ms=full,
    )


def details_of(one: Workaround, repair: Repair) -> list[str]:
    found, to = repair.found, repair.conversion.to.upper()
    more = len(found.nodes) - MAX_NAMED_NODES
    named = ", ".join(found.nodes[:MAX_NAMED_NODES]) + (f" and {more} more" if more > 0 else "")
    lines = [f"The {to} rounding alone causes this fault. {counted(found.trials, 'trial')} on the CPU chose: {named}."]
    if found.out_of_time:
        lines.append(f"The search stopped after {SEARCH_S} s, so fewer nodes may do.")
    builder_flag = "--int8" if repair.conversion.to == "int8" else "--stronglyTyped"
    lines.append(
        f"The repaired model has its types in the graph. Give it to trtexec with no precision flag on TensorRT 11 and "
        f"RTX, or with {builder_flag} on TensorRT 10."
    )
    if one.latency_ms and one.latency_before_ms and one.latency_fp32_ms:
        lines.append(
            f"A run takes {one.latency_ms:.3g} ms, beside {one.latency_before_ms:.3g} ms in {to} without the repair "
            f"and {one.latency_fp32_ms:.3g} ms in FP32."
        )
    return lines


def _latency_ms(trial: Trial) -> float | None:
    timing = spread(trial.cell.result.outcome.latencies_ms) if trial.cell.result else None
    return timing.median_ms if timing else None


def _conversion_of(fault: Fault) -> Conversion | None:
    """The cell's conversion, or the one that is nearest to what its builder or its rounding does."""
    effective = fault.cell.effective
    if effective is None or effective.conversion:
        return effective.conversion if effective else None
    asked = parse_flags(fault.cell.flags).options
    halves = [half for half in HALVES if half in asked]
    if len(halves) != 1 or "int8" in asked or "stronglyTyped" in effective.options:
        return None
    return Conversion(to="fp16" if halves == ["fp16"] else "bf16")


def _problem(trials: Trials, fault: Fault, conversion: Conversion) -> RepairProblem:
    comparison, judgement, stored = fault.comparison, fault.judgement, fault.comparison.inputs.samples
    samples: list[Sample] = [trials.home.files.input_paths(one.tensors) for one in stored]
    worst = [report.sample or 0 for report in judgement.outputs if report.verdict not in GOOD]
    if judgement.detections:
        worst += [picture.index // pictures_per_sample(comparison) for picture in judgement.detections.pictures]
    chosen = dict.fromkeys([*worst[:WORST_SAMPLES], *spread_over(range(len(samples)), OTHER_SAMPLES)])
    batch_is_fixed = all(isinstance(info.shape[0], int) for info in fault.model.info.inputs if info.shape)
    return RepairProblem(
        model=trials.model_path,
        conversion=conversion,
        measured=spread_over(samples),
        judged=[samples[index] for index in chosen],
        copies=fault.cell.copies if batch_is_fixed else 1,
        task=task_of(comparison, fault.judged.reading.decoder),
        tolerances=tolerances_of(comparison, fault.cell, comparison.reference_for(fault.cell)),
    )


def _patterns(found: Fp32Nodes) -> list[str]:
    """A * stands for each character that flags cannot hold."""
    return [re.sub(r"""[,'"$`\\\s]""", "*", name) for name in found.nodes]


def _changed(flags: str, **added: str) -> str:
    given = parse_flags(flags)
    replaced = {"keepFP32", "precisionConstraints", *PER_LAYER}
    if "precisionConstraints" in added:
        replaced |= {"convertGraph", "stronglyTyped"}
    return given.replace(options={name: v for name, v in given.options.items() if name not in replaced} | added).text


def _keep_flags(flags: str, found: Fp32Nodes) -> str:
    return _changed(flags, keepFP32=names(",".join(_patterns(found))))


def _per_layer_flags(flags: str, found: Fp32Nodes) -> str:
    types = layer_types(",".join(f"{pattern}:fp32" for pattern in _patterns(found)))
    return _changed(flags, precisionConstraints="obey", layerPrecisions=types, layerOutputTypes=types)
