"""ResNet-18 (He et al. 2016), with layers named as in torchvision and timm."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxsurg.models.conv_norm import ConvNorm, run_block
from jaxsurg.ops.conv import conv2d, stem_conv
from jaxsurg.ops.fusion import relu


class BasicBlock(nn.Module):
    """Two 3x3 convolutions around a shortcut."""

    width: int
    stride: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        strided = partial(conv2d, stride=self.stride)
        y = relu(ConvNorm((3, 3, x.shape[-1], self.width), strided, name="conv1")(x, train))
        y = ConvNorm((3, 3, self.width, self.width), conv2d, name="conv2")(y, train)
        if self.stride > 1:
            x = ConvNorm((1, 1, x.shape[-1], self.width), strided, name="downsample")(x, train)
        return relu(x + y)


class ResNet18(nn.Module):
    """Images whose sides are multiples of 4, to `8 * width` pooled features."""

    width: int = 64
    dtype: DTypeLike = jnp.float32
    remat: bool = False
    """Whether blocks are computed again for the gradient, which keeps fewer activations."""
    pooled: bool = True
    """If not, it gives its last maps."""

    @nn.compact
    def __call__(self, images: Float[Array, "b h w 3"], train: bool) -> Float[Array, "b features"]:
        # ReLU commutes with the pool, and after it touches a quarter of the values.
        stem = ConvNorm((7, 7, 3, self.width), stem_conv, pool=True, name="conv1")
        x = relu(run_block(stem, images.astype(self.dtype), train, stride=2))
        kind = nn.remat(BasicBlock, static_argnums=(2,)) if self.remat else BasicBlock
        for stage in range(4):
            for block in range(2):
                stride = 2 if stage and not block else 1
                x = run_block(kind(self.width << stage, stride, name=f"layer{stage + 1}.{block}"), x, train, stride)
        return x.mean((1, 2), dtype=jnp.float32) if self.pooled else x


def from_torch(tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The variables of `ResNet18` from a PyTorch state dict. Raises KeyError for a missing tensor."""
    flat = {}
    for name in [name for name, tensor in tensors.items() if tensor.ndim == 4]:
        conv = name.removesuffix(".weight")
        norm = conv.replace("conv", "bn").replace("downsample.0", "downsample.1")
        path = conv.replace("downsample.0", "downsample").rsplit(".", 1)
        flat["params", *path, "kernel"] = tensors[name].transpose(2, 3, 1, 0)
        flat["params", *path, "scale"] = tensors[f"{norm}.weight"]
        flat["params", *path, "bias"] = tensors[f"{norm}.bias"]
        flat["batch_stats", *path, "mean"] = tensors[f"{norm}.running_mean"]
        flat["batch_stats", *path, "var"] = tensors[f"{norm}.running_var"]
    return unflatten_dict({path: np.ascontiguousarray(value, np.float32) for path, value in flat.items()})
