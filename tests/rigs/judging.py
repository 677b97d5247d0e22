"""Calls the judge on outputs in memory, with the layout that it would recognise."""

from core.detections import tolerances as detection_tolerances
from core.detections.recognise import recognise
from core.judge.frames import Inference
from core.judge.outputs import judge_outputs
from core.judge.task import Task, Tolerances
from core.tensors import tolerances as tensor_tolerances
from tests.rigs.detectors import SIZE, model_for

FP16 = Tolerances(tensor_tolerances.TOLERANCES["fp16"], detection_tolerances.TOLERANCES["fp16"])


def assess(reference, candidate, *, threshold=0.45, model=None, **declared):
    """Each side is one sample's outputs, or a list of them. `declared` goes to model_for."""
    ours, theirs = ([side] if isinstance(side, dict) else side for side in (reference, candidate))
    decoder = recognise(model or model_for(ours[0], **declared), ours[0], SIZE)
    names = tuple(f"{number}.png" for number in range(len(ours)))
    task = Task(tuple(ours[0]), True, SIZE, 1, decoder, threshold, names, needs_every_sample=True)
    expected, actual = ([Inference([at], outputs) for at, outputs in enumerate(side)] for side in (ours, theirs))
    return judge_outputs(actual, expected, task, FP16)
