"""X3D's depthwise convolution over (batch, time, height, width, channel). XLA's own 3-D form is slow everywhere."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsurg.ops.clips import by_frame, over_time
from jaxsurg.ops.conv import LAYOUT
from jaxsurg.ops.examples import summed_over_examples
from jaxsurg.ops.precision import broadcast_like


def _total(terms: list[Array]) -> Array:
    return sum(terms[1:], terms[0])


def _padded(x: Array, margins: tuple[int, ...]) -> Array:
    """Written into zeros, since XLA would compute a plain pad, and all before it, again for every tap."""
    shape = np.add(x.shape, 2 * np.array([0, *margins, 0]))
    return jax.lax.dynamic_update_slice(jnp.zeros(shape, x.dtype), x, jax.lax.optimization_barrier((0, *margins, 0)))


def _weighted(x: Array, weights: Array) -> Array:
    return x * broadcast_like(weights, x)


def _forward(x: Array, kernel: Array, stride: int) -> tuple[Array, tuple[Array, Array]]:
    padded, (steps, height, width) = _padded(x, tuple(n // 2 for n in kernel.shape[:3])), x.shape[1:4]
    terms = [
        _weighted(padded[:, a : a + steps, i : i + height : stride, j : j + width : stride], kernel[a, i, j])
        for a, i, j in np.ndindex(kernel.shape[:3])
    ]
    return _total(terms), (padded, kernel)


def _input_gradient(gradient: Array, kernel: Array, stride: int, size: tuple[int, ...]) -> Array:
    """Pixels of one place in a stride-by-stride cell meet the same taps, so each place is a small convolution."""
    (count, steps, height, width, channels), (taps, side) = gradient.shape, kernel.shape[:2]
    padded, reach = _padded(gradient, (taps // 2, side // 2, side // 2)), side // 2
    meeting = [
        [(i, reach + (place + reach - i) // stride) for i in range(side) if (place + reach - i) % stride == 0]
        for place in range(stride)
    ]

    def cell(rows: list[tuple[int, int]], columns: list[tuple[int, int]]) -> Array:
        return _total(
            [
                _weighted(padded[:, taps - 1 - a :][:, :steps, y : y + height, x : x + width], kernel[a, i, j])
                for a in range(taps)
                for i, y in rows
                for j, x in columns
            ]
        )

    cells = jnp.stack([jnp.stack([cell(rows, columns) for columns in meeting], 4) for rows in meeting], 3)
    return cells.reshape(count, steps, stride * height, stride * width, channels)[:, :, : size[0], : size[1]]


def _kernel_gradient(padded: Array, gradient: Array, shape: tuple[int, ...], stride: int) -> Array:
    """A loop over rows of pixels, whose sums stay in a core's cache. A reduction for each tap is far slower."""
    (count, steps, height, width, channels), (taps, side) = gradient.shape, shape[:2]

    def add_row(sums: list[Array], number: Array) -> tuple[list[Array], None]:
        clip, row = jnp.divmod(number, height)
        near = jax.lax.dynamic_slice(
            padded, (clip, 0, row * stride, 0, 0), (1, padded.shape[1], side, *padded.shape[3:])
        )[0]
        flowing, span = gradient[clip, :, row], (width - 1) * stride + 1
        return [
            _total(
                [total, *(_weighted(near[t : t + taps, :, j : j + span : stride], flowing[t]) for t in range(steps))]
            )
            for j, total in enumerate(sums)
        ], None

    sums = jax.lax.scan(add_row, [jnp.zeros((taps, side, width, channels))] * side, jnp.arange(count * height))[0]
    return jnp.stack(sums, 2).sum(3).astype(gradient.dtype)


def _backward(stride: int, saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    padded, kernel = saved
    size = tuple(n - kernel.shape[1] + 1 for n in padded.shape[2:4])
    of_kernel = summed_over_examples(partial(_kernel_gradient, shape=kernel.shape, stride=stride))
    return _input_gradient(gradient, kernel, stride, size), of_kernel(padded, gradient)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def by_slices(x: Array, kernel: Array, stride: int) -> Array:
    """A sum of shifted copies, which fuses into one pass."""
    return _forward(x, kernel, stride)[0]


by_slices.defvjp(_forward, _backward)


def by_frames(x: Array, kernel: Array, stride: int) -> Array:
    """A 2-D depthwise convolution for each tap over time, for which accelerators have fast kernels."""

    def convolve(weights: Array, images: Array) -> Array:
        padding, groups = [(len(weights) // 2,) * 2] * 2, images.shape[3]
        return jax.lax.conv_general_dilated(
            images, weights[:, :, None], (stride,) * 2, padding, None, None, LAYOUT, groups
        )

    if kernel.shape[1] == 1:
        return _total(
            [_weighted(shifted, w[0, 0]) for shifted, w in zip(over_time(x, len(kernel)), jnp.unstack(kernel))]
        )
    return _total(
        [over_time(by_frame(partial(convolve, w), x), len(kernel))[tap] for tap, w in enumerate(jnp.unstack(kernel))]
    )


@partial(jax.jit, static_argnames="stride")
def depthwise(x: Float[Array, "b t h w c"], kernel: Float[Array, "n k k c"], stride: int = 1) -> Array:
    """Padded as in PyTorch, and strided only in space."""
    return jax.lax.platform_dependent(
        x, kernel, cpu=lambda *a: by_slices(*a, stride), default=partial(by_frames, stride=stride)
    )
