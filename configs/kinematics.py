"""`grad` on robot kinematics alone. It opens no video."""

from jaxsurg.methods.grad import DataConfig, GradConfig


def get_config() -> GradConfig:
    return GradConfig(data=DataConfig(streams=("kinematics",)))
