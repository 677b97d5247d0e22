"""Full TensorRT's real Python bindings, over empty libraries. Names, enums and signatures are real; nothing builds."""

import json
import os
import shutil
import subprocess
import sys

from uv import find_uv_bin

from runners.catalog import Catalog
from tests.paths import CACHE
from tests.rigs.needs import missing

DESCRIBE = """
import json, tensorrt as trt
def members(thing):
    return {name: getattr(thing, name).__doc__ for name in dir(thing) if not name.startswith("_")}
print(json.dumps({"trt": members(trt)} | {n: members(c) for n, c in vars(trt).items() if isinstance(c, type)}))
"""


def bindings_folder(runner_id):
    """Return a folder, for PYTHONPATH and LD_LIBRARY_PATH, in which `import tensorrt` gives this release's bindings."""
    entry = Catalog().get(runner_id)
    folder = CACHE / f"bindings-{entry.runner.version}-{sys.implementation.cache_tag}"
    if (folder / "tensorrt.py").exists():
        return folder
    if not (shutil.which("cc") and shutil.which("nm")):
        missing("a C compiler and binutils")
    if sys.version_info[1] > entry.python_minors[1]:
        missing(f"Python 3.{entry.python_minors[1]} or older, for the bindings of {runner_id}")
    package = next(package for package in entry.packages if "bindings" in package)
    install = [find_uv_bin(), "pip", "install", "-q", "--no-deps", "--python", sys.executable, "--target", folder]
    subprocess.run([*install, package], check=True)

    listing = subprocess.check_output(["nm", "-Du", folder / "tensorrt_bindings/tensorrt.so"], text=True)
    wanted = [name for name in listing.split() if any(part in name for part in ("Infer", "NvOnnx", "PluginRegistry"))]
    source = "".join(f"void *{name}(void) {{ return 0; }}\n" for name in wanted)
    for library in "nvinfer", "nvinfer_plugin", "nvonnxparser":
        target = folder / f"lib{library}.so.{entry.runner.release[0]}"
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", target], input=source, text=True, check=True)
    (folder / "tensorrt.py").write_text("from tensorrt_bindings import *\nfrom tensorrt_bindings import __version__\n")
    return folder


def environment(folder):
    return {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder)}


def run_python(folder, code):
    return subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment(folder), text=True)


def describe(folder):
    """Return the docstring of every public name, by class. The module itself is `trt`."""
    return json.loads(run_python(folder, DESCRIBE))
