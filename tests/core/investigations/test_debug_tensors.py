"""Reading an engine's debug tensors, and what a search makes of them."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from core.comparisons.create import create
from core.comparisons.planning import effective_for
from core.comparisons.request import Request
from core.investigations.debug_tensors import read_written
from core.investigations.graph import Graph
from core.investigations.trace import Trace
from core.investigations.unfused import possible_meanings, smallest_errors, unfused_errors
from tests.rigs.investigations import chain, graph_of, residual

CHANNELS_LAST = [3, 0, 2, 1]


def test_a_tensor_is_known_by_the_nodes_that_wrote_it_and_read_in_its_memory_order(tmp_path):
    def layer(nodes, name, shape=(1, 4, 5, 6)):
        output = {"Name": name, "Dimensions": shape, "StrideOrder": CHANNELS_LAST}
        return {"Metadata": "\x1f".join(f"[ONNX Layer: n{node}]" for node in nodes), "Outputs": [output]}

    # As in TensorRT-RTX's lists, a tensor is named after the layer that reads it.
    layers = [layer([], "t1.1"), layer([1, 0], "t2.1"), layer([2], "t3.1", (-1, 4, 5, 6)), layer([3], "__myln")]
    (tmp_path / "layers.json").write_text(json.dumps({"Layers": [*layers, layer([4], "padded", (1, 8, 5, 6))]}))
    graph, rng = graph_of([[], [0], [1], [2], [3], [4]]), np.random.default_rng(0)
    right = {f"t{at}": rng.normal(size=(1, 4, 5, 6)) for at in range(5)}
    in_memory = {name: array.transpose(0, 2, 3, 1).reshape(array.shape) for name, array in right.items()}
    recorded = {"t2.1": in_memory["t1"], "t3.1": in_memory["t2"], "__myln": 1.5 * in_memory["t3"]}

    meanings = possible_meanings(graph, list(read_written(tmp_path / "layers.json").values()))
    errors = smallest_errors(graph, meanings, recorded | {"padded": np.zeros((1, 8, 5, 6))}, right)

    assert errors == pytest.approx({"t1": 0, "t2": 0, "t3": 0.5})


def searched(culprit, debug_errors):
    trace, builds = Trace(graph_of(residual(300)), outputs={"t299"}), 0
    trace.note("t299", 0.5)
    trace.note_debug_tensors({f"t{at}": error for at, error in debug_errors.items()}, 0.02, 0.02)
    while tensors := trace.to_measure(0.02):
        builds += 1
        for tensor in tensors:
            trace.note(tensor, 0.5 * (int(tensor[1:]) >= culprit))
    return trace.entry(0.02).nodes, builds


@pytest.mark.parametrize("culprit", [1, 100, 101, 298])
def test_one_more_build_confirms_what_debug_tensors_show(culprit):
    assert searched(culprit, {at: 0.5 * (at >= culprit) for at in range(0, 299, 2)}) == ((culprit,), 1)


@pytest.mark.parametrize("misread", [{10: 1.4, 98: 1.4}, {100: 0}, dict.fromkeys(range(299), 1.4)])
def test_misread_debug_tensors_never_get_another_node_blamed(misread):
    assert searched(100, {at: 0.5 * (at >= 100) for at in range(0, 299, 2)} | misread)[0] == (100,)


def test_stored_debug_tensors_are_measured_against_the_models_own(bench, tmp_path):
    model, files = chain(tmp_path / "m.onnx", "Sin", "Abs", "Exp", "Cos"), bench.home.files
    request = Request(model=model, runners=("ort",), debug_tensors=True, control=False)
    comparison = bench.finish(create(bench.home, request)).comparison
    (cell,), (sha,) = comparison.matrix, comparison.inputs.samples[0].tensors.values()
    on_gpu = cell.replace(runner=bench.home.catalog.get("rtx-1.6").runner)
    assert effective_for(bench.home, comparison, on_gpu).settings.debug_tensors

    right = np.abs(np.sin(files.array(sha)))
    recorded = {"Abs1": files.put_array(right), "Exp2": files.put_array(2 * np.exp(right))}
    layers = [
        {"Metadata": f"[ONNX Layer: {name}]", "Outputs": [{"Name": name, "Dimensions": right.shape}]}
        for name in recorded
    ]
    (tmp_path / "layers.json").write_text(json.dumps({"Layers": layers}))
    cell = cell.replace(result=cell.result.replace(layers=files.put(tmp_path / "layers.json"), debug_tensors=recorded))
    trials = SimpleNamespace(
        home=bench.home, graph=Graph.of(bench.home, comparison.model.files, model), model_path=model
    )

    errors = unfused_errors(trials, SimpleNamespace(cell=cell, comparison=comparison))

    assert errors == pytest.approx({"t2": 0, "t3": 1}, abs=1e-5)
