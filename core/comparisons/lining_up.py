"""Finds which pictures or input sets each inference of an imported result answers."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from core.detections.decode import Decoder
from core.detections.recognise import recognise
from core.errors import Refused
from core.inputs.recipes import Recipe, picture_input
from core.models.info import ModelInfo
from core.records import Inputs
from core.wording import counted

Outputs = dict[str, NDArray[Any]]
Inference = tuple[Sequence[int], Outputs]
"""The sample at each position of the batch, and the outputs."""


def line_up(model: ModelInfo, inputs: Inputs, iterations: list[Outputs], subject: str) -> list[Inference]:
    """`subject` starts the message of a refusal, as in "a.json holds"."""
    return (_by_picture if inputs.pictures else _by_input_set)(model, inputs, iterations, subject)


def _by_input_set(model: ModelInfo, inputs: Inputs, iterations: list[Outputs], subject: str) -> list[Inference]:
    if len(iterations) != len(inputs.samples):
        raise Refused(
            f"{subject} outputs for {counted(len(iterations), 'input set')}, and this comparison has "
            f"{len(inputs.samples)}. Give each input once for each iteration."
        )
    target = picture_input(model)
    if target and inputs.recipe and inputs.recipe.has_batch_axis:
        given, decoder = inputs.shapes[target.name][0], _decoder(model, inputs.recipe, iterations[0])
        for outputs in iterations:
            if (batch := _stated_batch(model, decoder, outputs)) not in (None, given):
                raise Refused(
                    f"{subject} outputs for a batch of {batch}, and the input {target.name} is a batch of {given}. "
                    "Give the exact tensor that it was run on."
                )
    return [(range(sample, sample + 1), outputs) for sample, outputs in enumerate(iterations)]


def _by_picture(model: ModelInfo, inputs: Inputs, iterations: list[Outputs], subject: str) -> list[Inference]:
    assert inputs.recipe
    count, axis, decoder = len(inputs.samples), _batch_axis(model), _decoder(model, inputs.recipe, iterations[0])
    may_be_padded = True
    if isinstance(axis, int):
        widths = [axis] * len(iterations)
    elif decoder and _is_one_table(decoder) and decoder.columns.count_output:
        may_be_padded = False
        widths = [outputs[decoder.columns.count_output].size for outputs in iterations]
    elif decoder and decoder.columns.batch_index is not None:
        # A picture with no detection has no row, so the table cannot tell its batch.
        widths = [math.ceil(count / len(iterations))] * len(iterations)
    else:
        may_be_padded = False
        widths = [_stated_batch(model, decoder, outputs) or 1 for outputs in iterations]
        if not decoder and sum(widths) < count:
            widths = [_common_first_axis(outputs) for outputs in iterations]
    if not sum(widths[:-1]) < count <= sum(widths) or (sum(widths) > count and not may_be_padded):
        advice = (
            "Give one picture for each position in the batch, in order."
            if sum(widths) > count
            else "Give one file for each inference, in the pictures' order and under the same label."
        )
        raise Refused(
            f"{subject} outputs for {counted(sum(widths), 'picture')}, and this comparison has {count}. {advice}"
        )
    inferences: list[Inference] = []
    start = 0
    for outputs, width in zip(iterations, widths, strict=True):
        # What filled the rest of a fixed batch on the other machine is unknown, so those positions are left out.
        kept = min(width, count - start)
        cut = {name: array[:kept] for name, array in outputs.items() if array.shape[:1] == (width,)}
        inferences.append((range(start, start + kept), outputs if _is_one_table(decoder) else outputs | cut))
        start += kept
    return inferences


def _decoder(model: ModelInfo, recipe: Recipe, outputs: Outputs) -> Decoder | None:
    """The reference has not run yet. The result's own values may be faulty, so they are used last."""
    size = recipe.width, recipe.height
    return recognise(model, None, size) or recognise(model, outputs, size)


def _is_one_table(decoder: Decoder | None) -> bool:
    """Whether the first axis counts detections, whatever the exporter has called it."""
    return decoder is not None and len(decoder.shapes[decoder.columns.output]) == 2


def _batch_axis(model: ModelInfo) -> int | str | None:
    """The picture input's batch as declared: a size, a name, or neither."""
    target = picture_input(model)
    shape = target.shape if target else None
    return None if shape is None else shape[0] if len(shape) == 4 else 1


def _stated_batch(model: ModelInfo, decoder: Decoder | None, outputs: Outputs) -> int | None:
    """Read a free batch size off the boxes, or off an output axis that has the batch's name."""
    axis = _batch_axis(model)
    if isinstance(axis, int) or _is_one_table(decoder):
        return None
    if decoder and (boxes := outputs[decoder.columns.output]).ndim == 3:
        return len(boxes) or None
    for info in model.outputs:
        if axis and info.shape and axis in info.shape and outputs[info.name].ndim == len(info.shape):
            return int(outputs[info.name].shape[info.shape.index(axis)]) or None
    return None


def _common_first_axis(outputs: Outputs) -> int:
    sizes = {array.shape[0] if array.ndim > 1 else 1 for array in outputs.values()}
    return max(1, *sizes) if len(sizes) == 1 else 1
