"""Builds one self-attention through TensorRT's Python API, and exits with 1 if the build fails."""

import argparse
import sys

import numpy as np

try:
    import tensorrt as trt
except ImportError:
    import tensorrt_rtx as trt

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--head-size", type=int, default=64)
shape = (1, 8, 128, parser.parse_args().head_size)

logger = trt.Logger(trt.Logger.WARNING)
builder = trt.Builder(logger)
network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
x = network.add_input("x", trt.float16, shape)
# As the ONNX parser does, query and key each get the square root of the scale.
scale = np.full((1, 1, 1, 1), shape[-1] ** -0.25, np.float16)
query, key = (
    network.add_elementwise(
        x, network.add_constant(scale.shape, trt.Weights(scale)).get_output(0), trt.ElementWiseOperation.PROD
    ).get_output(0)
    for _ in range(2)
)
network.mark_output(network.add_attention(query, key, x, trt.AttentionNormalizationOp.SOFTMAX, False).get_output(0))
sys.exit(0 if builder.build_serialized_network(network, builder.create_builder_config()) else 1)
