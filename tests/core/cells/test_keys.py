"""Whatever can change a step's result changes its key, and the keys of the steps after it."""

import shutil

import pytest

from core.cells import spec
from core.cells.spec import CellJob
from core.flags.effective import Effective
from core.models.conversion import Conversion
from core.records import ModelFiles
from runners.gpus import Gpu
from runners.installations import Installation
from runners.job import BuildSettings
from runners.launch import Limits
from runners.runner import Runner

A, B = "a" * 64, "b" * 64
GPU = Gpu(index=0, uuid="GPU-1", name="L4", driver="580")
MODEL = ModelFiles(file=A, external={"weights.bin": A})
RUNNER = Installation(runner=Runner(id="rtx-1.6", product="rtx", label="RTX"), via="venv", build_id="one")
HALF = Effective(settings=BuildSettings(), precision="fp16", conversion=Conversion(to="fp16"))
JOB = CellJob(
    installation=RUNNER,
    model=MODEL,
    effective=HALF,
    plugins={"mine": A},
    samples=({"x": A},),
    batches=((0,),),
    limits=Limits(),
)
ALL, FROM_BUILD, RUN, NONE = ["prepare", "build", "run"], ["build", "run"], ["run"], []


def keys(job=JOB, gpu=GPU):
    return {"prepare": job.prepare_key(), "build": job.build_key(gpu), "run": job.run_key(gpu)}


def changed(before, after):
    return [step for step in before if before[step] != after[step]]


@pytest.mark.parametrize(
    ("change", "steps"),
    [
        ({"model": MODEL.replace(file=B)}, ALL),
        ({"model": MODEL.replace(external={"weights.bin": B})}, ALL),
        ({"effective": HALF.replace(conversion=Conversion(to="fp16", keep_fp32=("Softmax",)))}, ALL),
        ({"conversion_samples": ({"x": B},)}, ALL),
        ({"plugins": {"mine": B}}, FROM_BUILD),
        ({"installation": RUNNER.replace(build_id="two")}, FROM_BUILD),
        ({"effective": HALF.replace(settings=BuildSettings(builder_flags={"TF32": False}))}, FROM_BUILD),
        ({"effective": HALF.replace(settings=BuildSettings(environment={"NVIDIA_TF32_OVERRIDE": "0"}))}, FROM_BUILD),
        ({"samples": ({"x": B},)}, RUN),
        ({"batches": ((0, 0),)}, RUN),
        ({"effective": HALF.replace(profile=1)}, RUN),
        ({"limits": Limits(timeout_s=5), "fresh": True}, NONE),
        ({"effective": HALF.replace(notes=("For people.",))}, NONE),
    ],
)
def test_a_change_to_the_job(change, steps):
    assert changed(keys(), keys(JOB.replace(**change))) == steps


@pytest.mark.parametrize(
    ("change", "steps"), [({"name": "H100"}, FROM_BUILD), ({"driver": "590"}, FROM_BUILD), ({"uuid": "GPU-2"}, NONE)]
)
def test_a_change_to_the_gpu(change, steps):
    assert changed(keys(), keys(gpu=GPU.replace(**change))) == steps


def test_other_inputs_that_give_the_same_converted_graph_share_its_engine():
    other = JOB.replace(conversion_samples=({"x": B},))
    assert JOB.build_key(GPU, MODEL) == other.build_key(GPU, MODEL) != JOB.build_key(GPU, MODEL.replace(file=B))


def test_a_change_to_the_worker(tmp_path, monkeypatch):
    before = keys()
    (tmp_path / "worker.py").write_bytes(spec.WORKER.read_bytes() + b"# A fix.\n")
    monkeypatch.setattr(spec, "WORKER", tmp_path / "worker.py")

    assert changed(before, keys()) == FROM_BUILD


def test_a_change_to_the_converter_concerns_only_converted_graphs(tmp_path, monkeypatch):
    plain = JOB.replace(effective=HALF.replace(conversion=None))
    before, plain_before = keys(), keys(plain)
    edited = shutil.copytree(spec.CONVERTER, tmp_path / "models")
    with (edited / "graph" / "precision.py").open("a") as file:
        file.write("# A fix.\n")
    monkeypatch.setattr(spec, "CONVERTER", edited)

    assert changed(before, keys()) == ALL
    assert changed(plain_before, keys(plain)) == NONE
