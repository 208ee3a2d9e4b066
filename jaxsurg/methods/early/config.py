"""The options of early recognition. The defaults are the `early` recipe."""

from dataclasses import dataclass, field
from typing import Literal

from jaxsurg.data.config import DataConfig
from jaxsurg.models.early import EarlyModelConfig
from jaxsurg.options import Positive, Rate, Size
from jaxsurg.training.devices import Precision
from jaxsurg.training.optimiser import Optimiser

PRETRAINED = {"vgg16": "timm/vgg16.tv_in1k", "resnet18": "timm/resnet18.tv_in1k", "resnet50": "timm/resnet50.a1_in1k"}


@dataclass(frozen=True)
class AppearanceConfig:
    """A frozen backbone, from whose last map RoIAlign takes each person's features."""

    backbone: Literal["vgg16", "resnet18", "resnet50"] = "vgg16"
    weights: str | None = "imagenet"
    """imagenet, a Hugging Face model or a local .safetensors file. None is random weights."""
    size: tuple[Size, Size] = (192, 256)
    """Height and width that frames are cached at: an eighth of 4D-OR's."""
    bins: Size = 5
    narrowing: Size = 1
    """What the network's widths are divided by. Pretrained weights need 1."""


@dataclass(frozen=True)
class TrainingConfig:
    epochs: Size = 40
    batch: Size = 4
    """Instances of a process in a step, each with all its prefixes."""
    optimiser: Optimiser = field(default_factory=lambda: Optimiser(1e-3, schedule="cosine", warmup=0.05))


@dataclass(frozen=True)
class EarlyOptions:
    """Naming a process from the people in its first seconds."""

    data: DataConfig = field(
        default_factory=lambda: DataConfig(("video", "boxes"), 1.0, protocol="all-pairs", validate=True)
    )
    observed_s: Positive = 30.0
    """The longest prefix."""
    confident: Rate = 0.9
    """The probability at which an answer counts as confident."""
    appearance: AppearanceConfig = field(default_factory=AppearanceConfig)
    model: EarlyModelConfig = field(default_factory=EarlyModelConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    precision: Precision = "auto"
    """Of activations. auto is float32 on a CPU, bfloat16 on accelerators that have it, and float16 on the others."""

    @property
    def steps(self) -> int:
        """In the longest prefix."""
        return round(self.observed_s * self.data.hz)
