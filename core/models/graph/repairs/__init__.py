"""Changes to a copy of a graph, so that the CPU can run a model that TensorRT takes and ONNX Runtime refuses."""
