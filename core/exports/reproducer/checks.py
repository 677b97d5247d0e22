"""Holds a run's outputs against the reference's: NaN first, then detections or tensors, then the slots of a batch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from core.detections.boxes import Detections
from core.detections.columns import Columns
from core.detections.decode import Undecodable, decode
from core.detections.judge import judge_detections
from core.detections.layouts import Decoder
from core.tensors.chunks import Array
from core.tensors.compare import compare_output
from core.tensors.nonfinite import nonfinite
from core.tensors.tolerances import TensorTolerance

T = TypeVar("T")
Json = dict[str, Any]
Run = Sequence[tuple[Sequence[int], Mapping[str, Array]]]
"""For each inference: the sample in each slot, and the outputs."""
Answers = dict[tuple[int, ...], list[T]]
"""By what they answer. A picture that fills several slots has several."""
WORST_FIRST = ("nonfinite", "wrong", "inconclusive", "drift", "match")


class Opinion(NamedTuple):
    verdict: str
    reason: str


def check(plan: Json, case: Json, mine: Run, reference: Run) -> Opinion:
    return min(_opinions(plan, case, mine, reference), key=lambda opinion: WORST_FIRST.index(opinion.verdict))


def _opinions(plan: Json, case: Json, mine: Run, reference: Run) -> Iterator[Opinion]:
    detector, tolerance = plan["detector"], TensorTolerance(**case["tolerance"])
    if not reference:
        yield Opinion("inconclusive", "There is no reference to judge by.")
    elif detector:
        yield from _detections(detector, case, mine, reference)
    for name in plan["outputs"]:
        ours, theirs = _tensors(plan, mine, name), _tensors(plan, reference, name)
        if not ours:
            yield Opinion("wrong", f"The output {name} is missing.")
        elif not reference or (detector and name not in detector["decoder"]["positional"]):
            yield from _count_nonfinite(name, ours, theirs)
        elif pairs := _pairs(ours, theirs):
            report = compare_output(name, pairs, tolerance)
            yield Opinion(report.verdict, report.reason)
            if repeats := _repeats(ours):
                report = compare_output(name, repeats, tolerance)
                yield from _within_batch(report.verdict, report.reason)
        else:
            yield Opinion("inconclusive", f"The output {name} cannot be lined up with the reference's.")


def _tensors(plan: Json, run: Run, name: str) -> Answers[Array]:
    answers: Answers[Array] = {}
    for samples, outputs in run:
        if name not in outputs:
            continue
        if plan["pictures"] and len(samples) > 1 and outputs[name].shape[:1] == (len(samples),):
            for slot, sample in enumerate(samples):
                answers.setdefault((sample,), []).append(outputs[name][slot : slot + 1])
        else:
            answers.setdefault(tuple(samples), []).append(outputs[name])
    return answers


def _pairs(ours: Answers[T], theirs: Answers[T]) -> list[tuple[T, T]]:
    return [(answers[0], ours[key][0]) for key, answers in theirs.items() if key in ours]


def _repeats(ours: Answers[T]) -> list[tuple[T, T]]:
    return [(first, other) for first, *others in ours.values() for other in others]


def _within_batch(verdict: str, reason: str) -> Iterator[Opinion]:
    if verdict in ("nonfinite", "wrong"):
        yield Opinion(verdict, f"The same picture gives different answers in different slots of a batch. {reason}")


def _count_nonfinite(name: str, ours: Answers[Array], theirs: Answers[Array]) -> Iterator[Opinion]:
    """Rows may move, so only the counts are compared. Without a reference, an infinity may be meant."""

    def total(arrays: Iterable[Array], kind: str) -> int:
        return sum(getattr(nonfinite(array), kind) for array in arrays)

    for kind, word in [("nan", "NaN"), ("inf", "infinite")][: 2 if theirs else 1]:
        found = total((answers[0] for answers in ours.values()), kind)
        if found > (allowed := total((first for first, _ in _pairs(ours, theirs)), kind)):
            yield Opinion("nonfinite", f"{found:,} {word} values in {name}; the reference has {allowed or 'none'}.")
        elif kind == "nan" and not found and total((other for _, other in _repeats(ours)), kind):
            yield from _within_batch("nonfinite", f"Some slots have NaN in {name}.")


def _detections(detector: Json, case: Json, mine: Run, reference: Run) -> Iterator[Opinion]:
    decoder = Decoder(**detector["decoder"] | {"columns": Columns(**detector["decoder"]["columns"])})
    rows, size = detector["pictures_per_sample"], detector["size"]

    def decoded(run: Run) -> Answers[Detections]:
        answers: Answers[Detections] = {}
        for samples, outputs in run:
            for slot, found in enumerate(decode(decoder, outputs, len(samples) * rows, size)):
                answers.setdefault((samples[slot // rows], slot % rows), []).append(found)
        return answers

    def judged(pairs: list[tuple[Detections, Detections]]) -> Opinion:
        theirs, ours = zip(*pairs, strict=True)
        report = judge_detections(theirs, ours, detector["threshold"], case["precision"], size)
        best = "" if report.max_score is None else f", max {report.max_score:.4f}"
        return Opinion(report.verdict, f"{report.detections} detections{best}. {report.reason}")

    expected = decoded(reference)
    try:
        found = decoded(mine)
    except Undecodable as error:
        yield Opinion("wrong", str(error))
        return
    yield judged(_pairs(found, expected))
    if repeats := _repeats(found):
        yield from _within_batch(*judged(repeats))
