"""Ground truth, and the mAP of detections by it."""
