"""Convolutions over clips of (batch, time, height, width, channel), padded as in PyTorch and strided only in space."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsurg.ops.conv import conv2d, stem_conv
from jaxsurg.ops.pointwise import pointwise


def over_time(x: Array, taps: int) -> list[Array]:
    """The clip as each tap of a centred kernel sees it."""
    padded = jnp.pad(x, [(0, 0), (taps // 2,) * 2] + [(0, 0)] * 3)
    return [padded[:, tap : tap + x.shape[1]] for tap in range(taps)]


def by_frame(function: Callable[[Array], Array], x: Array) -> Array:
    """A function of a batch of images, on every frame."""
    y = function(x.reshape(-1, *x.shape[-3:]))
    return y.reshape(*x.shape[:-3], *y.shape[1:])


def conv3d(x: Float[Array, "b t h w c"], kernel: Float[Array, "n k k c o"], stride: int = 1) -> Array:
    """As a 2-D convolution, or a matrix product, with the taps over time side by side as channels."""
    taps = len(kernel)
    x, kernel = jnp.concatenate(over_time(x, taps), 4), jnp.concatenate(jnp.unstack(kernel), 2)
    if len(kernel) == 1:
        if taps > 1:
            # XLA's GPU compiler fails if it fuses the shifted copies into a matrix product.
            x = jax.lax.optimization_barrier(x)
        return pointwise(x, kernel[0, 0], stride)
    convolve = stem_conv if (len(kernel), stride) == (7, 2) else partial(conv2d, stride=stride)
    return by_frame(lambda images: convolve(images, kernel), x)
