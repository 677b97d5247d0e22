"""The example detector, and pictures for it."""

from core.examples.catalog import FOLDER
from core.examples.shapes import draw_scene

DETECTOR = FOLDER / "shapes-detector.onnx"


def write_scenes(folder, count, first=0):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"shapes-{seed + 1}.jpg" for seed in range(first, first + count)]
    for seed, path in enumerate(paths, first):
        draw_scene(seed)[0].save(path, quality=88)
    return paths
