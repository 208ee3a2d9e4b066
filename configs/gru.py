"""A forward GRU, which is online."""

from jaxsurg.methods.grad import GradConfig, baseline


def get_config() -> GradConfig:
    return baseline("gru", "kinematics", width=128)
