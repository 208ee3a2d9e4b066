"""Cross-validation, prediction, streaming, export, calibration, sweeps and robustness, for any method."""
