"""The comparison model of early recognition (Zhai et al. 2023), at the sizes of its released code."""

from jaxsurg.methods.early import EarlyConfig, EarlyModelConfig, Optimiser, TrainingConfig


def get_config() -> EarlyConfig:
    return EarlyConfig(
        model=EarlyModelConfig(kind="group_residual", width=1024, hidden=8192),
        training=TrainingConfig(epochs=100, batch=16, optimiser=Optimiser(1e-5)),
    )
