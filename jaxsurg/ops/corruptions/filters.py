"""Linear filters and resampling along each axis, as matrices that are built on the host."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array


def separable(x: Array, down: np.ndarray, across: np.ndarray) -> Array:
    """Applies matrices of (output, input) to the first two axes."""
    return jnp.einsum(
        "yh,hw...,xw->yx...", down.astype(np.float32), x, across.astype(np.float32), optimize=[(0, 1), (0, 1)]
    )


def filter_matrix(taps: np.ndarray, length: int, edges: str) -> np.ndarray:
    """`edges` is a mode of `np.pad`."""
    sources, matrix = np.pad(np.arange(length), len(taps) // 2, edges), np.zeros((length, length))  # type: ignore[call-overload]
    for tap, weight in enumerate(taps):
        np.add.at(matrix, (np.arange(length), sources[tap : tap + length]), weight)
    return matrix


def bell(sigma: float, reach: int) -> np.ndarray:
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return taps / taps.sum()


def smoothed(x: Array, sigma: float | tuple[float, float], edges: str = "edge", truncate: float = 4.0) -> Array:
    sigmas = np.broadcast_to(sigma, 2).tolist()
    return separable(x, *(filter_matrix(bell(s, int(truncate * s + 0.5)), n, edges) for s, n in zip(sigmas, x.shape)))


def linear_matrix(places: np.ndarray, length: int) -> np.ndarray:
    """Linear interpolation at `places`."""
    return np.maximum(1 - np.abs(places.clip(0, length - 1)[:, None] - np.arange(length)), 0)


def neighbours(x: Array, edges: str = "edge") -> list[list[Array]]:
    """The image as each place of a 3x3 kernel sees it."""
    padded, (height, width) = jnp.pad(x, 1, edges), x.shape
    return [[padded[i : i + height, j : j + width] for j in range(3)] for i in range(3)]
