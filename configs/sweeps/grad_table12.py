"""GRAD's Table 12, and its Figures 6 and 7: GRAD and MRG-Net on corrupted video."""

from jaxsurg.methods.grad import PAPER_METRICS
from jaxsurg.methods.grad.recipes import with_grads_inputs_and_decoding
from jaxsurg.methods.sweep import Changes, Sweep
from jaxsurg.ops.corruptions import CORRUPTIONS


def get_sweep() -> Sweep:
    variants: dict[str, Changes] = {
        "GRAD": {},
        "MRG-Net": with_grads_inputs_and_decoding("mrg_net", ("video", "kinematics")),
    }
    title = "GRAD and MRG-Net on corrupted video"
    return Sweep("grad", variants, seeds=(0,), metrics=PAPER_METRICS, title=title, corruptions=tuple(CORRUPTIONS))
