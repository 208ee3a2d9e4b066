"""ASFormer (Yi et al. 2021)."""

from jaxsurg.methods.grad import GradConfig, baseline


def get_config() -> GradConfig:
    return baseline("asformer", "video", smoothing=0.15, stages=4, layers=9)
