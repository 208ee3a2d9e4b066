"""The options of the modality study. The defaults are the `sensors` recipe."""

from dataclasses import dataclass, field
from typing import Literal

from jaxsurg.data.config import DataConfig
from jaxsurg.methods.backbone_choice import BackboneChoice, BackboneOptions
from jaxsurg.methods.pretrained import USUAL_WEIGHTS
from jaxsurg.models.backbones import BACKBONES
from jaxsurg.options import Count, NonNegative, Positive, Rate, Size
from jaxsurg.training.devices import Precision
from jaxsurg.training.optimiser import Optimiser

USUAL_BACKBONE = "x3d_m"
MODALITY_STREAMS = {
    "rgb": ("video",),
    "depth": ("depth",),
    "ir": ("ir",),
    "rgbd": ("video", "depth"),
    "depth_ir": ("depth", "ir"),
}
"""The modalities that one backbone can be given, and the streams that each is made of."""


@dataclass(frozen=True)
class ClipsConfig(BackboneOptions):
    """The backbone, and the clips that it sees. A clip's class is that of its last frame."""

    frames: Size = 16
    """In a clip, at `data.hz`. A backbone of single images sees only the last."""
    size: tuple[Size, Size] = (256, 320)
    """Height and width that frames are cached at."""
    crop: Size = 224
    narrowing: Size = 1
    """What the network's widths are divided by. Pretrained weights need 1."""
    most_blocks: Size | None = None
    """In each of its stages. Pretrained weights need None."""
    depth_limit_m: Positive = 6.0
    """The range that is scaled to 1."""
    ir_limit: Positive = 1000.0
    """The infrared reading that is scaled to 1. Reflections go far beyond it."""
    blend: Rate = 0.5
    """The share of colour-mapped depth, when it is blended with infrared."""
    remat: bool = False
    """Whether to compute blocks again for the gradient, which saves memory and costs time."""

    @property
    def length(self) -> int:
        return self.frames if BACKBONES[self.backbone or USUAL_BACKBONE].takes_clips else 1


@dataclass(frozen=True)
class WeightsConfig:
    """What each backbone starts from: a Hugging Face model or a .safetensors file. None is random weights."""

    resnet50: str | None = "timm/resnet50.a1_in1k"
    x3d_m: str | None = "x3d_m.safetensors"
    i3d: str | None = "i3d.safetensors"
    other: str | None = "imagenet"
    """For any other backbone, which is found from them. imagenet is the usual weights of clips.backbone."""


@dataclass(frozen=True)
class AugmentConfig:
    """Each is the most by which a clip is changed, either way. 0 turns it off."""

    degrees: NonNegative = 5.0
    zoom: NonNegative = 0.1
    shift: NonNegative = 0.05
    """As a share of the frame."""
    brightness: Rate = 0.1
    contrast: Rate = 0.1
    depth_noise: NonNegative = 0.01
    """A standard deviation, as a share of the range."""


@dataclass(frozen=True)
class TrainingConfig:
    """A backbone first adapts its stem, its first two stages and the head, and is then trained whole."""

    adapt_epochs: Count = 300
    whole_epochs: Count = 150
    per_video: Size = 32
    """Clips from each training video in an epoch."""
    balanced: bool = True
    """Whether each class of a video is drawn as often, however short it is."""
    batch: Size = 16
    dropout: Rate = 0.5
    adapt: Optimiser = field(default_factory=lambda: Optimiser(1e-2, 1e-5, "cosine", momentum=0.9))
    whole: Optimiser = field(default_factory=lambda: Optimiser(1e-4, 1e-5, momentum=0.9))


@dataclass(frozen=True)
class LateConfig:
    """Late fusion: three dense layers on the features of frozen backbones."""

    widths: tuple[Size, Size] = (1024, 256)
    dropout: Rate = 0.5
    steps: Size = 2000
    batch: Size = 64
    optimiser: Optimiser = field(default_factory=lambda: Optimiser(1e-2, 1e-5, "cosine", momentum=0.9))


@dataclass(frozen=True)
class SensorsOptions:
    """Actions in the operating room, from colour, depth and infrared."""

    data: DataConfig = field(
        default_factory=lambda: DataConfig(("video", "depth"), 4.0, protocol="k-fold", k=4, validate=True, score_hz=1.0)
    )
    fusion: Literal["late", "early", "blend"] = "late"
    """Of several streams. early is colour and depth as four channels, and blend is depth over infrared."""
    clips: ClipsConfig = field(default_factory=ClipsConfig)
    weights: WeightsConfig = field(default_factory=WeightsConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    late: LateConfig = field(default_factory=LateConfig)
    save_features: bool = False
    """Whether to write RUN/features, a dataset of clip features for the temporal models."""
    precision: Precision = "auto"
    """Of activations. auto is float32 on a CPU, bfloat16 on accelerators that have it, and float16 on the others."""

    @property
    def modalities(self) -> list[str]:
        """There is a backbone for each. These are keys of MODALITY_STREAMS."""
        if self.fusion != "late":
            return ["rgbd" if self.fusion == "early" else "depth_ir"]
        return [
            name for name, streams in MODALITY_STREAMS.items() if len(streams) == 1 and streams[0] in self.data.streams
        ]

    @property
    def weights_field(self) -> str:
        """The field of `weights` that applies to the backbone."""
        if self.clips.backbone is None:
            return USUAL_BACKBONE if self.weights.other in (None, USUAL_WEIGHTS) else "other"
        return self.clips.backbone if hasattr(self.weights, self.clips.backbone) else "other"

    @property
    def backbone_choice(self) -> BackboneChoice:
        weights_option = f"weights.{self.weights_field}"
        return BackboneChoice(self, "clips", weights_option, USUAL_BACKBONE, self.clips.crop, clips_allowed=True)

    def last_phase(self, modality: str) -> str:
        """The name of the stage whose variables a modality's backbone predicts with."""
        return modality if self.training.whole_epochs else f"{modality}-adapt"

    @property
    def answer_every(self) -> int:
        """Frames from one prediction to the next. It predicts at the rate that it is scored at."""
        return max(round(self.data.hz / (self.data.score_hz or self.data.hz)), 1)
