"""ED-TCN (Lea et al. 2017)."""

from jaxsurg.methods.grad import GradConfig, baseline


def get_config() -> GradConfig:
    return baseline("ed_tcn", "kinematics", dropout=0.3)
