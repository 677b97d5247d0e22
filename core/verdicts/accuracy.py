"""Adds mAP to the judgements of a comparison that has annotations. It never changes a verdict."""

import functools
from pathlib import Path

import numpy as np

from core.accuracy import scoring
from core.accuracy.classes import match_classes
from core.accuracy.scoring import CONFIDENCE, Accuracy, change, score
from core.accuracy.truth import load_truth
from core.detections.boxes import Detections
from core.detections.decode import Decoder, Undecodable
from core.errors import Refused
from core.home import Home
from core.inputs.preprocess import to_picture
from core.judge.frames import decode_run
from core.records import Cell, Comparison
from core.store.memos import memoised
from core.store.versions import code_version
from core.verdicts.outputs import stored_run, task_of
from core.verdicts.records import Judgement
from core.wording import counted, percent
from runners.records import Record, digest


class _Scored(Record):
    accuracy: Accuracy | None = None
    notes: tuple[str, ...] = ()


def with_accuracy(
    home: Home, comparison: Comparison, decoder: Decoder | None, judgements: dict[int, Judgement], version: str
) -> dict[int, Judgement]:
    """`version` is that of the code that decodes."""
    annotations = comparison.annotations
    if annotations is None:
        return judgements
    code = code_version(Path(scoring.__file__).parent, Path(__file__))
    shared = digest(
        version, code, annotations, comparison.model, comparison.inputs, comparison.view.labels, repr(decoder)
    )

    @functools.cache
    def scored(number: int) -> _Scored:
        cell = comparison.cell(number)
        if not (cell.batches and judgements[number].verdict):
            return _Scored()
        try:
            key = digest("accuracy", shared, cell.batches)
            return memoised(home.database, key, _Scored, lambda: _score(home, comparison, cell, decoder))
        except (Refused, Undecodable) as error:
            return _Scored(notes=(f"There is no mAP. {error}",))

    def completed(cell: Cell) -> Judgement:
        judgement, own, reference = judgements[cell.number], scored(cell.number), comparison.reference_for(cell)
        notes = [*judgement.notes, *own.notes]
        if own.accuracy and reference and cell != reference and (theirs := scored(reference.number).accuracy):
            moved = change(theirs, own.accuracy)
            judgement = judgement.replace(map_change=moved)
            interval = "" if moved.margin is None else f"{percent(CONFIDENCE)} interval, "
            basis = f"{interval}from {counted(theirs.pictures, 'picture')}"
            notes.append(f"mAP differs from the reference's by {moved.text} ({basis}). {moved.classes_text}".strip())
        return judgement.replace(accuracy=own.accuracy, notes=tuple(notes))

    return {cell.number: completed(cell) for cell in comparison.cells}


def _score(home: Home, comparison: Comparison, cell: Cell, decoder: Decoder | None) -> _Scored:
    annotations, recipe, pictures = comparison.annotations, comparison.inputs.recipe, comparison.inputs.pictures
    assert annotations and recipe
    if decoder is None:
        raise Refused("The outputs are not read as detections. Choose a layout.")
    truth = load_truth(home, annotations)
    classes = match_classes(comparison, decoder, truth, annotations.name)
    decoded = decode_run(stored_run(home.files, cell), task_of(comparison, decoder)).first
    found = {}
    for sample in (picture.sample for picture in truth.pictures):
        if (rows := decoded.get((sample, 0))) is None:
            raise Refused(f"It has no outputs for {pictures[sample].name}.")
        rows = rows.take(rows.detected(0) & np.isin(rows.labels, list(classes.of_model)))
        labels = np.array([classes.of_model[label] for label in rows.labels.tolist()], np.int64)
        found[sample] = Detections(to_picture(rows.xyxy, recipe, pictures[sample].size), rows.scores, labels)
    notes = list(annotations.notes)
    if classes.lacking:
        more = f" and {len(classes.lacking) - 5} more" if len(classes.lacking) > 5 else ""
        notes.append(f"The model has no class named {', '.join(classes.lacking[:5])}{more}. Each counts as 0 in mAP.")
    if added := len(pictures) - len(found):
        notes.append(f"mAP leaves out {counted(added, 'picture')}, added after the annotations.")
    return _Scored(accuracy=score(truth, classes.names, found), notes=tuple(notes))
