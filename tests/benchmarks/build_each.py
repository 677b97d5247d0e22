"""Build the model.onnx of each folder with TensorRT-RTX, and leave a file called `built` where that works.

It runs in the runner's Python. A folder is marked as tried first, so after a crash a new process goes on with the next.
"""

import os
import sys
from pathlib import Path

import numpy as np
import tensorrt_rtx as trt


def builds(builder, logger, folder):
    network, config = builder.create_network(0), builder.create_builder_config()
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(folder / "model.onnx")):
        return False
    profile = builder.create_optimization_profile()
    for index in range(network.num_inputs):
        tensor, values = network.get_input(index), np.load(folder / f"input-{index}.npy")
        if tensor.is_shape_tensor:
            profile.set_shape_input(tensor.name, *[values.reshape(-1).tolist()] * 3)
        elif -1 in tuple(tensor.shape):
            profile.set_shape(tensor.name, *[values.shape] * 3)
    config.add_optimization_profile(profile)
    return builder.build_serialized_network(network, config) is not None


def main(root):
    logger = trt.Logger(trt.Logger.INTERNAL_ERROR)
    trt.init_libnvinfer_plugins(logger, "")
    builder = trt.Builder(logger)
    for folder in sorted(root.iterdir()):
        if not (folder / "tried").exists():
            (folder / "tried").touch()
            if builds(builder, logger, folder):
                (folder / "built").touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    os._exit(0)
