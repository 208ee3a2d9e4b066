"""The recipes that several shipped configs share."""

from typing import Any, Literal

from jaxsurg.data.config import DataConfig
from jaxsurg.methods.grad.config import (
    AugmentConfig,
    FramesConfig,
    LossConfig,
    ModelConfig,
    PriorConfig,
    TemporalConfig,
)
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


def phases(online: bool) -> GradConfig:
    """GRAD's RGB branch alone, for long phases. ConvNeXt has no batch norm, whose statistics differ by hospital."""
    frames = FramesConfig(
        views=("rgb",),
        size=(224, 288),
        crop=None,
        weights="timm/convnext_tiny.fb_in22k_ft_in1k",
        batch=64,
        zoom=0.3,
        colour=0.25,
        crop_borders=True,
    )
    return GradConfig(
        data=DataConfig(streams=("video",), hz=1.0, keep_best=True),
        frames=frames,
        model=ModelConfig(video_layers=8, refine_layers=8, causal=online),
        # Without the future, the smoothing loss and the prior would make it late at every change.
        loss=LossConfig(smoothing=0.0 if online else 0.15, class_balance=0.5),
        prior=PriorConfig(enabled=False) if online else PriorConfig(evidence_hz=0.5),
        temporal=TemporalConfig(window_s=None),
    )


def with_grads_inputs_and_decoding(baseline: str, streams: tuple[str, ...]) -> dict[str, Any]:
    """A sweep's variant for the config `baseline`, which then differs from `grad` in its model alone."""
    changes: dict[str, Any] = {"config": baseline, "data.streams": streams, "prior.enabled": True}
    if "kinematics" in streams:
        changes["relative_kinematics"] = True
    if len(streams) > 1:
        masking = AugmentConfig()
        changes |= {"augment.hide_video": masking.hide_video, "augment.hide_kinematics": masking.hide_kinematics}
    return changes
