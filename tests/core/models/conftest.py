"""Small models written in ONNX's text syntax.

Most tests here call the code behind the wrappers directly, which saves starting a child for each.
"""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest


@pytest.fixture
def write_model(tmp_path):
    """Save a graph, with keyword arrays as its weights, and return the path."""
    count = itertools.count()

    def write(text, opset=17, **weights):
        model = onnx.parser.parse_model(f'<ir_version: 11, opset_import: ["": {opset}, "acme": 1]>\n{text}')
        model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
        path = tmp_path / f"model{next(count)}.onnx"
        onnx.save(model, path)
        return path

    return write


@pytest.fixture
def write_sample(tmp_path):
    """Save keyword arrays as one sample. A tuple stands for seeded float32 values of that shape."""
    count, rng = itertools.count(), np.random.default_rng(0)

    def write(**arrays):
        sample = {name: tmp_path / f"array{next(count)}.npy" for name in arrays}
        for name, array in arrays.items():
            np.save(sample[name], rng.standard_normal(array, np.float32) if isinstance(array, tuple) else array)
        return sample

    return write


@pytest.fixture
def run_model():
    """Check that a model is valid, and return ONNX Runtime's outputs by name."""

    def run(path, sample):
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        results = session.run(None, {name: np.load(file) for name, file in sample.items()})
        return dict(zip((output.name for output in session.get_outputs()), results, strict=True))

    return run
