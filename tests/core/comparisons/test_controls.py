"""Controls as real jobs, for results that were made elsewhere."""

import numpy as np
from onnx import TensorProto as T

from core.comparisons.imported import ResultFile
from core.exports.export import export
from core.exports.importing import import_bundle
from core.verdicts.judge import judge
from tests.rigs.models import node, normal, save, value


def test_the_worst_sample_gets_a_control_and_a_bundle_keeps_the_causes(bench, tmp_path):
    nodes = [node("Mul", ["x", "x"], ["s"]), node("Sqrt", ["s"], ["y"])]
    model = save(tmp_path / "m.onnx", nodes, [value("x", T.FLOAT, [1, 16])], [value("y", T.FLOAT, [1, 16])])
    inputs, tensors, results = normal(9, 1, 16) + 9, [], []
    inputs[7, 0, 0] = 300
    for number, x in enumerate(inputs):
        np.save(tmp_path / f"x{number}.npy", x)
        np.savez(tmp_path / f"y{number}.npz", y=np.where(x > 255, np.inf, x))
        tensors.append(("x", tmp_path / f"x{number}.npy"))
        results.append(ResultFile("board", tmp_path / f"y{number}.npz"))
    request = {"tensors": tensors, "results": results, "runners": ["ort"]}
    judged = bench.compare(model, flag_sets=["--fp16"], control=True, **request)

    def causes(judged):
        return [(judged.of(cell).verdict, judged.of(cell).cause) for cell in judged.comparison.matrix]

    assert causes(judged) == [("nonfinite", "precision")] * 2
    samples = [control.samples for control in judged.comparison.controls if control.batches]
    assert samples == [(0, 1, 2, 3, 4, 5, 6, 8), (7,)]

    export(bench.home, judged.comparison, "bundle", tmp_path / "b.zip", with_model=False, with_pictures=False)
    assert causes(judge(bench.home, import_bundle(bench.home, tmp_path / "b.zip"))) == causes(judged)
    assert bench.create(model, control=False, **request).controls == ()
