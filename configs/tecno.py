"""TeCNO (Czempiel et al. 2020), which is online."""

from jaxsurg.methods.grad import GradConfig, baseline


def get_config() -> GradConfig:
    return baseline("tecno", "video", width=32, stages=2, layers=8)
