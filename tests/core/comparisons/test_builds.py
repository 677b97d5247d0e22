"""The models with known answers, really built on each TensorRT-RTX release, in both launchers."""

import pytest

from tests.paths import CASES
from tests.rigs.homes import Bench
from tests.rigs.runners import RTX_RUNNERS

CRASHED, FAILED, BUILT = ("crashed", "build"), ("failed", "build"), ("built", None)
KNOWN = {
    "attention-head64": [CRASHED, BUILT, BUILT, CRASHED],
    "attention-head512": [CRASHED, FAILED, FAILED, CRASHED],
    "attention-two-layers": [CRASHED, FAILED, FAILED, CRASHED],
    "buried-attention": [CRASHED, BUILT, BUILT, BUILT],
    "attention-then-fp8": [("unavailable", None), BUILT, BUILT, BUILT],
    "unsupported-op": [("failed", "parse")] * 4,
}
LAUNCHERS = [
    pytest.param("venv", marks=pytest.mark.xdist_group("builds-venv")),
    pytest.param("docker", marks=[pytest.mark.docker, pytest.mark.xdist_group("builds-docker")]),
]


@pytest.fixture(scope="module", params=LAUNCHERS)
def launched(request, tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("home"), request.getfixturevalue(f"{request.param}_runners"))
    yield bench, request.param
    bench.close()


@pytest.mark.parametrize("model", KNOWN)
def test_each_release_gets_its_known_verdict_and_stage(launched, model):
    bench, via = launched
    judged = bench.compare(CASES / f"builds/{model}.onnx")
    cells = judged.comparison.matrix
    assert [cell.runner.id for cell in cells] == list(RTX_RUNNERS)
    assert [(judged.of(cell).verdict, judged.of(cell).stage) for cell in cells] == KNOWN[model]
    assert judged.of(judged.comparison.reference).verdict == "match"
    for cell in cells:
        assert (cell.result.via, cell.was_reused) == (via, False)
        assert cell.result.outcome.observed.version == cell.runner.version
        log = bench.home.files.path(cell.result.log).read_text()
        assert "[V] [TRT]" in log
        if judged.of(cell).verdict == "crashed":
            assert "SIGSEGV" in judged.of(cell).reason
            assert log.index("Parsing node") < log.index("Segmentation fault")
        if judged.of(cell).verdict == "failed":
            cause = "determinant" if model == "unsupported-op" else "No dedicated attention kernel"
            assert cause in judged.of(cell).reason
