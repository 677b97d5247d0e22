"""Cells that wait for a runner. The package index is a port on this machine that never answers, and then closes."""

import socket

from core.comparisons import changes, earlier, storage
from core.jobs.install import cancel_installs, latest_installs
from core.jobs.overview import overview
from tests.paths import CASES
from tests.rigs.homes import eventually

MODEL = CASES / "builds/attention-head64.onnx"


def test_cells_share_one_installation_which_can_be_cancelled_and_whose_failure_keeps_its_log(new_bench):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        index = f"http://127.0.0.1:{silent.getsockname()[1]}/simple"
        bench = new_bench(DOCKER_HOST="unix:///nonexistent", PIP_INDEX_URL=index, UV_HTTP_RETRIES="0")
        request = {"runners": ["rtx-1.7"], "flag_sets": ["--skipInference", "--skipInference --noTF32"]}
        started = [bench.create(MODEL, install=True, **request) for _ in range(2)]
        assert len({cell.job_id for comparison in started for cell in comparison.matrix}) == 1
        silent.settimeout(90)
        with silent.accept()[0] as download:
            [job] = overview(bench.home).jobs
            assert job.what.startswith("install rtx-1.7")

            cancel_installs(bench.home, "rtx-1.7")
            download.settimeout(90)
            while download.recv(4096):  # It ends when the installer does.
                pass
    eventually(lambda: latest_installs(bench.home)["rtx-1.7"].state == "done")
    assert all(cell.cancelled for one in started for cell in storage.load(bench.home, one.id).matrix)

    for _ in range(2):
        with bench.active():
            failed = bench.finish(changes.plan_again(bench.home, started[0].id, [1, 2], install=True))
    assert failed.summary.endswith("cannot be reached. Check the network, or set HTTPS_PROXY.")
    for cell in failed.comparison.matrix:
        assert "Connection refused" in bench.home.files.path(cell.result.log).read_text()
    assert not earlier.versions_of(bench.home, started[0].id)
