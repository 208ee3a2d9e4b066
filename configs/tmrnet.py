"""TMRNet (Jin et al. 2021), which is online."""

from jaxsurg.methods.grad import GradConfig, baseline


def get_config() -> GradConfig:
    return baseline("tmrnet", "video", width=128)
