"""Blurs."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.ops.corruptions.filters import (
    bell,
    filter_matrix,
    gaussian_filter,
    linear_matrix,
    separable,
    sum_of_separable,
)


def gaussian(x: Array, _: PRNGKeyArray, matrices: tuple[Array, Array]) -> Array:
    return separable(x, *matrices)


def prepare_defocus(parameters: tuple[int, float], size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, int]:
    """Writes a disc with a soft edge as a sum of separable filters. It has few distinct rows, and so a low rank."""
    radius, softness = parameters
    reach = max(radius, 8)
    disc = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]) <= radius
    soften = filter_matrix(bell(softness, 1 if radius <= 8 else 2), len(disc), "reflect")
    down_taps, weights, across_taps = np.linalg.svd(soften @ (disc / disc.sum()) @ soften.T)
    rank = int(np.sum(weights > 1e-9))
    downs = [filter_matrix(weights[term] * down_taps[:, term], size[0], "reflect") for term in range(rank)]
    acrosses = [filter_matrix(across_taps[term], size[1], "reflect") for term in range(rank)]
    return np.stack(downs), np.stack(acrosses), rank


def defocus(x: Array, _: PRNGKeyArray, settings: tuple[Array, Array, Array]) -> Array:
    """Convolves the image with a disc."""
    return sum_of_separable(x, *settings)


def prepare_motion(parameters: tuple[int, float], _: tuple[int, int]) -> tuple[np.ndarray, int]:
    """Gives the weight of each shifted copy, from one half of a Gaussian, and the number of copies."""
    radius, sigma = parameters
    reach = 2 * radius
    weights = bell(sigma, reach)[reach:]
    return weights / weights.sum(), len(weights)


def motion(x: Array, key: PRNGKeyArray, settings: tuple[Array, Array]) -> Array:
    """Copies shifted one way along a line within 45 degrees of horizontal, each fainter than the last."""
    weights, copies = settings
    angle = jax.random.uniform(key, minval=-np.pi / 4, maxval=np.pi / 4)
    margin = len(weights) - 1  # This is the longest shift at any severity.
    padded = jnp.pad(x, [(margin, margin), (0, margin), (0, 0)], "edge")

    def add_copy(step: Array, total: Array) -> Array:
        down, across = (jnp.round(step * part).astype(jnp.int32) for part in (jnp.sin(angle), jnp.cos(angle)))
        return total + weights[step] * jax.lax.dynamic_slice(padded, (margin + down, across, 0), x.shape)

    return jax.lax.fori_loop(0, copies, add_copy, jnp.zeros_like(x))


def prepare_glass(parameters: tuple[float, int, int], size: tuple[int, int]) -> tuple:
    """Replaces the blur's sigma with its matrices."""
    sigma, reach, passes = parameters
    return gaussian_filter(sigma, size), reach, passes


def glass(x: Array, key: PRNGKeyArray, settings: tuple) -> Array:
    """Each pixel takes a neighbour's colour, from the last pixel to the first, and so may take one that has moved.

    Those chains are followed for all pixels at once, by doubling.
    """
    blur, reach, passes = settings
    height, width = x.shape[:2]
    own = jnp.arange(height * width)
    rows, columns = jnp.divmod(own, width)
    moves = (rows > reach) & (rows <= height - reach) & (columns > reach) & (columns <= width - reach)

    def shuffle(index: Array, colours: Array) -> Array:
        down, across = jax.random.randint(jax.random.fold_in(key, index), (2, len(own)), -reach, reach)
        source = jnp.where(moves, own + down * width + across, own)
        last = jnp.where(source > own, source, own)
        for _ in range(3):
            last = last[last]
        return colours[source[last]]

    colours = jnp.floor(255 * separable(x, *blur) + 1e-3) / 255
    shuffled = jax.lax.fori_loop(0, passes, shuffle, colours.reshape(-1, 3))
    return separable(shuffled.reshape(x.shape), *blur)


def _enlarged(length: int, factor: float) -> np.ndarray:
    kept = int(np.ceil(length / factor))
    return linear_matrix((length - kept) // 2 + np.arange(length) * (kept - 1) / (round(kept * factor) - 1), length)


def prepare_zoom(parameters: tuple[float, int], size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, int]:
    """Builds the matrices of `count` enlargements, whose factors start at 1 and are `step` apart."""
    step, count = parameters
    downs, acrosses = (np.stack([_enlarged(length, 1 + i * step) for i in range(count)]) for length in size)
    return downs, acrosses, count


def zoom(x: Array, _: PRNGKeyArray, settings: tuple[Array, Array, Array]) -> Array:
    """The mean of the image and its enlargements about the centre."""
    downs, acrosses, count = settings
    return (x + sum_of_separable(x, downs, acrosses, count)) / (count + 1)
