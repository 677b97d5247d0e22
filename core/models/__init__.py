"""ONNX models: what they declare, and edits of their graphs."""
