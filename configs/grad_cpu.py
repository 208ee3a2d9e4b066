"""`grad` for a machine without an accelerator: frozen backbones on small frames, shared by all folds."""

from jaxsurg.methods.grad import AugmentConfig, DataConfig, FramesConfig, GradConfig, ModelConfig


def get_config() -> GradConfig:
    return GradConfig(
        data=DataConfig(calibrate=0.3),
        frames=FramesConfig(size=(96, 128), crop=None, finetune=False),
        # ImageNet features are easy to memorise and say little about a gesture, so the model sees less of them.
        model=ModelConfig(video_dropout=0.9),
        augment=AugmentConfig(hide_video=0.7, hide_s=10.0),
    )
