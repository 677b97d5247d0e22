"""A runner's container on a real GPU. tests/rigs/toolkit.py serves a host that lacks NVIDIA's Container Toolkit."""

import json

import pytest

from core.jobs.slots import available_slots, installation_on
from runners.launch import Launch, Limits
from runners.launchers import launcher_for
from tests.rigs import models
from tests.rigs.homes import verdicts

pytestmark = pytest.mark.gpu

LOOK_AROUND = """
import ctypes, json, os, pathlib, socket
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
def limit(*names):
    return next(int(path.read_text()) for name in names if (path := pathlib.Path("/sys/fs/cgroup", name)).exists())
print(json.dumps({
    "cuda": ctypes.CDLL("libcuda.so.1").cuInit(0),
    "user": os.getuid(),
    "capabilities": int(status["CapBnd"], 16),
    "no new privileges": int(status["NoNewPrivs"]),
    "read-only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
    "networks": [name for _, name in socket.if_nameindex() if name.startswith("eth")],
    "memory": limit("memory.max", "memory/memory.limit_in_bytes"),
    "processes": limit("pids.max", "pids/pids.max"),
}))
"""


@pytest.fixture
def slot(gpu_bench, gpu_runner):
    slot = available_slots(gpu_bench.home)[0]
    if not installation_on(gpu_bench.home, slot, gpu_runner).image:
        pytest.skip("a runner that is installed via docker")
    return slot


def test_a_container_has_its_gpu_and_stays_confined(gpu_bench, gpu_runner, slot, tmp_path):
    launcher, output = launcher_for(installation_on(gpu_bench.home, slot, gpu_runner), slot.site), bytearray()
    limits = Limits(memory_mb=2048, processes=100)
    launcher.run(Launch("look", tmp_path, ["-c", LOOK_AROUND], slot.gpu.uuid, limits), output.extend, lambda: False)
    assert output.startswith(b"{"), output.decode()
    assert json.loads(output) == {
        "cuda": 0,
        "user": 65534,
        "capabilities": 0,
        "no new privileges": 1,
        "read-only": True,
        "networks": [],
        "memory": 2 << 30,
        "processes": 100,
    }


def test_a_container_builds_and_runs_an_engine(gpu_bench, gpu_runner, slot, tmp_path):
    model, tensors = models.with_files(models.convolution, tmp_path)
    judged = gpu_bench.compare(model, tensors=tensors, runners=[gpu_runner])
    assert verdicts(judged) == ["match"], judged.summary
    result = judged.comparison.matrix[0].result
    assert result.via in ("docker", "image") and result.outcome.observed.gpu == slot.gpu.name
