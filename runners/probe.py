"""Prints one line of JSON about the machine or image that it runs in.

    python probe.py gpus
    python probe.py runtime MODULE LIBRARY...

It stands alone and runs in a process of its own, because it loads CUDA and TensorRT.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import json
import os
import sys
import uuid


def load(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None


def gpus() -> list[dict[str, object]]:
    cuda, count = load("libcuda.so.1"), ctypes.c_int()
    if cuda is None or cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return []
    driver = ctypes.create_string_buffer(96)
    if (nvml := load("libnvidia-ml.so.1")) and nvml.nvmlInit_v2() == 0:
        nvml.nvmlSystemGetDriverVersion(driver, len(driver))
    found: list[dict[str, object]] = []
    for index in range(count.value):
        device, name, identity = ctypes.c_int(), ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        cuda.cuDeviceGet(ctypes.byref(device), index)
        cuda.cuDeviceGetName(name, len(name), device)
        cuda.cuDeviceGetUuid(identity, device)
        found.append(
            {
                "index": index,
                "uuid": f"GPU-{uuid.UUID(bytes=identity.raw)}",
                "name": name.value.decode(),
                "driver": driver.value.decode() or "unknown",
            }
        )
    return found


def runtime(module: str, *libraries: str) -> dict[str, object]:
    release = None
    for library in filter(None, map(load, libraries)):
        with contextlib.suppress(AttributeError):
            number = library.getInferLibVersion()
            major, rest = divmod(number, 10000 if number >= 100000 or module != "tensorrt" else 1000)
            release = [major, *divmod(rest, 100)]
    cuda = os.environ.get("CUDA_VERSION", "").partition(".")[0]
    return {
        "has_numpy": importlib.util.find_spec("numpy") is not None,
        "has_bindings": importlib.util.find_spec(module) is not None,
        "release": release,
        "cuda": int(cuda) if cuda.isdigit() else 13 if load("libcudart.so.13") else 12,
    }


if __name__ == "__main__":
    print(json.dumps(gpus() if sys.argv[1] == "gpus" else runtime(*sys.argv[2:])))
