"""The run step and the worker around an engine. A stand-in takes the place of the GPU, and returns its inputs."""

import dataclasses
from types import SimpleNamespace

import pytest

from core.cells.run import run_engine
from core.cells.spec import CellJob
from core.cells.steps import Workspace
from core.jobs import queue
from core.records import Result
from runners import execute
from runners.installations import find_installation
from tests.rigs.scenes import DETECTOR, write_scenes

STAND_INS = """
import types

class Cuda:
    describe = dict
    activate = call = lambda *arguments: None

class Session(Session):
    def __init__(self, trt, logger, cuda, plan, job):
        self.trt, self.cuda = trt, cuda
        self.context = types.SimpleNamespace(set_debug_listener=bool, unfused_tensors_debug_state=False)

    def infer(self, feeds):
        host, kind = self.trt.TensorLocation.HOST, self.trt.float32
        for name, x in feeds.items():
            if self.context.unfused_tensors_debug_state and x.dtype == "float32":
                self.listener.process_debug_tensor(x.ctypes.data, host, kind, x.shape, name, 0)
        return feeds

    layers = lambda self: '{"Layers": []}'
    latencies_ms = lambda self: [1.0]

"""


def run_stand_in(bench, tmp_path, monkeypatch, stand_ins=STAND_INS, debugs=False):
    main = 'if __name__ == "__main__":'
    (tmp_path / "worker.py").write_text(execute.WORKER.read_text().replace(main, stand_ins + main))
    monkeypatch.setattr(execute, "WORKER", tmp_path / "worker.py")
    home, comparison = (
        bench.home,
        bench.compare(DETECTOR, pictures=write_scenes(tmp_path, 1), runners=["ort"]).comparison,
    )
    row = queue.read_job(home, comparison.reference.job_id)
    job = CellJob.model_validate_json(row.spec)
    effective = job.effective.replace(settings=job.effective.settings.replace(debug_tensors=debugs))
    job = job.replace(installation=find_installation(home.catalog, home.site, "rtx-1.6"), effective=effective)
    row = dataclasses.replace(row, id=tmp_path.name, spec=job.model_dump_json())
    work = Workspace(home, row, SimpleNamespace(report=lambda progress: None, should_stop=lambda: False))
    (sample,) = comparison.inputs.samples
    return run_engine(work, Result(), comparison.model.files.file), sample


@pytest.mark.parametrize("debugs", [False, True])
def test_an_engine_gets_a_pictures_tensor_and_its_debug_tensors_are_stored(bench, tmp_path, monkeypatch, debugs):
    result, sample = run_stand_in(bench, tmp_path, monkeypatch, debugs=debugs)
    assert result.outcome.ok and [batch.outputs for batch in result.batches] == [sample.tensors]
    assert result.debug_tensors == ({"images": sample.tensors["images"]} if debugs else {})
    assert result.outcome.latencies_ms == (() if debugs else (1.0,)) and not result.outcome.warnings


@pytest.mark.parametrize(
    ("third", "warns"), [("x * 1.0001", False), ("x * 1.01", True), ("x * np.nan", True), ("x[:, :1]", True)]
)
def test_an_engine_that_answers_differently_each_time_gets_a_warning(bench, tmp_path, monkeypatch, third, warns):
    answer = f"return {{name: {third} for name, x in feeds.items()}} if next(runs) == 3 else feeds"
    stand_ins = "runs = itertools.count(1)" + STAND_INS.replace("return feeds", answer)
    result, sample = run_stand_in(bench, tmp_path, monkeypatch, stand_ins)
    assert result.outcome.ok and result.batches[0].outputs == sample.tensors
    assert ["other values for images" in warning for warning in result.outcome.warnings] == [True] * warns
