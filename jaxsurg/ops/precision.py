"""Mixing float32 parameters with half-precision activations."""

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array


def broadcast_like(values: ArrayLike, like: Array) -> Array:
    """`values` with the shape and type of `like`, such as a bias that is to be added to it.

    The gradient of a broadcast is a sum. Broadcasting before the cast keeps that sum in float32, where a half-precision
    one would stop growing after a few hundred terms.
    """
    return jnp.broadcast_to(jnp.asarray(values, jnp.float32), like.shape).astype(like.dtype)
