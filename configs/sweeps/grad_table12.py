"""GRAD's Table 12, and its Figures 6 and 7: GRAD and MRG-Net on corrupted video."""

from jaxsurg.methods.grad import PAPER_METRICS
from jaxsurg.methods.sweep import Changes, Sweep
from jaxsurg.ops.corruptions import CORRUPTIONS


def get_sweep() -> Sweep:
    # Both get the same inputs, masking and decoding, so that they differ in their models alone.
    masking = {"augment.hide_video": 0.4, "augment.hide_kinematics": 0.1}
    variants: dict[str, Changes] = {
        "GRAD": {},
        "MRG-Net": {"config": "mrg_net", "prior.enabled": True, "relative_kinematics": True, **masking},
    }
    title = "GRAD and MRG-Net on corrupted video"
    return Sweep("grad", variants, seeds=(0,), metrics=PAPER_METRICS, title=title, corruptions=tuple(CORRUPTIONS))
