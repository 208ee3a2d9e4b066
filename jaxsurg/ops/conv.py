"""Convolutions in the forms that XLA runs fastest."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

UNFOLDED_TAPS = 8


def conv1d(x: Float[Array, "t c"], kernel: Float[Array, "k c o"], dilation: int = 1) -> Float[Array, "t o"]:
    """A centred, zero-padded convolution over time, as one matrix product.

    Stacked members `vmap` over the kernel, which turns `lax.conv` into a slow grouped convolution but leaves a matrix
    product as it is. A few taps are unfolded on the input, and the groups of taps are summed afterwards.
    """
    (taps, channels, outputs), steps = kernel.shape, len(x)
    inner = min(taps, UNFOLDED_TAPS)
    outer = -(-taps // inner)
    kernel = jnp.pad(kernel, [(0, outer * inner - taps), (0, 0), (0, 0)]).reshape(outer, inner * channels, outputs)
    x = jnp.pad(x, [(taps // 2 * dilation, (outer * inner - 1 - taps // 2) * dilation), (0, 0)])
    hop = inner * dilation
    span = steps + (outer - 1) * hop
    unfolded = jnp.concatenate([x[i * dilation : i * dilation + span] for i in range(inner)], 1)
    groups = jnp.einsum("tk,gko->tgo", unfolded, kernel)
    terms = [groups[g * hop : g * hop + steps, g] for g in range(outer)]
    return sum(terms[1:], terms[0])


def conv2d(x: Float[Array, "b h w c"], kernel: Float[Array, "k k c o"], stride: int = 1) -> Float[Array, "b y x o"]:
    """A convolution padded as in PyTorch, which differs from `SAME` at stride 2."""
    padding = [(len(kernel) // 2,) * 2] * 2
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def stem_conv(x: Float[Array, "b h w c"], kernel: Float[Array, "7 7 c o"]) -> Float[Array, "b h/2 w/2 o"]:
    """`conv2d(x, kernel, 2)` as a 4x4 convolution over 2x2 pixel blocks, with channels that fill a matrix unit."""
    count, height, width, channels = x.shape
    spare = [(0, 0)] * 3 + [(0, -4 * channels % 8)]
    x = x.reshape(count, height // 2, 2, width // 2, 2, channels).transpose(0, 1, 3, 2, 4, 5)
    x = jnp.pad(x.reshape(count, height // 2, width // 2, 4 * channels), spare)
    kernel = jnp.pad(kernel, [(1, 0), (1, 0), (0, 0), (0, 0)]).reshape(4, 2, 4, 2, channels, -1)
    kernel = jnp.pad(kernel.transpose(0, 2, 5, 1, 3, 4).reshape(4, 4, -1, 4 * channels), spare)
    return jax.lax.conv_general_dilated(
        x, kernel.swapaxes(2, 3), (1, 1), [(2, 1)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
