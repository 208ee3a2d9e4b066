"""MS-TCN (Abu Farha and Gall 2019)."""

from jaxsurg.methods.grad import GradConfig, baseline


def get_config() -> GradConfig:
    return baseline("ms_tcn", "video", smoothing=0.15, stages=4, layers=10)
