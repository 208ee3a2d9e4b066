"""A bidirectional LSTM."""

from jaxsurg.methods.grad import GradConfig, baseline


def get_config() -> GradConfig:
    return baseline("bilstm", "kinematics", width=128)
