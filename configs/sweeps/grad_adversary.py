"""Stronger adversaries than GRAD's, to see whether any aligns the modalities. `benchmarks.modality_probe` says so."""

from jaxsurg.methods.grad import PAPER_METRICS
from jaxsurg.methods.sweep import Changes, Sweep


def get_sweep() -> Sweep:
    variants: dict[str, Changes] = {"as in the paper": {}, "no adversary": {"loss.delta": 0.0}}
    for delta, rate in ((1.0, 1e-4), (0.1, 2e-3), (1.0, 2e-3), (1.0, 1e-2), (10.0, 2e-3), (10.0, 1e-2)):
        variants[f"delta {delta:g}, rate {rate:g}"] = {"loss.delta": delta, "temporal.adversary.learning_rate": rate}
    return Sweep("grad", variants, seeds=(0,), metrics=PAPER_METRICS, title="Stronger adversaries")
