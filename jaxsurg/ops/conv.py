"""Convolutions in the forms that XLA runs fastest."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsurg.ops import chunks, winograd
from jaxsurg.ops.examples import by_example, summed_over_examples
from jaxsurg.ops.pointwise import pointwise

LAYOUT = ("NHWC", "HWIO", "NHWC")
LARGE_MAP = 2**18
"""Values in a batch of feature maps, above which it overflows a core's cache."""


def kernel_shape(taps: int, channels: int, outputs: int) -> tuple[int, int, int, int]:
    """The shape of a `conv1d` kernel, with the factors of `taps` that move the least data."""
    inner = min((n for n in range(taps, 0, -1) if taps % n == 0), key=lambda n: n * channels + taps // n * outputs)
    return inner, channels, taps // inner, outputs


@partial(jax.jit, static_argnames=("dilation", "padded"))
def conv1d(
    x: Float[Array, "t c"], kernel: Float[Array, "inner c outer o"], dilation: int = 1, padded: bool = False
) -> Array:
    """A centred, zero-padded convolution over time as one matrix product. Tap g * inner + i is `kernel[i, :, g]`.

    Stacked members `vmap` over the kernel, which turns `lax.conv` into a slow grouped convolution but leaves a matrix
    product as it is. The inner taps are unfolded on the input, and the outer groups are summed afterwards. Kernels are
    stored in the order of that product, since rearranging a large one costs as much as using it.
    If `x` is `padded` already, the output is shorter by the kernel's reach.
    """
    inner, channels, outer, outputs = kernel.shape
    taps, hop = inner * outer, inner * dilation
    x = x if padded else jnp.pad(x, [(taps // 2 * dilation, (taps - 1) // 2 * dilation), (0, 0)])
    steps = len(x) - (taps - 1) * dilation
    span = steps + (outer - 1) * hop
    unfolded = jnp.concatenate([x[i * dilation : i * dilation + span] for i in range(inner)], 1)
    groups = (unfolded @ kernel.reshape(inner * channels, -1)).reshape(span, outer, outputs)
    terms = [groups[g * hop : g * hop + steps, g] for g in range(outer)]
    return sum(terms[1:], terms[0])


def _plain_conv2d(stride: int, x: Array, kernel: Array) -> Array:
    padding = [(len(kernel) // 2,) * 2] * 2
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=LAYOUT)


def _gradients_on_a_cpu(stride: int, x: Array, kernel: Array, gradient: Array) -> tuple[Array, Array]:
    """Both are written as convolutions in LAYOUT, since inside a loop XLA runs any other layout 250 times slower."""
    reach = len(kernel) // 2
    # The rows and columns at the end of the input that come after the last window's centre.
    left_over = [(side - 1) % stride for side in x.shape[1:3]]
    turned = kernel[::-1, ::-1].swapaxes(2, 3)
    padding = [(reach, reach + more) for more in left_over]
    of_x = jax.lax.conv_general_dilated(gradient, turned, (1, 1), padding, (stride,) * 2, None, LAYOUT)

    def of_kernel(x: Array, gradient: Array) -> Array:
        """The sum over the batch is that over a convolution's input channels."""
        padding = [(reach, reach - more) for more in left_over]
        # XLA would compute the layers before them again inside the transposes, ten times slower than reading them.
        x, gradient = jax.lax.optimization_barrier((x, gradient))
        images, window = x.swapaxes(0, 3), gradient.transpose(1, 2, 0, 3)
        return jax.lax.conv_general_dilated(images, window, (1, 1), padding, None, (stride,) * 2, LAYOUT)

    def in_chunks(x: Array, gradient: Array) -> Array:
        count = chunks.chunk_count(gradient) if gradient.size > LARGE_MAP else 1
        return chunks.sum_over_chunks(of_kernel, (x, gradient), count)

    return of_x, summed_over_examples(in_chunks)(x, gradient).transpose(1, 2, 0, 3)


def _conv2d_backward(stride: int, saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    def plain(x: Array, kernel: Array, gradient: Array) -> tuple[Array, Array]:
        return jax.vjp(partial(_plain_conv2d, stride), x, kernel)[1](gradient)

    return jax.lax.platform_dependent(*saved, gradient, cpu=partial(_gradients_on_a_cpu, stride), default=plain)


_conv2d = jax.custom_vjp(_plain_conv2d, nondiff_argnums=(0,))
_conv2d.defvjp(lambda stride, x, kernel: (_plain_conv2d(stride, x, kernel), (x, kernel)), _conv2d_backward)


@partial(jax.jit, static_argnames="stride")
def conv2d(x: Float[Array, "b h w c"], kernel: Float[Array, "k k c o"], stride: int = 1) -> Float[Array, "b y x o"]:
    """A convolution padded as in PyTorch, which differs from `SAME` at stride 2."""
    size, reach = len(kernel), len(kernel) // 2
    if stride == 1 and winograd.suits(x, kernel):
        return jax.lax.platform_dependent(x, kernel, cpu=winograd.conv3x3, default=partial(_conv2d, 1))
    if size == 1:
        as_product = by_example(lambda x, kernel: pointwise(x, kernel[0, 0], stride))
        return jax.lax.platform_dependent(x, kernel, cpu=as_product, default=partial(_conv2d, stride))
    if min(x.shape[1:3]) >= size:
        return _conv2d(stride, x, kernel)
    # On a CPU, XLA is 50 times slower on a map smaller than the kernel. So unfold the taps that meet any pixel.
    spans = [(side - 1) // stride * stride + 1 for side in x.shape[1:3]]
    rows, columns = (
        range(max(reach + 1 - span, 0), min(reach + side, size)) for span, side in zip(spans, x.shape[1:3])
    )
    x = jnp.pad(x, [(0, 0), (reach, reach), (reach, reach), (0, 0)])
    patches = [x[:, i : i + spans[0] : stride, j : j + spans[1] : stride] for i in rows for j in columns]
    kernel = kernel[rows.start : rows.stop, columns.start : columns.stop]
    return jnp.concatenate(patches, 3) @ kernel.reshape(-1, kernel.shape[3])


def blocked_stem(x: Float[Array, "b h w c"], kernel: Float[Array, "7 7 c o"]) -> Float[Array, "b h/2 w/2 o"]:
    """`conv2d(x, kernel, 2)` as a 4x4 convolution over 2x2 pixel blocks, with channels that fill a matrix unit."""
    # The image is padded here, since XLA would pad it once for the convolution and again for the kernel's gradient.
    x = jnp.pad(x, [(0, 0), (4, 2), (4, 2), (0, 0)])
    count, height, width, channels = x.shape
    spare = [(0, 0)] * 3 + [(0, -4 * channels % 8)]
    x = x.reshape(count, height // 2, 2, width // 2, 2, channels).transpose(0, 1, 3, 2, 4, 5)
    x = jnp.pad(x.reshape(count, height // 2, width // 2, 4 * channels), spare)
    kernel = jnp.pad(kernel, [(1, 0), (1, 0), (0, 0), (0, 0)]).reshape(4, 2, 4, 2, channels, -1)
    kernel = jnp.pad(kernel.transpose(0, 2, 5, 1, 3, 4).reshape(4, 4, -1, 4 * channels), spare)
    return jax.lax.conv_general_dilated(x, kernel.swapaxes(2, 3), (1, 1), "VALID", dimension_numbers=LAYOUT)


def stem_conv(x: Float[Array, "b h w c"], kernel: Float[Array, "7 7 c o"]) -> Float[Array, "b h/2 w/2 o"]:
    """ResNet's first convolution. A CPU has no matrix unit to fill, and runs the plain form three times as fast."""
    return jax.lax.platform_dependent(x, kernel, cpu=partial(conv2d, stride=2), default=blocked_stem)
