"""VGG-16's convolutions (Simonyan and Zisserman 2015), numbered as in torchvision and timm."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxsurg.ops.chunks import chunked_on_cpu
from jaxsurg.ops.conv import conv2d

STAGES = ((64, (0, 2)), (128, (5, 7)), (256, (10, 12, 14)), (512, (17, 19, 21)), (512, (24, 26, 28)))


def _stage(x: Array, weights: list[tuple[Array, Array]]) -> Array:
    for kernel, bias in weights:
        x = nn.relu(conv2d(x, kernel) + bias[None, None, None])
    return nn.max_pool(x, (2, 2), (2, 2))


class VGG16(nn.Module):
    """Images to maps of a 32nd of their size."""

    narrowing: int = 1
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "b h w 3"]) -> Float[Array, "b y x c"]:
        x = images.astype(self.dtype)
        for width, layers in STAGES:
            inputs, outputs, weights = x.shape[3], width // self.narrowing, []
            for number in layers:
                shape = (3, 3, inputs, outputs)
                kernel = self.param(f"kernel{number}", nn.initializers.he_uniform(), shape).astype(x.dtype)
                bias = self.param(f"bias{number}", nn.initializers.zeros, shape[3:]).astype(x.dtype)
                weights.append((kernel, bias))
                inputs = outputs
            x = chunked_on_cpu(_stage, x, weights)
        return x


def from_torch(tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Raises KeyError for a missing tensor. The dense layers are not used."""
    params = {}
    for number in (number for _, layers in STAGES for number in layers):
        params[f"kernel{number}"] = np.ascontiguousarray(tensors[f"features.{number}.weight"].transpose(2, 3, 1, 0))
        params[f"bias{number}"] = tensors[f"features.{number}.bias"]
    return {"params": params}
