"""A process from its first 30 s, by point transformers on graphs of the people in the room. EarlyConfig's defaults."""

from jaxsurg.methods.early import EarlyConfig


def get_config() -> EarlyConfig:
    return EarlyConfig()
