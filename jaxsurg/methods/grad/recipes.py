"""The recipe that all baselines share, so that their configs differ only in the model."""

from typing import Any, Literal

from jaxsurg.data.config import DataConfig
from jaxsurg.methods.grad.config import AugmentConfig, FramesConfig, LossConfig, PriorConfig
from jaxsurg.methods.grad.method import GradConfig
from jaxsurg.models.baselines import BaselineConfig


def baseline(name: str, stream: Literal["video", "kinematics"], smoothing: float = 0.0, **sizes: Any) -> GradConfig:
    """`grad`'s optimiser, windows and augmentation, with plain cross-entropy, RGB alone and none of its other parts."""
    return GradConfig(
        data=DataConfig(streams=(stream,)),
        frames=FramesConfig(views=("rgb",)),
        baseline=BaselineConfig(name, **sizes),
        loss=LossConfig(gamma=1.0, delta=0.0, calibration=0.0, smoothing=smoothing),
        augment=AugmentConfig(hide_video=0.0, hide_kinematics=0.0),
        prior=PriorConfig(enabled=False),
        relative_kinematics=False,
    )
