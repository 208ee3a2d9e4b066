"""GRAD's Tables 1 and 2: the baselines. The two differ only in their dataset.

Every row has GRAD's inputs and its prior on transitions, so that the rows differ in their models alone.
"""

from jaxsurg.methods.grad import PAPER_METRICS
from jaxsurg.methods.grad.recipes import with_grads_inputs_and_decoding
from jaxsurg.methods.sweep import Changes, Sweep

BOTH = ("video", "kinematics")
MODELS = {
    ("kinematics",): ("LSTM", "BiLSTM", "GRU", "ED-TCN", "MS-TCN", "RL-TCN", "LC-SC-CRF"),
    ("video",): (
        *("GRU", "ED-TCN", "MS-TCN", "RL-TCN", "TeCNO", "TMRNet", "Trans-SVNet", "AI-Endo", "ASFormer"),
        *("Surgformer", "Pitfall-BN"),
    ),
    BOTH: ("MS-TCN", "LC-SC-CRF", "MRG-Net"),
}


def get_sweep() -> Sweep:
    variants: dict[str, Changes] = {"GRAD": {}, "GRAD without the prior": {"prior.enabled": False}}
    for streams, names in MODELS.items():
        for name in names:
            config = name.lower().replace("-", "_")
            variants[f"{name}, {' and '.join(streams)}"] = with_grads_inputs_and_decoding(config, streams)
    return Sweep("grad", variants, metrics=PAPER_METRICS, title="GRAD against the baselines")
