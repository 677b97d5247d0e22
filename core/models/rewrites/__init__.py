"""Changes to a graph that keep what it computes and may steer TensorRT around a fault."""
