"""What things mean: models, inputs, flags, detections, verdicts, logs, the store, jobs and exports."""
