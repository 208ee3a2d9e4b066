"""Know your sensORs (Bastian et al. 2022): actions in the operating room, from colour, depth and infrared."""

from jaxsurg.data.config import DataConfig
from jaxsurg.methods.sensors.config import AugmentConfig, ClipsConfig, LateConfig, TrainingConfig, WeightsConfig
from jaxsurg.methods.sensors.method import SensorsConfig
from jaxsurg.training.optimiser import Optimiser

__all__ = [
    "AugmentConfig",
    "ClipsConfig",
    "DataConfig",
    "LateConfig",
    "Optimiser",
    "SensorsConfig",
    "TrainingConfig",
    "WeightsConfig",
]
