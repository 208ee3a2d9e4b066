"""GRAD as published. docs/guides/grad.md lists what the paper leaves open, and what is used in its place."""

from jaxsurg.methods.grad import (
    AugmentConfig,
    FramesConfig,
    GradConfig,
    LossConfig,
    ModelConfig,
    Optimiser,
    PriorConfig,
    TemporalConfig,
)


def get_config() -> GradConfig:
    return GradConfig(
        frames=FramesConfig(batch=64, optimiser=Optimiser(1e-4)),
        model=ModelConfig(encoder="ed_tcn", projection=128, refine_layers=0),
        relative_kinematics=False,
        loss=LossConfig(branches=0.0, smoothing=0.0),
        augment=AugmentConfig(stretch=0.0, gain=0.0, shift=0.0, hide_video=0.0, hide_kinematics=0.0),
        prior=PriorConfig(enabled=False),
        temporal=TemporalConfig(window_s=None, steps=2000, optimiser=Optimiser(1e-4)),
    )
