"""The layers that ViT and ConvNeXt share."""

from functools import partial

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from jaxsurg.models.layers import uniform
from jaxsurg.ops.fusion import stored_both_ways
from jaxsurg.ops.precision import broadcast_like

LayerNorm = partial(nn.LayerNorm, epsilon=1e-6, use_fast_variance=False)
"""It computes in float32, whatever its `dtype` is, and subtracts the mean before it squares, as PyTorch does."""


def gelu(x: Array) -> Array:
    """The exact form, which pretrained weights expect."""
    return stored_both_ways(x * (0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5)))


class PatchEmbedding(nn.Module):
    """A convolution whose stride is its size, as one matrix product. Pixels past the last whole patch are dropped."""

    width: int
    patch: int

    @nn.compact
    def __call__(self, x: Float[Array, "batch y x channel"]) -> Float[Array, "batch row column width"]:
        patch, (count, height, width, channels) = self.patch, x.shape
        rows, columns, inputs = height // patch, width // patch, patch * patch * channels
        x = x[:, : rows * patch, : columns * patch].reshape(count, rows, patch, columns, patch * channels)
        patches = x.swapaxes(2, 3).reshape(count, rows, columns, inputs)
        kernel = self.param("kernel", uniform(inputs), (patch, patch, channels, self.width))
        y = patches @ kernel.reshape(inputs, self.width).astype(x.dtype)
        return y + broadcast_like(self.param("bias", nn.initializers.zeros, (self.width,)), y)
