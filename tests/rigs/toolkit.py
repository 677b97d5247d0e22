"""Stands in for NVIDIA's Container Toolkit on a GPU host that has only the driver.

    python -m tests.rigs.toolkit FOLDER
    PATH=FOLDER:$PATH .ci/engine STATE --add-runtime nvidia=FOLDER/nvidia-container-runtime

As the real runtime does, it adds the devices and the driver's libraries to a container that asks for a GPU, and then
starts runc. The devices are open only to the video group, as they are on a Jetson.
"""

import contextlib
import ctypes
import grp
import json
import os
import platform
import shlex
import shutil
import sys
from pathlib import Path


def driver_folder():
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1")
    loaded = [line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "/libcuda.so" in line]
    return str(Path(loaded[0]).parent) if loaded else ""


def write_programs(folder):
    folder.mkdir(parents=True, exist_ok=True)
    runtime = shlex.join([sys.executable, "-I", __file__, shutil.which("runc"), driver_folder()])
    # Docker accepts a request for a GPU only if this hook exists.
    for name, command in ("nvidia-container-runtime", f'exec {runtime} "$@"'), ("nvidia-container-runtime-hook", ":"):
        (folder / name).write_text(f"#!/bin/sh\n{command}\n")
        (folder / name).chmod(0o755)


def add_gpu(spec, libraries):
    for path in filter(Path.is_char_device, Path("/dev").glob("nvidia*")):
        device = {"type": "c", "major": os.major(path.stat().st_rdev), "minor": os.minor(path.stat().st_rdev)}
        file = {"path": str(path), "fileMode": 0o660, "uid": 0, "gid": grp.getgrnam("video").gr_gid}
        spec["linux"].setdefault("devices", []).append(device | file)
        spec["linux"]["resources"]["devices"].append(device | {"allow": True, "access": "rw"})
    for pattern in ("libcuda.so*", "libnvidia-*.so*") if libraries else ():
        for path in filter(Path.is_file, Path(libraries).glob(pattern)):
            inside = f"/usr/lib/{platform.machine()}-linux-gnu/{path.name}"
            mount = {"destination": inside, "source": str(path.resolve()), "type": "bind", "options": ["bind", "ro"]}
            spec["mounts"].append(mount)


def start_runc(runc, libraries, *arguments):
    if "create" in arguments:
        config = Path(arguments[arguments.index("--bundle") + 1], "config.json")
        spec = json.loads(config.read_text())
        if (
            dict(entry.split("=", 1) for entry in spec["process"]["env"]).get("NVIDIA_VISIBLE_DEVICES", "void")
            != "void"
        ):
            add_gpu(spec, libraries)
            config.write_text(json.dumps(spec))
    os.execv(runc, [runc, *arguments])


if __name__ == "__main__":
    if len(sys.argv) == 2:
        write_programs(Path(sys.argv[1]))
    else:
        start_runc(*sys.argv[1:])
