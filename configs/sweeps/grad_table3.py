"""GRAD's Table 3: with and without calibration (CAL), the further views (VRD) and the adversary (VKA)."""

from jaxsurg.methods.sweep import Sweep, grid


def get_sweep() -> Sweep:
    variants = grid(
        {"CAL": {}, "no CAL": {"loss.calibration": 0.0}},
        {"VRD": {}, "no VRD": {"frames.views": ("rgb",)}},
        {"VKA": {}, "no VKA": {"loss.gamma": 1.0, "loss.delta": 0.0}},
    )
    return Sweep("grad", variants, title="GRAD's modules")
