"""The modality study's best model: X3D-M on colour and on depth, fused late. SensorsConfig's defaults."""

from jaxsurg.methods.sensors import SensorsConfig


def get_config() -> SensorsConfig:
    return SensorsConfig()
