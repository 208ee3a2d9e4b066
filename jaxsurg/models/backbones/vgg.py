"""VGG-16's convolutions (Simonyan and Zisserman 2015), numbered as in torchvision and timm."""

from collections.abc import Mapping
from typing import Any

import chex
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsurg.models.backbones.base import Backbone, register_backbone
from jaxsurg.models.backbones.state_dict import Shapes
from jaxsurg.ops.chunks import chunked_on_cpu
from jaxsurg.ops.conv import conv2d

STAGES = ((64, (0, 2)), (128, (5, 7)), (256, (10, 12, 14)), (512, (17, 19, 21)), (512, (24, 26, 28)))


def _stage(x: Array, weights: list[tuple[Array, Array]]) -> Array:
    for kernel, bias in weights:
        x = nn.relu(conv2d(x, kernel) + bias[None, None, None])
    return nn.max_pool(x, (2, 2), (2, 2))


@register_backbone("vgg16")
class VGG16(Backbone):
    """The sides of its images must be multiples of 32. It has no batch norm, so `train` changes nothing."""

    pretrained = "timm/vgg16.tv_in1k"
    flops_per_pixel = 612e3
    parameter_count = 14.7e6

    @property
    def features(self) -> int:
        return self.channels(512)

    @nn.compact
    def __call__(self, images: Float[Array, "batch height width channel"], *, train: bool, pool: bool = True) -> Array:
        chex.assert_rank(images, 4)
        x = images.astype(self.dtype)
        for width, layers in STAGES:
            inputs, outputs, weights = x.shape[3], self.channels(width), []
            for number in layers:
                shape = (3, 3, inputs, outputs)
                kernel = self.param(f"kernel{number}", nn.initializers.he_uniform(), shape).astype(x.dtype)
                bias = self.param(f"bias{number}", nn.initializers.zeros, shape[3:]).astype(x.dtype)
                weights.append((kernel, bias))
                inputs = outputs
            x = chunked_on_cpu(_stage, x, weights)
        return x.mean((1, 2), dtype=jnp.float32) if pool else x

    @classmethod
    def recognises(cls, shapes: Shapes) -> bool:
        return shapes.get("features.28.weight") == (512, 512, 3, 3) and "features.30.weight" not in shapes

    @classmethod
    def from_torch(cls, tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """The dense layers are not used."""
        params = {}
        for number in (number for _, layers in STAGES for number in layers):
            params[f"kernel{number}"] = np.ascontiguousarray(tensors[f"features.{number}.weight"].transpose(2, 3, 1, 0))
            params[f"bias{number}"] = tensors[f"features.{number}.bias"]
        return {"params": params}
