"""`grad` for a machine without an accelerator: half of a frozen backbone on small RGB frames, shared by all folds."""

from jaxsurg.methods.grad import AugmentConfig, DataConfig, FramesConfig, GradConfig, LossConfig, ModelConfig


def get_config() -> GradConfig:
    return GradConfig(
        data=DataConfig(calibrate=0.3),
        # ImageNet's last features say what is in a frame. A gesture shows in where the tools are and how they move.
        frames=FramesConfig(views=("rgb",), size=(96, 128), crop=None, finetune=False, last_stage=2, grid=(3, 4)),
        model=ModelConfig(relative_video=True, video_dropout=0.75, video_layers=6),
        loss=LossConfig(noise_tolerance=0.5),
        augment=AugmentConfig(drop_columns=0.1, hide_s=10.0),
        kinematics_change=True,
    )
