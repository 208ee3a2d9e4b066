"""A forward LSTM, which is online."""

from jaxsurg.methods.grad import GradConfig, baseline


def get_config() -> GradConfig:
    return baseline("lstm", "kinematics", width=128)
