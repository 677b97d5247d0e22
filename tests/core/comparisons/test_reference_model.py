"""A copy of a model, judged by its original."""

import numpy as np
import pytest
from onnx import TensorProto as T

from core.comparisons.reference_model import check_reference_model
from core.errors import Refused
from core.exports.export import export
from core.exports.importing import import_bundle
from core.models.info import ModelInfo, TensorInfo
from core.records import ModelFiles, StoredModel
from core.verdicts.as_json import comparison_json
from core.verdicts.judge import judge
from tests.rigs.models import constant, node, save, value


def test_a_damaged_half_precision_copy_is_wrong_beside_its_original_also_in_a_bundle(bench, tmp_path):
    def scaling(name, gain, dtype, numpy_type):
        edges = [value("x", dtype, [1, 16])], [value("y", dtype, [1, 16])]
        return save(tmp_path / name, [node("Mul", ["x", "w"], ["y"])], *edges, [constant("w", gain, numpy_type)])

    original, copy = scaling("original.onnx", 3, T.FLOAT, np.float32), scaling("copy.onnx", 2, T.FLOAT16, np.float16)
    judged = bench.compare(copy, reference_model=original, runners=["ort"])
    answer = comparison_json(judged)
    assert (answer["reference_model"], answer["cells"][0]["verdict"]) == ("original.onnx", "wrong")
    assert (answer["cells"][0]["cause"], answer["cells"][0]["relative_l2"]) == ("model", pytest.approx(1 / 3, rel=1e-3))

    for with_model in True, False:
        export(bench.home, judged.comparison, "bundle", tmp_path / "b.zip", with_model=with_model, with_pictures=True)
        imported = import_bundle(bench.home, tmp_path / "b.zip")
        assert judge(bench.home, imported).summary == judged.summary
        assert (imported.reference_model.files == judged.comparison.reference_model.files) == with_model


def model(name="x", dtype="float32", shape=(1, 3, 8, 8), output="y"):
    inputs, outputs = (
        (TensorInfo(name=name, dtype=dtype, shape=shape),),
        (TensorInfo(name=output, dtype=dtype, shape=()),),
    )
    info = ModelInfo(inputs=inputs, outputs=outputs)
    return StoredModel(name="m.onnx", files=ModelFiles(file="a" * 64), info=info, size_bytes=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "images"}, "its inputs are images, and the model's are x"),
        ({"output": "logits"}, "no output y, only logits"),
        ({"dtype": "uint8"}, "is uint8 1x3x8x8, and the model's is float32"),
        ({"shape": ("n", 3, 9, 9)}, r"is float32 \?x3x9x9"),
    ],
)
def test_a_reference_that_does_not_fit_is_refused(change, message):
    check_reference_model(model(), model(shape=(4, 3, "height", None)))
    with pytest.raises(Refused, match=message):
        check_reference_model(model(), model(**change))
