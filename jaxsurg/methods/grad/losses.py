"""GRAD's losses, at each time step."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jax.nn import softplus
from jaxtyping import Array, Bool, Float, Int


def calibrated_cross_entropy(log_p: Float[Array, "t c"], labels: Int[Array, "t"], strength: float) -> Array:
    """The last line of equation 15, -(1 + lambda p) log p. Its first line has the other sign."""
    log_true = (log_p * jax.nn.one_hot(labels, log_p.shape[1])).sum(1)
    return -(1 + strength * jnp.exp(log_true)) * log_true


def smoothing(log_p: Float[Array, "t c"], known: Bool[Array, "c"]) -> Array:
    """MS-TCN's squared change in log-probability since the step before, which is held fixed, clipped at 16."""
    change = log_p - stop_gradient(jnp.concatenate([log_p[:1], log_p[:-1]]))
    return jnp.where(known[None], jnp.minimum(jnp.square(change), 16), 0).sum(1) / known.sum()


def adversarial(
    discriminate: Callable, params: Any, source: Float[Array, "t a width"], target: Float[Array, "t b width"]
) -> tuple[Array, Array]:
    """The encoders' loss and the discriminator's. In the paper the source is the views, and the target kinematics.

    Equation 9 as printed is unbounded when minimised over all parameters. Here it is a two-player game: the source
    tries to pass for the target before a fixed discriminator, which learns on fixed embeddings to tell them apart.
    """
    fooled = discriminate(stop_gradient(params), source)
    judged = discriminate(params, stop_gradient(jnp.concatenate([source, target], 1)))
    signs = jnp.where(jnp.arange(judged.shape[1]) < source.shape[1], 1, -1)[None]
    return 0.5 * softplus(-fooled).sum(1), 0.5 * softplus(signs * judged).sum(1)
