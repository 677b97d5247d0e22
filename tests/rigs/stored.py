"""Comparisons whose outputs are put straight into the store, so that they need no runner and no job process."""

from pydantic import create_model

from core.inputs.recipes import Recipe
from core.records import Batch, Cell, Comparison, Inputs, ModelFiles, Picture, Result, Sample, StoredModel
from runners.outcome import Outcome
from runners.records import Record
from runners.runner import Runner
from tests.rigs.detectors import HEIGHT, SIZE, WIDTH

ABSENT = "0" * 64


def through_json(value):
    """Store a value as a field of a record, and read it back."""
    holder = create_model("Holder", __base__=Record, value=(type(value), ...))
    return holder.model_validate_json(holder(value=value).model_dump_json()).value


def stored_comparison(home, model, reference, runs, **fields):
    """Compare runs on one picture. A run is its outputs, or its batch size and its outputs. `reference` may be None."""

    def cell(number, role, label, run):
        size, outputs = run if isinstance(run, tuple) else (1, run)
        batch = Batch(samples=(0,) * size, outputs={name: home.files.put_array(a) for name, a in outputs.items()})
        result = Result(outcome=Outcome(stage=None), batches=(batch,))
        return Cell(number=number, role=role, runner=Runner(id=label, label=label, product="tensorrt"), result=result)

    cells = [cell(0, "reference", "reference", reference)] if reference else []
    cells += [cell(number, "imported", *entry) for number, entry in enumerate(runs.items(), 1)]
    shapes = {info.name: tuple(size if isinstance(size, int) else 1 for size in info.shape) for info in model.inputs}
    sample = Sample(tensors=dict.fromkeys(shapes, ABSENT), picture=Picture(name="a.png", file=ABSENT, size=SIZE))
    return Comparison(
        id="stored",
        name="m.onnx",
        created_at=0,
        model=StoredModel(name="m.onnx", files=ModelFiles(file=ABSENT), info=model, size_bytes=0),
        inputs=Inputs(samples=(sample,), shapes=shapes, recipe=Recipe(width=WIDTH, height=HEIGHT)),
        cells=tuple(cells),
        **fields,
    )
