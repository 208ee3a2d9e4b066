"""`phases` that sees nothing later than the step that it predicts, and so can be streamed."""

from jaxsurg.methods.grad import GradConfig, phases


def get_config() -> GradConfig:
    return phases(online=True)
