"""Dropout that spends few random bits, since drawing them costs more than a small layer does."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, PRNGKeyArray


@partial(jax.jit, static_argnames=("rate", "shape", "dtype"))
def dropout_scale(key: PRNGKeyArray, rate: float, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Factors that drop a share `rate` of an array, rounded to 1/256, and keep its expected value.

    A row's factors do not depend on how many rows follow, so padding the leading axis changes nothing.
    """
    bits = 1 if rate == 0.5 else 8
    levels, per_row = 2**bits, math.prod(shape[1:])
    dropped = min(round(rate * levels), levels - 1)
    words = jax.random.bits(key, (shape[0], math.ceil(per_row * bits / 32), 1), jnp.uint32)
    draws = (words >> jnp.arange(0, 32, bits, dtype=jnp.uint32)[None, None]) & (levels - 1)
    kept = draws.reshape(shape[0], -1)[:, :per_row].reshape(shape) >= dropped
    return kept.astype(dtype) * (levels / (levels - dropped))
