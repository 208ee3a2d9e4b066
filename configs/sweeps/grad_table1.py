"""GRAD's Tables 1 and 2: the baselines. The two differ only in their dataset."""

from jaxsurg.methods.sweep import Changes, Sweep


def get_sweep() -> Sweep:
    variants: dict[str, Changes | None] = {"GRAD": {}, "MRG-Net": {"config": "mrg_net"}}
    for stream, names in (
        ("kinematics", ("LSTM", "BiLSTM", "GRU", "ED-TCN", "MS-TCN")),
        ("video", ("GRU", "ED-TCN", "MS-TCN", "TeCNO", "TMRNet", "Trans-SVNet", "AI-Endo", "ASFormer")),
    ):
        variants |= {
            f"{n}, {stream}": {"config": n.lower().replace("-", "_"), "data.streams": (stream,)} for n in names
        }
    variants |= dict.fromkeys(("LC-SC-CRF", "RL-TCN", "Surgformer", "Pitfall-BN"))
    return Sweep("grad", variants, title="GRAD against the baselines")
