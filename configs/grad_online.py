"""`grad` that sees nothing later than the step that it predicts, and so can be streamed."""

from jaxsurg.methods.grad import GradConfig, ModelConfig


def get_config() -> GradConfig:
    return GradConfig(model=ModelConfig(causal=True))
