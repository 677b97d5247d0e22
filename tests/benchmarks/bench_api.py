"""Sends a 2 GiB model up through the API and its bundle down, and watches the server's memory."""

import re
import tempfile
import time
import zipfile
from pathlib import Path

import httpx
import numpy as np
import onnx
from onnx import TensorProto, helper

from tests.rigs.browser import Server
from tests.rigs.homes import Bench

ROWS, COLUMNS = 16_384, 32_768
LIMIT_MB = 200


def write_model(path):
    """One MatMul, with random weights in an external file."""
    random = np.random.default_rng(0)
    with path.with_name("weights.bin").open("wb") as file:
        for _ in range(ROWS // 256):
            random.random((256, COLUMNS), np.float32).tofile(file)
    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[ROWS, COLUMNS], data_location="EXTERNAL")
    weights.external_data.add(key="location", value="weights.bin")
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, n]) for name, n in [("x", ROWS), ("y", COLUMNS)])
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "large", [x], [y], [weights])
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)]), path)


def memory_mb(server, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1000


def measure(folder, server):
    write_model(model := folder / "large.onnx")
    httpx.get(f"{server.url}/api/comparisons", timeout=60).raise_for_status()
    idle_mb, started = memory_mb(server, "VmRSS"), time.monotonic()

    def row(step):
        print(f"{step:<28}{time.monotonic() - started:>8.1f}{memory_mb(server, 'VmHWM') - idle_mb:>18.0f}")

    print(f"The idle server holds {idle_mb:.0f} MB.\n{'':<28}{'time, s':>8}{'peak growth, MB':>18}")
    answer = Bench(folder / "laptop").json("compare", model, "--runner", "ort", "--server", server.url, exit=0)
    row("upload and compare")
    started, url = time.monotonic(), f"{server.url}/api/comparisons/{answer['id']}/export/bundle"
    with httpx.stream("GET", url, timeout=900) as reply, (folder / "bundle.zip").open("wb") as file:
        file.writelines(reply.raise_for_status().iter_bytes())
    row("export and download bundle")
    with zipfile.ZipFile(folder / "bundle.zip") as bundle:
        assert max(member.file_size for member in bundle.infolist()) == 4 * ROWS * COLUMNS
    assert memory_mb(server, "VmHWM") - idle_mb < LIMIT_MB


def main():
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder, "home"))
        server = Server(bench)
        try:
            measure(Path(folder), server)
        finally:
            server.close()
            bench.close()


if __name__ == "__main__":
    main()
