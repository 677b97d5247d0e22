"""Time each way of reading a made-up log of 400,000 lines in trtexec's form."""

import random
import tempfile
import time
from pathlib import Path

from core.logs.diff import diff_logs
from core.logs.index import index_of
from core.logs.reading import explain_log, page

LINES = 400_000


def write_log(path, seed, layer="layer"):
    """Logs of different seeds differ only in what a diff masks."""
    rng = random.Random(seed)
    with path.open("w") as file:
        for n in range(LINES - 1):
            text = f"Tactic: 0x{n * 0x9E3779B97F4A7C15 % 2**64:016x} for /model/{layer}.{n // 50}/Conv"
            timing = f"Time: {rng.random():.6f}" if n % 2 else "is the fastest of its kind so far"
            file.write(
                f"[02/26/2026-09:23:{rng.randrange(60):02}] [{'W' if n % 997 == 0 else 'V'}] [TRT] {text} {timing}\n"
            )
        file.write("[02/26/2026-09:24:00] [E] [TRT] Could not find any implementation for node /model/head.\n")
    return path


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log, twin, other = write_log(folder / "a", 1), write_log(folder / "b", 2), write_log(folder / "c", 3, "block")
        steps = {
            "first page, with indexing": lambda: page(log),
            "a later page": lambda: page(log, start=300_000),
            "warnings and errors only": lambda: page(log, min_severity="W"),
            "search, 50 hits": lambda: page(log, search="layer.7000/"),
            "search, every line a hit": lambda: page(log, search="trt"),
            "explain": lambda: explain_log(log),
            "diff, only timings differ": lambda: diff_logs(log, twin),
            "diff, every line differs": lambda: diff_logs(log, other),
            "diff, warnings and errors only": lambda: diff_logs(log, twin, "W"),
        }
        print(f"{LINES:,} lines, {log.stat().st_size / 1e6:.0f} MB")
        for label, step in steps.items():
            started = time.perf_counter()
            step()
            print(f"{label:32} {1000 * (time.perf_counter() - started):8.0f} ms")
        index = index_of(log)
        kept = index.offsets.nbytes + index.levels.nbytes + index.starts_message.nbytes
        print(f"{'index kept in memory':32} {kept / 1e6:8.1f} MB")


if __name__ == "__main__":
    main()
