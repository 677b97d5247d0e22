"""The checks of a detector's run: its boxes, and everything that follows them."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator, Sequence

import numpy as np

from core.detections.boxes import Detections
from core.detections.decode import Decoder, Undecodable, spell_shape
from core.detections.extras import Extra
from core.detections.following import linked_rows, may_have_other_values
from core.detections.judge import DetectionReport, judge_detections
from core.detections.pairs import pair_up
from core.detections.records import Pair
from core.judge.frames import Frames, Inference, Key, decode_run, is_same_run
from core.judge.opinions import Opinions
from core.judge.task import Task, Tolerances
from core.tensors.chunks import Array
from core.tensors.compare import compare_output
from core.tensors.report import OutputReport


def check_detections(
    candidate: Sequence[Inference], reference: Sequence[Inference], task: Task, tolerances: Tolerances, found: Opinions
) -> tuple[DetectionReport | None, list[OutputReport]]:
    """Add to `found`, and return the reports on the detections and on the values that follow them."""
    decoder = task.decoder
    assert decoder
    if not decoder.tells_pictures_apart and any(len(batch.samples) > 1 for batch in candidate):
        reason = "The outputs do not say which picture of a batch a row belongs to. Run with a batch of 1."
        found.add("inconclusive", reason)
        return None, []
    try:
        expected = decode_run(reference, task) if reference else None
    except Undecodable as error:
        found.add("inconclusive", f"The reference's outputs do not fit the layout. {error}")
        return None, []
    try:
        actual = expected if expected and is_same_run(candidate, reference) else decode_run(candidate, task)
        _check_sizes(candidate, reference, decoder)
    except Undecodable as error:
        found.add("wrong" if expected else "inconclusive", str(error), "gives the wrong shape")
        found.wrong_shape = True
        return None, []

    ours = (expected or actual).first
    report, others = _compare(
        [(key, ours[key], rows) for key, rows in actual.first.items() if key in ours], task, tolerances
    )
    if expected:
        found.add(report.verdict, report.reason, report.finding)
        for result in others:
            found.add(result.verdict, result.reason, result.finding)
        _check_reference_nan(expected, actual, task, found)
    if actual.repeats:
        again, values = _compare([(key, actual.first[key], rows) for key, rows in actual.repeats], task, tolerances)
        found.add_batch_check(again.verdict, again.reason)
        for result in values:
            found.add_batch_check(result.verdict, result.reason)
    return report, others if expected else []


def _check_sizes(candidate: Sequence[Inference], reference: Sequence[Inference], decoder: Decoder) -> None:
    """Hold the axes that may differ from sample to sample against the reference's for the same sample."""
    free = {extra.output: extra.axis for extra in decoder.extras if extra.start is None}
    free.update(dict.fromkeys(decoder.columns.widths() if decoder.rows_follow_size else (), 0))
    ours = {sample: batch.outputs for batch in reference for sample in batch.samples}
    for samples, outputs in candidate:
        for name, row_axis in free.items() if samples[0] in ours else ():
            shape = outputs[name].shape
            sizes = enumerate(ours[samples[0]][name].shape)
            wanted = tuple(shape[axis] if axis in (0, row_axis) else size for axis, size in sizes)
            if shape != wanted:
                raise Undecodable(f"The shape of {name} is {spell_shape(shape)}, not {spell_shape(wanted)}.")


def _check_reference_nan(expected: Frames[Detections], actual: Frames[Detections], task: Task, found: Opinions) -> None:
    for key, rows in actual.first.items():
        if key in expected.first and expected.first[key].unreadable > rows.unreadable:
            reason = f"In {task.name_of(*key)}, the reference has NaN in rows where this has numbers."
            found.add("inconclusive", reason, "gives numbers where the reference has NaN")
            return


def _compare(
    pictures: list[tuple[Key, Detections, Detections]], task: Task, tolerances: Tolerances
) -> tuple[DetectionReport, list[OutputReport]]:
    assert task.size and task.decoder
    threshold, tolerance = task.threshold, tolerances.detection
    names = [task.name_of(*key) for key, _, _ in pictures]
    expected, actual = [ours for _, ours, _ in pictures], [theirs for _, _, theirs in pictures]
    paired = [pair_up(ours, theirs, threshold, tolerance, task.size) for ours, theirs in zip(expected, actual)]

    def matched_values(extra: Extra) -> Iterator[tuple[Array, Array]]:
        for pairs, ours, theirs in zip(paired, expected, actual):
            rows = list(linked_rows(extra, _certain(pairs, ours), ours, theirs, tolerance))
            yield np.array([row.ours for row in rows]), np.array([row.theirs for row in rows])

    others = [
        replace(compare_output(extra.name, matched_values(extra), tolerances.tensor, names), follows_rows=True)
        for extra in task.decoder.extras
        if extra.kind == "values"
    ]
    return judge_detections(expected, actual, threshold, tolerance, task.size, names, paired), others


def _certain(pairs: list[Pair], reference: Detections) -> list[Pair]:
    """Leave out the pairs whose values may rightly differ, unless they are most."""
    certain = [pair for pair in pairs if not may_have_other_values(pair, reference)]
    return certain if len(certain) >= len(pairs) / 2 else pairs
