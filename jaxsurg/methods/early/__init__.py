"""Early recognition of a surgical process from the people in the room (Nishikawa and Ohya 2025)."""

from jaxsurg.data.config import DataConfig
from jaxsurg.methods.early.config import AppearanceConfig, EarlyModelConfig, TrainingConfig
from jaxsurg.methods.early.method import EarlyConfig
from jaxsurg.training.optimiser import Optimiser

__all__ = ["AppearanceConfig", "DataConfig", "EarlyConfig", "EarlyModelConfig", "Optimiser", "TrainingConfig"]
