"""AI-Endo (Cao et al. 2023), which is online."""

from jaxsurg.methods.grad import GradConfig, baseline


def get_config() -> GradConfig:
    return baseline("ai_endo", "video", width=32, stages=2, layers=8)
