"""Every component of GRAD, with the recipe that works best: the defaults of GradConfig."""

from jaxsurg.methods.grad import GradConfig


def get_config() -> GradConfig:
    return GradConfig()
