"""Judge raw output tensors beside the reference."""
