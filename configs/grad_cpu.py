"""`grad` for a machine without an accelerator: frozen backbones on small frames, shared by all folds."""

from jaxsurg.methods.grad import FramesConfig, GradConfig


def get_config() -> GradConfig:
    return GradConfig(frames=FramesConfig(size=(96, 128), crop=None, finetune=False))
