"""Compare two large outputs with trtdiff and with Polygraphy, each from its own format and in its own process."""

import contextlib
import io
import multiprocessing
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from polygraphy.comparator import Comparator, RunResults
from polygraphy.logger import G_LOGGER

from core.inputs.polygraphy import write_polygraphy_outputs
from core.inputs.trtexec_export import parse_trtexec_export
from core.tensors.compare import compare_output
from core.tensors.tolerances import TOLERANCES

PICTURE_SHAPE = (100, 500, 500)  # 100 MB of float32
SIDES = ("reference", "candidate")


def write_outputs(folder, batch):
    generator = np.random.default_rng(0)
    shape = (batch, *PICTURE_SHAPE)
    reference, candidate = (np.lib.format.open_memmap(folder / f"{side}.npy", "w+", "f4", shape) for side in SIDES)
    for picture in range(batch):
        reference[picture] = generator.standard_normal(PICTURE_SHAPE, np.float32)
        candidate[picture] = reference[picture] * np.float32(1 + 1e-6)
    if batch == 1:
        for side, array in zip(SIDES, (reference, candidate), strict=True):
            write_polygraphy_outputs(folder / f"{side}.json", [{"y": array}], side)


def with_trtdiff(folder):
    pair = tuple(np.load(folder / f"{side}.npy", mmap_mode="r") for side in SIDES)
    return compare_output("y", [pair], TOLERANCES["fp32"]).verdict == "match"


def with_polygraphy(folder):
    results = RunResults([run for side in SIDES for run in RunResults.load(str(folder / f"{side}.json"))])
    with G_LOGGER.verbosity(G_LOGGER.ERROR), contextlib.redirect_stdout(io.StringIO()):
        return bool(Comparator.compare_accuracy(results))


def resident_peak_mib():
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1024


def measure(compare, folder):
    """Return the best wall and CPU seconds of three, the growth in resident memory, and the peak of private memory."""
    G_LOGGER.module_severity = G_LOGGER.ERROR
    before, times = resident_peak_mib(), []
    for _ in range(3):
        start = np.array([time.perf_counter(), time.process_time()])
        assert compare(folder)
        times.append(np.array([time.perf_counter(), time.process_time()]) - start)
    resident = resident_peak_mib() - before
    tracemalloc.start()
    compare(folder)
    return *np.min(times, axis=0), resident, tracemalloc.get_traced_memory()[1] / 2**20


def export_seconds(count):
    values = ", ".join(f"{value:.6g}" for value in np.random.default_rng(0).standard_normal(count))
    text = f'[{{"name": "y", "dimensions": "{count}", "values": [{values}]}}]'
    start = time.process_time()
    parse_trtexec_export(text, "export")
    return time.process_time() - start


def main():
    print(f"{'':<20}{'wall s':>8}{'CPU s':>8}{'resident MiB':>14}{'private MiB':>13}")
    for batch, tools in ((1, (with_polygraphy, with_trtdiff)), (10, (with_trtdiff,))):
        with tempfile.TemporaryDirectory() as folder:
            write_outputs(Path(folder), batch)
            for compare in tools:
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    wall, cpu, resident, private = pool.apply(measure, (compare, Path(folder)))
                label = f"{compare.__name__.removeprefix('with_')} {100 * batch} MB"
                print(f"{label:<20}{wall:>8.2f}{cpu:>8.2f}{resident:>14.0f}{private:>13.0f}", flush=True)
    print(f"A trtexec export of 3 million values parses in {export_seconds(3_000_000):.2f} CPU s.")


if __name__ == "__main__":
    main()
