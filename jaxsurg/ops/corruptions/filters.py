"""Linear filters and resampling along each axis, as matrices that are built on the host."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

Matrix = Array | np.ndarray
"""It is a NumPy array where the host builds it, and a JAX array once it has been passed to a compiled program."""


def separable(x: Array, down: Matrix, across: Matrix) -> Array:
    """Applies matrices of (output, input) to the first two axes."""
    filtered = _filter_first_axis(_filter_first_axis(x, down), across)
    return jnp.moveaxis(filtered, (-2, -1), (0, 1))


def _filter_first_axis(x: Array, matrix: Matrix) -> Array:
    """Applies a matrix of (output, input) to the first axis, which becomes the last axis of the result."""
    return _filter_rows(jnp.moveaxis(x, 0, -1), jnp.asarray(matrix, jnp.float32))


@jax.custom_batching.custom_vmap
def _filter_rows(x: Array, matrix: Array) -> Array:
    """Computes `x @ matrix.T` as one product of two matrices, however many leading axes `x` has.

    The barriers stop XLA from fusing reshapes and transposes into the product. Its GPU compiler can fail to divide
    such a fusion into tiles, and on a CPU the fusion is slower.
    """
    rows = jax.lax.optimization_barrier(x.reshape(-1, x.shape[-1]))
    product = jax.lax.optimization_barrier(jnp.inner(rows, matrix))
    return product.reshape(*x.shape[:-1], len(matrix))


@_filter_rows.def_vmap
def _filter_rows_of_batch(_: int, is_batched: list[bool], x: Array, matrix: Array) -> tuple[Array, bool]:
    """Under `vmap`, the batch is one more leading axis of `x`, so the product stays two-dimensional."""
    assert is_batched == [True, False], "All images of a batch must share the matrix."
    return _filter_rows(x, matrix), True


def sum_of_separable(x: Array, downs: Array, acrosses: Array, count: Array) -> Array:
    """Sums the results of the first `count` pairs of matrices. The rest are padding, and take no time."""

    def add_term(index: Array, total: Array) -> Array:
        return total + separable(x, downs[index], acrosses[index])

    return jax.lax.fori_loop(0, count, add_term, jnp.zeros_like(x))


def filter_matrix(taps: np.ndarray, length: int, edges: str) -> np.ndarray:
    """`edges` is a mode of `np.pad`."""
    sources, matrix = np.pad(np.arange(length), len(taps) // 2, edges), np.zeros((length, length))  # type: ignore[call-overload]
    for tap, weight in enumerate(taps):
        np.add.at(matrix, (np.arange(length), sources[tap : tap + length]), weight)
    return matrix


def bell(sigma: float, reach: int) -> np.ndarray:
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return taps / taps.sum()


def gaussian_filter(
    sigma: float | tuple[float, float], size: tuple[int, ...], edges: str = "edge", truncate: float = 4.0
) -> tuple[np.ndarray, ...]:
    """Builds the two matrices with which `separable` blurs an image of this height and width."""
    sigmas = np.broadcast_to(sigma, 2).tolist()
    return tuple(filter_matrix(bell(s, int(truncate * s + 0.5)), length, edges) for s, length in zip(sigmas, size))


def smoothed(x: Array, sigma: float | tuple[float, float], edges: str = "edge", truncate: float = 4.0) -> Array:
    """Applies a Gaussian blur that is the same at every severity, so its matrices are constants of the program."""
    return separable(x, *gaussian_filter(sigma, x.shape[:2], edges, truncate))


def grey_levels(x: Array) -> Array:
    """Gives the level, from 0 to 255, of each value of an image in [0, 1], for use as an index into a table."""
    return jnp.round(255 * x).astype(jnp.uint32)


def linear_matrix(places: np.ndarray, length: int) -> np.ndarray:
    """Linear interpolation at `places`."""
    return np.maximum(1 - np.abs(places.clip(0, length - 1)[:, None] - np.arange(length)), 0)


def neighbours(x: Array, edges: str = "edge") -> list[list[Array]]:
    """The image as each place of a 3x3 kernel sees it."""
    padded, (height, width) = jnp.pad(x, 1, edges), x.shape
    return [[padded[i : i + height, j : j + width] for j in range(3)] for i in range(3)]
