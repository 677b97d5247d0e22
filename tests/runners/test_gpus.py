import pytest

from runners.container import ContainerLauncher
from runners.doctor import check_gpus
from runners.gpus import Gpu, gpus_behind, local_gpus, parse_query, visible
from runners.images import gives_gpus
from runners.launch import RunnerUnavailable
from runners.probing import probe
from runners.site import Site
from runners.venv import VenvLauncher

GPUS = parse_query("0, GPU-aa11, 580.65.06, NVIDIA H200\n1, GPU-ab22, 580.65.06, NVIDIA RTX 6000, Ada\n")


def test_rows_of_nvidia_smi_become_gpus():
    assert GPUS[1] == Gpu(index=1, uuid="GPU-ab22", driver="580.65.06", name="NVIDIA RTX 6000, Ada")
    assert parse_query("0, [N/A], 540.4.0, Orin (nvgpu)\nNo devices were found") == []


@pytest.mark.parametrize(
    ("selection", "indexes"),
    [(None, [0, 1]), ("", []), ("-1", []), ("1, 0", [1, 0]), ("1,7,0", [1]), ("GPU-ab", [1]), ("GPU-a", [])],
)
def test_cuda_visible_devices_is_honoured(selection, indexes):
    assert [gpu.index for gpu in visible(GPUS, selection)] == indexes


@pytest.mark.parametrize(("driver", "status"), [("580.65", "ok"), ("550.54.15", "warn"), ("470.1", "fail")])
def test_the_driver_is_held_against_both_cuda_majors(driver, status):
    assert check_gpus([GPUS[0].replace(driver=driver)])[-1].status == status


@pytest.mark.docker
def test_an_engine_lists_its_gpus_or_names_the_missing_toolkit(docker_host, base_image, tmp_path):
    site = Site(folder=str(tmp_path), docker_host=docker_host)
    if gives_gpus(site):
        assert gpus_behind(ContainerLauncher(site, base_image))
    else:
        with pytest.raises(RunnerUnavailable, match="NVIDIA Container Toolkit"):
            gpus_behind(ContainerLauncher(site, base_image))


@pytest.mark.gpu
def test_the_driver_and_nvidia_smi_name_the_same_gpu():
    if not local_gpus():
        pytest.skip("needs an NVIDIA GPU")
    gpu = local_gpus()[0]
    [seen] = probe(VenvLauncher("python3"), "gpus", gpu=gpu.uuid)
    assert (seen["name"], seen["driver"]) == (gpu.name, gpu.driver)
