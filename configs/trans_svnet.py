"""Trans-SVNet (Gao et al. 2021), which is online."""

from jaxsurg.methods.grad import GradConfig, baseline


def get_config() -> GradConfig:
    return baseline("trans_svnet", "video", width=32, stages=2, layers=8)
