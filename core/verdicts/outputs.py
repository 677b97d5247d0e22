"""Hands a stored cell's outputs to the judge."""

from collections import deque
from dataclasses import replace

from core.detections import tolerances as detection_tolerances
from core.detections.decode import Decoder
from core.flags.precision import FINEST_FIRST
from core.inputs.recipes import picture_input
from core.judge.frames import Frames, Inference, LazyOutputs, Part, split_output
from core.judge.outputs import Assessment, judge_outputs
from core.judge.task import Task, Tolerances
from core.models.info import Precision
from core.records import DEFAULT_THRESHOLD, Cell, Comparison
from core.store.files import Files
from core.tensors import tolerances as tensor_tolerances
from core.verdict_order import BAD
from core.verdicts.precision import engine_precision
from core.verdicts.records import Judged, Judgement
from core.verdicts.samples import padding_of, sample_name

OTHER_PREPROCESSING = (
    "This holds if the other machine prepared the pictures as trtdiff did. To be sure, give its input tensor instead."
)

_recent: deque[tuple[object, Assessment]] = deque(maxlen=4)
"""Cells often have the very same outputs, as an `ort` cell has the reference's. Those are judged once."""


def precision_of(comparison: Comparison, *cells: Cell | None) -> Precision:
    """The coarsest arithmetic that any of these cells used. A result from elsewhere is taken to be FP16."""
    assert comparison.model
    used = [engine_precision(cell, comparison.model.info) or "fp16" for cell in cells if cell]
    return max([comparison.model.info.precision, *used], key=FINEST_FIRST.index)


def tolerances_of(comparison: Comparison, cell: Cell, reference: Cell | None) -> Tolerances:
    """Return the usual tolerances for a cell's precision, which its control may then tighten or widen."""
    precision = precision_of(comparison, cell, reference)
    tensor = comparison.view.tolerance or tensor_tolerances.TOLERANCES[precision]
    return Tolerances(tensor, detection_tolerances.TOLERANCES[precision])


def tolerances_in(judged: Judged, cell: Cell) -> Tolerances:
    """Return what a cell was judged by, or the usual tolerances if it has no outputs."""
    return judged.of(cell).tolerances or tolerances_of(judged.comparison, cell, judged.comparison.reference_for(cell))


def pictures_per_sample(comparison: Comparison) -> int:
    """More than one where a whole batch was given as a tensor."""
    target = comparison.model and picture_input(comparison.model.info)
    shape = comparison.inputs.shapes.get(target.name, ()) if target else ()
    return shape[0] if len(shape) == 4 else 1


def task_of(comparison: Comparison, decoder: Decoder | None = None) -> Task:
    assert comparison.model
    recipe = comparison.inputs.recipe
    return Task(
        output_names=tuple(info.name for info in comparison.model.info.outputs),
        samples_are_pictures=bool(comparison.inputs.pictures),
        size=(recipe.width, recipe.height) if recipe else None,
        pictures_per_sample=pictures_per_sample(comparison),
        decoder=decoder,
        threshold=comparison.view.threshold,
        sample_names=tuple(sample_name(comparison.inputs, number) for number in range(len(comparison.inputs.samples))),
    )


def whole_task(files: Files, comparison: Comparison, decoder: Decoder | None = None) -> Task:
    """The task by which a cell gets its verdict: it covers every sample, and leaves out padding."""
    return replace(task_of(comparison, decoder), needs_every_sample=True, padding=padding_of(files, comparison))


def stored_run(files: Files, cell: Cell | None) -> list[Inference]:
    return [Inference(batch.samples, LazyOutputs(batch.outputs, files.array)) for batch in cell.batches] if cell else []


def tensor_frames(files: Files, comparison: Comparison, cell: Cell, name: str) -> Frames[Part]:
    return split_output(stored_run(files, cell), whole_task(files, comparison), name)


def _idle_options(comparison: Comparison, decoder: Decoder | None) -> list[str]:
    """Name the user's choices that change nothing for this model."""
    view, notes = comparison.view, []
    if decoder and view.tolerance:
        tensors = [*decoder.positional, *(extra.name for extra in decoder.extras if extra.kind == "values")]
        effect = f"applies only to {', '.join(tensors)}" if tensors else "has no effect"
        notes.append(f"The tolerance {effect}: detections have limits of their own.")
    if not decoder:
        given = {"threshold has": view.threshold != DEFAULT_THRESHOLD, "class names have": bool(view.labels)}
        notes += [f"The {what} no effect: the outputs are compared as tensors." for what in given if given[what]]
    return notes


def judge_stored(
    files: Files,
    comparison: Comparison,
    cell: Cell,
    reference: Cell | None,
    decoder: Decoder | None,
    tolerances: Tolerances,
    no_reference: str,
) -> Judgement:
    """Judge a cell that has outputs. `reference` is None where there is no reference with outputs."""
    task = whole_task(files, comparison, decoder)
    question = files, cell.batches, reference and reference.batches, task, tolerances, no_reference
    found = next((answer for asked, answer in tuple(_recent) if asked == question), None)
    if found is None:
        found = judge_outputs(stored_run(files, cell), stored_run(files, reference), task, tolerances, no_reference)
        _recent.append((question, found))
    notes = [*found.notes, *(_idle_options(comparison, decoder) if cell.role != "reference" else ())]
    if found.verdict == "wrong" and cell.role == "imported" and comparison.inputs.pictures:
        notes.append(OTHER_PREPROCESSING)
    return Judgement(**vars(found) | {"notes": notes}, fingerprint=found.verdict if found.verdict in BAD else None)
