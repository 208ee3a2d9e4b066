"""Noise, independent for each value."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

QUANTILES = 4096


def gaussian(x: Array, key: PRNGKeyArray, sigma: float) -> Array:
    return x + sigma * jax.random.normal(key, x.shape)


def shot(x: Array, key: PRNGKeyArray, photons: float) -> Array:
    """Poisson counts, from a table of each grey level's quantiles. Sampling by rejection takes far longer."""
    from scipy.special import pdtr

    below = pdtr(np.arange(photons + 1), photons * np.arange(256)[:, None] / 255)
    table = np.array([row.searchsorted((np.arange(QUANTILES) + 0.5) / QUANTILES) for row in below], np.uint8)
    places = jnp.round(255 * x).astype(jnp.uint32) * QUANTILES + jax.random.bits(key, x.shape) % QUANTILES
    return jnp.asarray(table.ravel())[places] / jnp.float32(photons)


def impulse(x: Array, key: PRNGKeyArray, share: float) -> Array:
    draw = jax.random.uniform(key, x.shape)
    return jnp.where(draw < share, draw < share / 2, x)


def speckle(x: Array, key: PRNGKeyArray, sigma: float) -> Array:
    return x * (1 + sigma * jax.random.normal(key, x.shape))
