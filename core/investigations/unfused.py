"""Measures every tensor that fusion leaves in memory, in one build that keeps the engine's layers as they are."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from core.investigations.debug_tensors import Written, read_written
from core.investigations.deviation import deviation
from core.investigations.graph import Graph
from core.investigations.parts import lay_out_batch
from core.investigations.trials import Trial, Trials
from core.models.operations import evaluate_tensors
from core.tensors.chunks import Array
from runners.runner import Runner

FIRST_RELEASE = (10, 12)


def has_debug_tensors(runner: Runner) -> bool:
    return runner.product == "rtx" or (runner.product == "tensorrt" and runner.release >= FIRST_RELEASE)


def unfused_errors(trials: Trials, trial: Trial) -> dict[str, float]:
    """Return the relative L2 error of each ONNX tensor that the trial's engine seems to hold. Raises Refused."""
    files, result = trials.home.files, trial.cell.result
    if not (result and result.layers and result.debug_tensors):
        return {}
    written = [one for name, one in read_written(files.path(result.layers)).items() if name in result.debug_tensors]
    meanings = possible_meanings(trials.graph, written)
    if not (tensors := sorted({tensor for possible in meanings.values() for tensor in possible})):
        return {}
    with trials.home.scratch() as scratch:
        feeds = lay_out_batch(files, trial.comparison, trial.cell, trial.cell.batches[0].samples, scratch)
        paths: Mapping[str, Path] = evaluate_tensors(trials.model_path, tensors, feeds, scratch)
        expected = {tensor: np.load(path, mmap_mode="r") for tensor, path in paths.items()}
        recorded = {one.name: files.array(result.debug_tensors[one.name]) for one in written}
        return smallest_errors(trials.graph, meanings, recorded, expected)


def possible_meanings(graph: Graph, written: Sequence[Written]) -> dict[Written, list[str]]:
    """A layer's output may be any tensor that its nodes compute and do not read among themselves alone."""
    by_name, readers = {node.name: node for node in graph.nodes}, defaultdict(set)
    for node in graph.nodes:
        for tensor in node.inputs:
            readers[tensor].add(node.name)
    return {
        one: [
            tensor
            for name in one.nodes
            if name in by_name
            for tensor in by_name[name].floats
            if not readers[tensor].issubset(one.nodes)
        ]
        for one in written
    }


def smallest_errors(
    graph: Graph,
    meanings: Mapping[Written, Sequence[str]],
    recorded: Mapping[str, Array],
    expected: Mapping[str, Array],
) -> dict[str, float]:
    """A small error proves that a tensor was understood. A large one may only mean that it was not."""
    errors: dict[str, float] = {}
    moving = graph.reordered(graph.varying)
    for written, tensors in meanings.items():
        for tensor in (tensor for tensor in tensors if expected[tensor].size == recorded[written.name].size):
            for reading in written.readings(recorded[written.name]):
                right = expected[tensor]
                error = deviation(right, reading.reshape(right.shape), rows_may_move=tensor in moving)
                errors[tensor] = min(error, errors.get(tensor, error))
    return errors
