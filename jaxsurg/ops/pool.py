"""Pooling of feature maps: ResNet's max pool, and averages on a grid.

The max pool has 3x3 windows with stride 2 and padding 1, over images of even height and width.
Its gradient gathers by the saved argmax, since XLA's own select-and-scatter is slow.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int8

from jaxsurg.ops.fusion import stored_on_cpu

CELL_PLACES = {
    (0, 0): [[4, 5], [7, 8]],
    (0, 1): [[-1, 3], [-1, 6]],
    (1, 0): [[-1, -1], [1, 2]],
    (1, 1): [[-1, -1], [-1, 0]],
}
"""The places of a 2x2 cell's pixels in its own window and in the next ones down and across. -1 is outside."""


def max_pool_with_argmax(x: Float[Array, "b h w c"]) -> tuple[Float[Array, "b y x c"], Int8[Array, "b y x c"]]:
    """Each window's maximum, and its place in the window, counted row by row from 0 to 8."""
    height, width = x.shape[1:3]
    padded = jnp.pad(x, [(0, 0), (1, 0), (1, 0), (0, 0)], constant_values=-jnp.inf)
    best, *others = (padded[:, i : i + height - 1 : 2, j : j + width - 1 : 2] for i in range(3) for j in range(3))
    argmax = jnp.zeros(best.shape, jnp.int8)
    for place, value in enumerate(others, 1):
        argmax = jnp.where(value > best, jnp.int8(place), argmax)
        best = jnp.maximum(best, value)
    return stored_on_cpu(best), stored_on_cpu(argmax)


def unpool(argmax: Int8[Array, "b y x c"], gradient: Float[Array, "b y x c"]) -> Float[Array, "b y 2 x 2 c"]:
    """Sends each window's gradient to the pixel that had its maximum. The pixels come in 2x2 cells."""

    def of_window(values: Array, down: int, across: int) -> Array:
        shifted = jnp.pad(values, [(0, 0), (0, down), (0, across), (0, 0)])[:, down:, across:]
        return shifted[:, :, None, :, None]

    terms = []
    for (down, across), places in CELL_PLACES.items():
        won = of_window(argmax, down, across) == np.array(places, np.int8).reshape(1, 1, 2, 1, 2, 1)
        terms.append(jnp.where(won, of_window(gradient, down, across), 0))
    return sum(terms[1:], terms[0])


@jax.custom_vjp
def max_pool(x: Array) -> Array:
    """Halves the height and width of (batch, height, width, channel)."""
    return max_pool_with_argmax(x)[0]


def _backward(argmax: Array, gradient: Array) -> tuple[Array]:
    count, height, width, channels = gradient.shape
    return (unpool(argmax, gradient).reshape(count, 2 * height, 2 * width, channels),)


max_pool.defvjp(max_pool_with_argmax, _backward)


def grid_features(maps: Float[Array, "b h w c"], grid: tuple[int, int]) -> Float[Array, "b features"]:
    """Feature maps, averaged around each cell of a grid and then flattened.

    Neighbouring cells overlap, so that a small shift of the camera changes the features only a little.
    """
    count, _, _, channels = maps.shape
    return jax.image.resize(maps.astype(jnp.float32), (count, *grid, channels), "linear").reshape(count, -1)
