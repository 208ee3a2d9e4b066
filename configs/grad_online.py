"""`grad` that sees nothing later than the step that it predicts, and so can be streamed.

The prior and the smoothing loss are off, since without the future they make it late at every change.
"""

from jaxsurg.methods.grad import GradConfig, LossConfig, ModelConfig, PriorConfig


def get_config() -> GradConfig:
    return GradConfig(
        model=ModelConfig(causal=True, refine_layers=7),
        loss=LossConfig(smoothing=0.0),
        prior=PriorConfig(enabled=False),
    )
