"""The options of early recognition. The defaults are the `early` recipe."""

from dataclasses import dataclass, field
from typing import Literal

from jaxsurg.data.config import DataConfig
from jaxsurg.methods.backbone_choice import BackboneChoice, BackboneOptions
from jaxsurg.options import Positive, Rate, Size
from jaxsurg.training.devices import Precision
from jaxsurg.training.optimiser import Optimiser


@dataclass(frozen=True)
class EarlyModelConfig:
    """The model on the graphs."""

    kind: Literal["points", "group_residual"] = "points"
    """The paper's point transformers, or its comparison model (Zhai et al. 2023), which sees no positions."""
    nodes: Literal["both", "positions", "appearance"] = "both"
    """What a node knows of its person. It always knows its time."""
    absolute: bool = True
    """Whether (x, y, t) is among a node's features. The layers themselves see only differences of place."""
    segments: Size = 3
    layers: Size = 2
    width: Size = 128
    hidden: Size = 64
    """Of the MLPs."""
    dropout: Rate = 0.0
    """In the classifier."""
    jraph: bool = False
    """Whether the point transformers run through jraph. It gives the same results as the dense form, more slowly."""


@dataclass(frozen=True)
class AppearanceConfig(BackboneOptions):
    """A frozen backbone, from whose last map RoIAlign takes each person's features."""

    weights: str | None = "imagenet"
    """A Hugging Face model, a .safetensors file, or None for random ones. imagenet is VGG-16's or the `backbone`'s."""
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
    def backbone_choice(self) -> BackboneChoice:
        return BackboneChoice(self, "appearance", "appearance.weights", "vgg16", min(self.appearance.size))

    @property
    def steps(self) -> int:
        """In the longest prefix."""
        return round(self.observed_s * self.data.hz)
