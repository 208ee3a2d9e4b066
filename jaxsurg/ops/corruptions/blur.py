"""Blurs."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.ops.corruptions.filters import bell, filter_matrix, linear_matrix, separable, smoothed


def gaussian(x: Array, _: PRNGKeyArray, sigma: float) -> Array:
    return smoothed(x, sigma)


def defocus(x: Array, _: PRNGKeyArray, settings: tuple[int, float]) -> Array:
    """A disc with a soft edge, as a sum of separable filters: it has few distinct rows, and so a low rank."""
    (radius, softness), reach = settings, max(settings[0], 8)
    disc = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]) <= radius
    soften = filter_matrix(bell(softness, 1 if radius <= 8 else 2), len(disc), "reflect")
    downs, weights, acrosses = np.linalg.svd(soften @ (disc / disc.sum()) @ soften.T)
    terms = [
        separable(x, filter_matrix(weight * down, x.shape[0], "reflect"), filter_matrix(across, x.shape[1], "reflect"))
        for down, weight, across in zip(downs.T, weights, acrosses)
        if weight > 1e-9
    ]
    return sum(terms[1:], terms[0])


def motion(x: Array, key: PRNGKeyArray, settings: tuple[int, float]) -> Array:
    """Copies shifted one way along a line within 45 degrees of horizontal, each fainter than the last."""
    reach, angle = 2 * settings[0], jax.random.uniform(key, minval=-np.pi / 4, maxval=np.pi / 4)
    weights, padded = bell(settings[1], reach)[reach:], jnp.pad(x, [(reach, reach), (0, reach), (0, 0)], "edge")

    def add(step: Array, total: Array) -> Array:
        down, across = (jnp.round(step * part).astype(jnp.int32) for part in (jnp.sin(angle), jnp.cos(angle)))
        shifted = jax.lax.dynamic_slice(padded, (reach + down, across, 0), x.shape)
        return total + jnp.asarray(weights / weights.sum(), jnp.float32)[step] * shifted

    return jax.lax.fori_loop(0, reach + 1, add, jnp.zeros_like(x))


def glass(x: Array, key: PRNGKeyArray, settings: tuple[float, int, int]) -> Array:
    """Each pixel takes a neighbour's colour, from the last pixel to the first, and so may take one that has moved.

    Those chains are followed for all pixels at once, by doubling.
    """
    (sigma, reach, passes), (height, width) = settings, x.shape[:2]
    own, colours = np.arange(height * width), (jnp.floor(255 * smoothed(x, sigma) + 1e-3) / 255).reshape(-1, 3)
    rows, columns = np.divmod(own, width)
    moves = (rows > reach) & (rows <= height - reach) & (columns > reach) & (columns <= width - reach)
    for pass_key in jax.random.split(key, passes):
        down, across = jax.random.randint(pass_key, (2, len(own)), -reach, reach)
        source = jnp.where(moves, own + down * width + across, own)
        last = jnp.where(source > own, source, own)
        for _ in range(3):
            last = last[last]
        colours = colours[source[last]]
    return smoothed(colours.reshape(x.shape), sigma)


def _enlarged(length: int, factor: float) -> np.ndarray:
    kept = int(np.ceil(length / factor))
    return linear_matrix((length - kept) // 2 + np.arange(length) * (kept - 1) / (round(kept * factor) - 1), length)


def zoom(x: Array, _: PRNGKeyArray, settings: tuple[float, int]) -> Array:
    """The mean of the image and its enlargements about the centre."""
    step, count = settings
    return sum((separable(x, *(_enlarged(n, 1 + i * step) for n in x.shape[:2])) for i in range(count)), x) / (
        count + 1
    )
