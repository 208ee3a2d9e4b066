"""Weights of formats 1 and 2, renamed to the variables of today's networks."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

COMMON = {"known": "statistics/class_mask", "numbers/": "hyperparameters/"}
FROZEN = {"(params|batch_stats)/": r"\1/backbone/"}
RENAMES = {
    "grad": {
        "params/backbones/": "params/backbone_",
        "batch_stats/": "batch_stats/backbone_",
        "params/heads/params/Classifier_": "params/frame_classifier",
        "params/temporal/params/": "params/{model}",
        "params/discriminator/params/": "params/discriminator/",
        "(features/|kinematics/|transitions)": r"statistics/\1",
        "habits": "statistics/video_quality",
        "left": "statistics/left_arm",
    },
    "sensors": {
        "params/(early|late)/": "params/backbone_{input}/",
        "batch_stats/": "batch_stats/backbone_{input}/",
        "params/head/params/": "params/head_{input}/",
        "(rgb|depth|ir)/": r"statistics/\1_features/",
    },
    "early": {"params/model/params/": "params/"},
}
"""For each method, how a name began and how it begins now."""


def upgrade(config: Any, stage: str | None, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The tensors of a stage's file, or with None those of a frozen backbone's."""
    renames = FROZEN if stage is None else RENAMES[config.method] | COMMON
    is_baseline = config.method == "grad" and config.baseline.name
    fields = {"model": "baseline/" if is_baseline else "", "input": (stage or "").removesuffix("-adapt")}
    upgraded = {}
    for name, tensor in tensors.items():
        old = next(old for old in renames if re.match(old, name))
        upgraded[re.sub(f"^{old}", renames[old].format(**fields), name)] = tensor
    if config.method == "grad" and stage in ("temporal", "joint"):
        upgraded.setdefault("statistics/video_quality", np.ones(3, np.float32))  # Such a model never rejected video.
    return upgraded
