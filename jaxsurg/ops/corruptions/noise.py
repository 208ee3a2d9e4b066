"""Noise, independent for each value."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.ops.corruptions.filters import grey_levels

QUANTILES = 4096


def gaussian(x: Array, key: PRNGKeyArray, sigma: Array) -> Array:
    return x + sigma * jax.random.normal(key, x.shape)


def prepare_shot(photons: int, _: tuple[int, int]) -> tuple[np.ndarray, float]:
    """Tabulates the quantiles of the photon count at each grey level. White gives `photons` on average."""
    from scipy.special import pdtr

    below = pdtr(np.arange(photons + 1), photons * np.arange(256)[:, None] / 255)
    table = np.array([row.searchsorted((np.arange(QUANTILES) + 0.5) / QUANTILES) for row in below], np.uint8)
    return table.ravel(), float(photons)


def shot(x: Array, key: PRNGKeyArray, settings: tuple[Array, Array]) -> Array:
    """Poisson counts, from a table of each grey level's quantiles. Sampling by rejection takes far longer."""
    table, photons = settings
    return table[grey_levels(x) * QUANTILES + jax.random.bits(key, x.shape) % QUANTILES] / photons


def impulse(x: Array, key: PRNGKeyArray, share: Array) -> Array:
    draw = jax.random.uniform(key, x.shape)
    return jnp.where(draw < share, draw < share / 2, x)


def speckle(x: Array, key: PRNGKeyArray, sigma: Array) -> Array:
    return x * (1 + sigma * jax.random.normal(key, x.shape))
