"""Measures how far healthy engines are from ONNX Runtime, which is what the tolerances have to allow. Needs a GPU."""

import os
import tempfile
from pathlib import Path

from core.figures.detections import Scenes
from runners.gpus import local_gpus
from tests.paths import CASES
from tests.rigs import models
from tests.rigs.gpu import open_gpu_bench
from tests.rigs.scenes import DETECTOR, write_scenes

FLAG_SETS = ["--noTF32", "", "--fp16", "--bf16"]


def detections(bench, runner, folder):
    judged = bench.compare(DETECTOR, pictures=write_scenes(folder, 100), runners=[runner], flag_sets=FLAG_SETS)
    scenes = Scenes(bench.home, judged)
    print("example detector, 100 pictures: flags, verdict, detections, largest score move, largest edge move (px)")
    for cell in judged.comparison.matrix:
        pairs = [
            pair for key in scenes.keys for pair in scenes.pairs(cell, key) or [] if pair.reference and pair.candidate
        ]
        score = max((abs(pair.reference.score - pair.candidate.score) for pair in pairs), default=0)
        edges = [abs(a - b) for pair in pairs for a, b in zip(pair.reference.xyxy, pair.candidate.xyxy, strict=True)]
        verdict = judged.of(cell).verdict
        print(f"  {cell.flags or 'default':10}{verdict:10}{len(pairs):5}{score:12.2g}{max(edges, default=0):10.2g}")


def tensors(bench, runner, folder):
    grid = [(name, CASES / f"runs/{name}.npy") for name in ("x", "grid")]
    subjects = {
        "one convolution": models.with_files(models.convolution, folder),
        "17 convolutions": (CASES / "runs/buried-gridsample-opset18.onnx", grid),
        "FP16 attention": (CASES / "builds/attention-head64.onnx", []),
        "40 FP16 blocks": (CASES / "builds/buried-attention.onnx", []),
    }
    print("relative L2 error:", *(f"{flags or 'default':>18}" for flags in FLAG_SETS))
    for name, (model, inputs) in subjects.items():
        judged = bench.compare(model, tensors=inputs, runners=[runner], flag_sets=FLAG_SETS)
        found = [judged.of(cell) for cell in judged.comparison.matrix]
        print(f"  {name:16}", *(f"{f'{one.relative_l2 or 0:.1e} {one.verdict}':>18}" for one in found))


def main():
    runner = os.environ.get("TRTDIFF_TEST_RUNNER")
    if not (runner and local_gpus()):
        print("Not run: this needs a GPU, and a runner's id in TRTDIFF_TEST_RUNNER.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        bench = open_gpu_bench(Path(scratch, "home"))
        try:
            print(f"{runner} on {local_gpus()[0].name}")
            detections(bench, runner, Path(scratch))
            tensors(bench, runner, Path(scratch))
        finally:
            bench.close()


if __name__ == "__main__":
    main()
