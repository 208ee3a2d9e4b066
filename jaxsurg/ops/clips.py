"""Convolutions over clips of (batch, time, height, width, channel), padded as in PyTorch and strided only in space."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsurg.ops.conv import LAYOUT, conv2d, stem_conv


def _over_time(x: Array, taps: int) -> list[Array]:
    """The clip as each tap of a centred kernel sees it."""
    padded = jnp.pad(x, [(0, 0), (taps // 2,) * 2] + [(0, 0)] * 3)
    return [padded[:, tap : tap + x.shape[1]] for tap in range(taps)]


def by_frame(function: Callable[[Array], Array], x: Array) -> Array:
    """A function of a batch of images, on every frame."""
    y = function(x.reshape(-1, *x.shape[2:]))
    return y.reshape(*x.shape[:2], *y.shape[1:])


def conv3d(x: Float[Array, "b t h w c"], kernel: Float[Array, "n k k c o"], stride: int = 1) -> Array:
    """As a 2-D convolution, or a matrix product, with the taps over time side by side as channels."""
    x, kernel = jnp.concatenate(_over_time(x, len(kernel)), 4), jnp.concatenate(jnp.unstack(kernel), 2)
    if len(kernel) == 1:
        x = x[:, :, ::stride, ::stride]
        return (x.reshape(-1, x.shape[4]) @ kernel[0, 0]).reshape(*x.shape[:4], -1)
    convolve = stem_conv if (len(kernel), stride) == (7, 2) else partial(conv2d, stride=stride)
    return by_frame(lambda images: convolve(images, kernel), x)


def _windows(x: Array, shape: tuple[int, ...], stride: int) -> list[Array]:
    padded, (steps, height, width) = jnp.pad(x, [(0, 0), *((n // 2,) * 2 for n in shape), (0, 0)]), x.shape[1:4]
    return [padded[:, a : a + steps, i : i + height : stride, j : j + width : stride] for a, i, j in np.ndindex(shape)]


def depthwise_by_slices(x: Array, kernel: Array, stride: int) -> Array:
    """A sum of shifted copies, which fuses into one pass."""
    weights = kernel.reshape(-1, 1, 1, 1, 1, kernel.shape[3])
    terms = [window * weights[tap] for tap, window in enumerate(_windows(x, kernel.shape[:3], stride))]
    return sum(terms[1:], terms[0])


def depthwise_by_frames(x: Array, kernel: Array, stride: int) -> Array:
    """A 2-D depthwise convolution for each tap over time. Accelerators have fast kernels for those, and none in 3-D."""

    def convolve(weights: Array, images: Array) -> Array:
        padding, channels = [(len(weights) // 2,) * 2] * 2, images.shape[3]
        return jax.lax.conv_general_dilated(
            images, weights[:, :, None], (stride,) * 2, padding, None, None, LAYOUT, channels
        )

    terms = [
        _over_time(by_frame(partial(convolve, w), x), len(kernel))[tap] for tap, w in enumerate(jnp.unstack(kernel))
    ]
    return sum(terms[1:], terms[0])


def depthwise(x: Float[Array, "b t h w c"], kernel: Float[Array, "n k k c"], stride: int = 1) -> Array:
    by_slices, by_frames = (partial(f, stride=stride) for f in (depthwise_by_slices, depthwise_by_frames))
    if kernel.shape[1] == 1:
        return by_slices(x, kernel)
    return jax.lax.platform_dependent(x, kernel, cpu=by_slices, default=by_frames)
