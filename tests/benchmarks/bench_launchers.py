"""What a launcher adds to a job: starting and ending, and moving a large file in and out."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from runners.container import ContainerLauncher
from runners.images import DEFAULT_BASE_IMAGE
from runners.launch import Launch
from runners.site import Site
from runners.venv import VenvLauncher

REPEATS, LARGE_MB = 5, 500


def median_s(launcher, size_mb):
    times = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "data").open("wb") as file:
                file.truncate(size_mb << 20)
            launch = Launch("trtdiff-bench", Path(folder), ["-c", "import os; os.rename('data', 'result/data')"])
            started = time.perf_counter()
            assert launcher.run(launch, print, lambda: False).code == 0
            times.append(time.perf_counter() - started)
    return statistics.median(times)


def main():
    launchers = {"environment": VenvLauncher(sys.executable)}
    if host := os.environ.get("DOCKER_HOST"):
        image = os.environ.get("TRTDIFF_BASE_IMAGE") or DEFAULT_BASE_IMAGE
        launchers["container"] = ContainerLauncher(Site(folder="", docker_host=host), image)
    print(f"{'launcher':12} {'empty job':>10} {f'{LARGE_MB} MB in and out':>20}")
    for name, launcher in launchers.items():
        print(f"{name:12} {median_s(launcher, 0):8.2f} s {median_s(launcher, LARGE_MB):18.2f} s")


if __name__ == "__main__":
    main()
