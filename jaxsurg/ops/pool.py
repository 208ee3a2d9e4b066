"""ResNet's max pool, with a gradient that gathers by saved argmax instead of XLA's slow select-and-scatter."""

import jax
import jax.numpy as jnp
from jaxtyping import Array


@jax.custom_vjp
def max_pool(x: Array) -> Array:
    """A 3x3 max pool with stride 2 and padding 1, over (batch, height, width, channel) of even height and width."""
    return _forward(x)[0]


def _forward(x: Array) -> tuple[Array, Array]:
    height, width = x.shape[1:3]
    padded = jnp.pad(x, [(0, 0), (1, 0), (1, 0), (0, 0)], constant_values=-jnp.inf)
    best, *others = (padded[:, i : i + height - 1 : 2, j : j + width - 1 : 2] for i in range(3) for j in range(3))
    winner = jnp.zeros(best.shape, jnp.int8)
    for tap, value in enumerate(others, 1):
        winner = jnp.where(value > best, jnp.int8(tap), winner)
        best = jnp.maximum(best, value)
    return best, winner


def _backward(winner: Array, gradient: Array) -> tuple[Array]:
    count, height, width, channels = gradient.shape

    def share(tap: int, down: int = 0, right: int = 0) -> Array:
        won = jnp.where(winner == tap, gradient, 0)
        return jnp.pad(won, [(0, 0), (0, down), (0, right), (0, 0)])[:, down:, right:]

    # A pixel in an even row and column lies in one window; an odd row or column adds the next window along.
    even = jnp.stack([share(4), share(5) + share(3, 0, 1)], 3)
    odd = jnp.stack([share(7) + share(1, 1), share(8) + share(6, 0, 1) + share(2, 1) + share(0, 1, 1)], 3)
    return (jnp.stack([even, odd], 2).reshape(count, 2 * height, 2 * width, channels),)


max_pool.defvjp(_forward, _backward)
