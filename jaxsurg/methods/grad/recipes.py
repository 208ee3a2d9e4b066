"""The recipe that all baselines share, so that their configs differ only in the model."""

from typing import Any, Literal

from jaxsurg.data.config import DataConfig
from jaxsurg.methods.grad.config import AugmentConfig, FramesConfig, LossConfig, PriorConfig, TemporalConfig
from jaxsurg.methods.grad.method import GradConfig
from jaxsurg.models.baselines import BaselineConfig


def baseline(name: str, stream: Literal["video", "kinematics"], smoothing: float = 0.0, **sizes: Any) -> GradConfig:
    """`grad`'s optimiser and augmentation, on whole recordings and RGB alone, with plain cross-entropy and no prior."""
    return GradConfig(
        data=DataConfig(streams=(stream,)),
        frames=FramesConfig(views=("rgb",)),
        baseline=BaselineConfig(name, **sizes),
        loss=LossConfig(gamma=1.0, delta=0.0, calibration=0.0, smoothing=smoothing),
        augment=AugmentConfig(hide_video=0.0, hide_kinematics=0.0),
        temporal=TemporalConfig(window_s=None),
        prior=PriorConfig(enabled=False),
        relative_kinematics=False,
    )
