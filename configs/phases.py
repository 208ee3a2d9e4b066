"""Phase recognition from video alone: a fine-tuned ConvNeXt, and dilated TCNs over whole recordings at 1 Hz."""

from jaxsurg.methods.grad import GradConfig, phases


def get_config() -> GradConfig:
    return phases(online=False)
