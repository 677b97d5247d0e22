"""How a container asks each kind of Docker host for a GPU, and what is refused before a download."""

import pytest

from runners import install as installing
from runners.catalog import Catalog
from runners.container import gpu_request
from runners.launch import RunnerUnavailable
from runners.site import Site

REMOTE = Site(folder="", docker_host="ssh://gpu-host")
TOOLKIT = {"Runtimes": {"nvidia": {}}, "KernelVersion": "6.8.0"}


def test_a_desktop_gpu_is_named_by_its_uuid():
    visible, options = gpu_request(REMOTE, TOOLKIT, "GPU-1")
    assert (visible, options["device_requests"][0].device_ids, options["group_add"]) == ("GPU-1", ["GPU-1"], ["44"])


def test_cdi_is_used_where_the_engine_lists_the_device():
    engine = {"Runtimes": {}, "DiscoveredDevices": [{"Source": "cdi", "ID": "nvidia.com/gpu=GPU-1"}]}
    request = gpu_request(REMOTE, engine, "GPU-1")[1]["device_requests"][0]
    assert (request.driver, request.device_ids) == ("cdi", ["nvidia.com/gpu=GPU-1"])


def test_a_jetson_gets_all_through_the_runtime():
    jetson = TOOLKIT | {"KernelVersion": "5.15.148-tegra"}
    assert gpu_request(REMOTE, jetson, "GPU-1") == ("all", {"group_add": ["44"], "runtime": "nvidia"})


def test_cuda_13_on_an_old_driver_is_refused_with_the_cuda_12_id(tmp_path):
    with pytest.raises(RunnerUnavailable, match=r"570\.86\. Install trt-10\.14-cu12"):
        installing.install(Catalog(), Site(folder=str(tmp_path)), "trt-10.14", "venv", "GPU-1", driver="570.86")
    assert not list(tmp_path.iterdir())
