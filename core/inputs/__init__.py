"""What users bring besides the model: pictures, tensors, labels and results made elsewhere."""
