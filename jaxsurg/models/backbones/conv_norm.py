"""The layer that every convolutional backbone here is made of."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurg.ops.chunks import CHUNK_PIXELS, chunked_on_cpu
from jaxsurg.ops.clips import by_frame
from jaxsurg.ops.norm import batch_norm
from jaxsurg.ops.pool import max_pool
from jaxsurg.ops.precision import broadcast_like

EPSILON = 1e-5
MOMENTUM = 0.9
HE_UNIFORM = nn.initializers.variance_scaling(2, "fan_out", "uniform")


def widened(weights: Array, *sizes: int) -> Array:
    """With zeros added to its last axes, up to `sizes`."""
    more = [(0, size - has) for size, has in zip(sizes, weights.shape[-len(sizes) :])]
    return jnp.pad(weights, [(0, 0)] * (weights.ndim - len(sizes)) + more) if any(n for _, n in more) else weights


def run_block(block: nn.Module, x: Array, train: bool, stride: int = 1, frozen: bool = False) -> Array:
    """`block(x, train)`. Outside training its examples are independent, so a CPU takes them a few at a time.

    A `frozen` block keeps its batch statistics, and still runs whole, since the gradient of earlier layers crosses it.
    """
    if train or block.is_initializing():
        return block(x, train and not frozen)
    unbound, variables = block.unbind()

    def apply(x: Array, variables: Any) -> Any:
        return unbound.apply(variables, x, False)

    # It is the size of the output that decides how many examples fit the cache.
    return chunked_on_cpu(apply, x, variables, CHUNK_PIXELS * stride**2)


class ConvNorm(nn.Module):
    """A convolution and its batch norm, which outside training is folded into the kernel.

    Channels may be padded with zeros to suit a matrix unit, without a change to the parameters or the result.
    """

    shape: tuple[int, ...]
    """Of the kernel, with the output channels last."""
    convolve: Callable[[Array, Array], Array]
    depthwise: bool = False
    """Whether the kernel lacks an axis for the input channels."""
    multiple: int = 1
    """What the output channels are padded to a multiple of."""
    gain: float = 1.0
    """The scale that batch norm starts with."""
    pool: bool = False
    """Whether ResNet's max pool follows."""

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        width = self.shape[-1]
        padded_width = math.ceil(width / self.multiple) * self.multiple
        kernel = widened(
            self.param("kernel", HE_UNIFORM, self.shape), *(() if self.depthwise else x.shape[-1:]), padded_width
        )
        scale = widened(self.param("scale", nn.initializers.constant(self.gain), (width,)), padded_width)
        bias = widened(self.param("bias", nn.initializers.zeros, (width,)), padded_width)
        mean = self.variable("batch_stats", "mean", jnp.zeros, (width,))
        var = self.variable("batch_stats", "var", jnp.ones, (width,))
        if not train:
            gain = scale * jax.lax.rsqrt(widened(var.value, padded_width) + EPSILON)
            y = self.convolve(x, (kernel * jnp.broadcast_to(gain, kernel.shape)).astype(x.dtype))
            if self.pool:
                y = by_frame(max_pool, y)
            return y + broadcast_like(bias - widened(mean.value, padded_width) * gain, y)
        y, batch_mean, batch_var = batch_norm(self.convolve(x, kernel.astype(x.dtype)), scale, bias, EPSILON, self.pool)
        mean.value = MOMENTUM * mean.value + (1 - MOMENTUM) * batch_mean[:width]
        var.value = MOMENTUM * var.value + (1 - MOMENTUM) * batch_var[:width]
        return y
