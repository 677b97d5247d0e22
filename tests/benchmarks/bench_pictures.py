"""The CPU time and disk space of many pictures on ONNX Runtime, beside an older checkout of trtdiff.

TRTDIFF_BENCH_OLDER is that checkout, and TRTDIFF_BENCH_PHOTOS a folder of photos. The pictures are different crops of
them, and TRTDIFF_BENCH_COUNT changes their number. The model is a raw YOLO head with almost no network before it, so
that trtdiff's own work shows. TRTDIFF_BENCH_YOLO names another.
"""

import contextlib
import ctypes
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from core.comparisons import storage
from core.home import Home
from core.inputs.pictures import find_pictures, open_picture

ROOT = Path(__file__).parents[2]
PR_SET_CHILD_SUBREAPER = 36
SIZES = (640, 480), (640, 427), (480, 640), (500, 375)
"""The most common sizes in COCO."""


def make_pictures(photos, folder, count):
    folder.mkdir()
    images, rng = [open_picture(file.path, file.name) for file in find_pictures([photos], folder)], random.Random(0)
    for number in range(count):
        image = images[number % len(images)]
        left, top, right, bottom = (rng.uniform(0, 0.2) * side for side in image.size * 2)
        crop = left, top, image.width - right, image.height - bottom
        image.resize(rng.choice(SIZES), box=crop).save(folder / f"{number}.jpg", quality=90)


def make_head(path):
    """Each cell of the pyramid scores 80 classes by its colour and by chance, and has a box of four times its size."""
    rng, strides = np.random.default_rng(0), (8, 16, 32)
    pools = (
        f"p{s} = AveragePool <kernel_shape = [{s}, {s}], strides = [{s}, {s}]> (images) c{s} = Reshape(p{s}, flat)"
        for s in strides
    )
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        head (float[1, 3, 640, 640] images) => (float[1, 84, 8400] output0) {{
            {" ".join(pools)}
            colours = Concat <axis = 2> (c8, c16, c32)
            seen = MatMul(weights, colours)
            logits = Add(seen, chance)
            scores = Sigmoid(logits)
            output0 = Concat <axis = 1> (boxes, scores)
        }}""")
    cells = [((x + 0.5) * s, (y + 0.5) * s, 4 * s, 4 * s) for s in strides for y, x in np.ndindex(640 // s, 640 // s)]
    chance = np.full((80, 8400), -12, np.float32)
    for first in rng.choice(8390, 20):
        chance[rng.integers(80), first : first + 10] = rng.normal(-2, 1.5, 10)
    weights = rng.normal(0, 0.5, (80, 3)).astype(np.float32)
    values = {"flat": np.array([1, 3, -1]), "weights": weights, "chance": chance, "boxes": np.float32(cells).T[None]}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in values.items())
    onnx.save(model, path)
    return path


def bytes_in(folder):
    """A file with several names counts once."""
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                status = Path(parent, name).lstat()
                sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


def children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(checkout, home, *arguments):
    """Return the id, the CPU seconds of all processes, and the home's size at the end and at its peak."""
    home.mkdir()
    (home / "settings.toml").write_text("idle_exit_s = 1\n")
    sizes, done = [], threading.Event()

    def watch():
        while not done.wait(0.5):
            sizes.append(bytes_in(home))

    threading.Thread(target=watch, daemon=True).start()
    before = children_cpu_s()
    ran = subprocess.run(
        [Path(sys.executable).with_name("trtdiff"), "compare", *arguments, "--runner", "ort", "--json"],
        env=os.environ | {"PYTHONPATH": str(checkout), "TRTDIFF_HOME": str(home)},
        cwd=checkout,
        stdout=subprocess.PIPE,
    )
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    done.set()
    at_end = bytes_in(home)
    return json.loads(ran.stdout)["id"], children_cpu_s() - before, at_end, max(at_end, *sizes)


def tensors_of(path, comparison_id):
    """The hashes of all inputs and outputs."""
    with Home(path).database.reading() as connection:
        comparison = storage.read(connection, comparison_id)
    assert all(cell.batches for cell in comparison.cells)
    return [sample.tensors for sample in comparison.inputs.samples], [cell.batches for cell in comparison.cells]


def main():
    model, photos, older = (os.environ.get(f"TRTDIFF_BENCH_{name}") for name in ("YOLO", "PHOTOS", "OLDER"))
    if not (photos and older):
        print("Skipped: it needs TRTDIFF_BENCH_PHOTOS and TRTDIFF_BENCH_OLDER.")
        return
    # The job process outlives the command. This makes it our child then, so that its time is counted.
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    figures, tensors = [], []
    with tempfile.TemporaryDirectory() as scratch:
        pictures = Path(scratch, "pictures")
        model = Path(model).resolve() if model else make_head(Path(scratch, "head.onnx"))
        make_pictures(Path(photos), pictures, int(os.environ.get("TRTDIFF_BENCH_COUNT", "500")))
        for name, checkout in ("older", Path(older).resolve()), ("this", ROOT):
            comparison_id, cpu_s, at_end, peak = measure(checkout, Path(scratch, name), model, pictures)
            print(f"{name}: {cpu_s:.1f} CPU s, {at_end / 1e9:.2f} GB at the end, {peak / 1e9:.2f} GB at the peak")
            figures.append((cpu_s, at_end, peak))
            tensors.append(tensors_of(Path(scratch, name), comparison_id))
    print(
        "Ratios: CPU {:.2f}, disk {:.2f}, peak {:.2f}".format(*(new / old for old, new in zip(*figures, strict=True)))
    )
    for what, old, new in zip(("inputs", "outputs"), *tensors, strict=True):
        print(f"The {what} are", "the same bytes." if old == new else "DIFFERENT.")


if __name__ == "__main__":
    main()
