"""What a backbone has to declare, and how a config comes to know it by name."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, ClassVar, TypeVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array

from jaxsurg.models.backbones.state_dict import Shapes

BackboneType = TypeVar("BackboneType", bound=type["Backbone"])
STAGE_COUNT = 4


class Backbone(nn.Module):
    """Maps normalised images of (batch, height, width, channel) to features of (batch, `features`).

    With `pool=False` it gives its last feature maps instead, which are `stride` times smaller than the images.
    """

    narrowing: int | Fraction = 1
    """What its widths are divided by, for a quick run. Pretrained weights need 1."""
    dtype: DTypeLike = jnp.float32
    remat: bool = False
    """Whether blocks are computed again for the gradient, which keeps fewer activations in memory."""
    most_blocks: int | None = None
    """The most blocks in each of its stages. Pretrained weights need None."""
    early_only: bool = False
    """Whether `train` applies only to the `early_layers`, while the batch norms after them stay frozen."""
    frozen_stages: int = 0
    """How many of its first stages, with the stem before them, keep their weights and batch statistics in training."""
    last_stage: int = STAGE_COUNT
    """The stage that it ends with, counted from 1. Early stages keep finer detail, and are less tied to ImageNet."""
    normalisation: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    """The mean and standard deviation that its weights expect, if they are not `mean` and `std`."""

    takes_clips: ClassVar[bool] = False
    """Whether its input has an axis for time: (batch, time, height, width, channel)."""
    smallest_side: ClassVar[int] = 1
    """Of the images that it can take."""
    mean: ClassVar[tuple[float, ...]] = (0.485, 0.456, 0.406)
    std: ClassVar[tuple[float, ...]] = (0.229, 0.224, 0.225)
    """The normalisation of red, green and blue that its pretrained weights expect. These are ImageNet's."""
    early_layers: ClassVar[tuple[str, ...]] = ("",)
    """How the names of the layers begin that adapt first to a new kind of image. By default that is all of them."""
    layers_by_stage: ClassVar[tuple[tuple[str, ...], ...]] = ()
    """How the names of each stage's layers begin, if it heeds `frozen_stages` and `last_stage`. The stem counts with
    the first."""
    pretrained: ClassVar[str | None] = None
    """The Hugging Face model that has its usual weights."""
    download_url: ClassVar[str | None] = None
    """Where its weights are, if they come as a PyTorch file that has to be converted."""
    learning_rate_scale: ClassVar[float] = 1.0
    """The share of a ResNet's learning rate that it is fine-tuned with. More would wipe out what it has learnt."""
    version: ClassVar[int] = 1
    """Part of every cache key. Raise it when the same weights would give other features."""

    @property
    def features(self) -> int:
        """The number of channels that it ends with."""
        raise NotImplementedError

    @property
    def stride(self) -> int:
        """How many pixels of the image make one of its last feature maps."""
        return 2 ** (self.last_stage + 1)

    @property
    def flops_per_pixel(self) -> float:
        """This and `parameter_count` are rough, at full width, and serve only to estimate time and disk space."""
        return 1e5

    @property
    def parameter_count(self) -> float:
        return 25e6

    def __call__(self, images: Array, *, train: bool, pool: bool = True) -> Array:
        raise NotImplementedError

    @classmethod
    def recognises(cls, shapes: Shapes) -> bool:
        """Whether a PyTorch state dict with tensors of these names and shapes is of this backbone."""
        return False

    @classmethod
    def sizes_in(cls, shapes: Shapes) -> dict[str, Any]:
        """The values of its own fields that fit such a state dict, if it comes in several sizes."""
        return {}

    @classmethod
    def from_torch(cls, tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """Its Flax variables from a PyTorch state dict. Raises KeyError or ValueError for one that does not fit."""
        raise ValueError("this backbone has no from_torch, so it can only start from random weights")

    @classmethod
    def fitted(cls, variables: dict[str, Any], shapes: dict[str, Any]) -> dict[str, Any]:
        """What `from_torch` gave, with any variables that depend on the size of an image resized to `shapes`."""
        return variables

    @nn.nowrap
    def channels(self, full_width: int) -> int:
        """A layer's width after narrowing."""
        return max(int(full_width // self.narrowing), 1)

    @nn.nowrap
    def normalise(self, images: Array) -> Array:
        """Scales images in [0, 1] as its weights expect. A fourth channel, such as depth, is treated as grey."""
        mean, std = (
            np.array([*colours, grey][: images.shape[-1]], np.float32).reshape((1,) * (images.ndim - 1) + (-1,))
            for colours, grey in zip(self.normalisation or (self.mean, self.std), (0.45, 0.225))
        )
        return (images - mean) / std


BACKBONES: dict[str, type[Backbone]] = {}


def register_backbone(name: str) -> Callable[[BackboneType], BackboneType]:
    """A class decorator that makes every method's backbone option accept `name`."""

    def add(backbone: BackboneType) -> BackboneType:
        BACKBONES[name] = backbone
        return backbone

    return add
