"""A home for tests on a real GPU. It has the user's own runners and settings, and none of their results."""

import os

import pytest

from core.home import Home
from core.jobs.inventory import missing_runners
from runners.gpus import local_gpus
from tests.rigs.homes import Bench


def open_gpu_bench(path):
    own = Home()
    settings = own.settings.model_dump(include={"runners"}, exclude_defaults=True).get("runners", {})
    return Bench(path, own.site.folder, gpu=True, settings="".join(_runner_table(*item) for item in settings.items()))


def _runner_table(runner_id, entry):
    variables = ", ".join(f"{name} = {value!r}" for name, value in entry.pop("environment", {}).items())
    fields = "".join(f"{name} = {value!r}\n" for name, value in entry.items())
    return f"[runners.{runner_id!r}]\n{fields}environment = {{ {variables} }}\n"


@pytest.fixture(scope="session")
def gpu_bench(tmp_path_factory):
    if not local_gpus():
        pytest.skip("an NVIDIA GPU")
    if not os.environ.get("TRTDIFF_TEST_RUNNER"):
        pytest.skip("a runner to test: make test-gpu RUNNER=ID")
    bench = open_gpu_bench(tmp_path_factory.mktemp("gpu-home"))
    yield bench
    bench.close()


@pytest.fixture(scope="session")
def gpu_runner(gpu_bench):
    runner_id = os.environ["TRTDIFF_TEST_RUNNER"]
    assert not missing_runners(gpu_bench.home, [runner_id]), f"First run: trtdiff runners install {runner_id}"
    return runner_id


@pytest.fixture
def needs_runners(gpu_bench):
    """Call it with the ids that a test is about. The test is skipped unless all of them are installed."""

    def need(*ids):
        if lacking := missing_runners(gpu_bench.home, ids):
            pytest.skip(f"the runners {', '.join(entry.runner.id for entry in lacking)}")

    return need
