"""Early recognition against its comparison model, and without each of its parts."""

from jaxsurg.methods.sweep import Changes, Sweep, grid


def get_sweep() -> Sweep:
    variants: dict[str, Changes] = {
        "point transformers": {},
        "Zhai et al. 2023": {"config": "early_zhai"},
        "positions only": {"model.nodes": "positions"},
        "appearance only": {"model.nodes": "appearance"},
        "relative positions only, as in the paper": {"model.absolute": False},
        **grid(("model.segments", (1, 2, 5, 6))),
    }
    return Sweep("early", variants, seeds=(0,), title="Early recognition")
