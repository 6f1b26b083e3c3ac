"""Tasks, metrics, calibration and baselines."""
