"""Inputs relative to nearby steps, which hides what is particular to one surgeon or one camera."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from jaxsurg.models.layers import dropout_factors
from jaxsurg.models.streaming import local_change, local_mean, recent_mean

MEAN_SCALE = 0.25
MEAN_DROPOUT = 0.5
"""A window's mean features mostly say which recording it is from. So they count for less, and are often hidden."""


class LocalStandardisation(nn.Module):
    """Standardises over the whole sequence, or over each time's last `steps`, and draws the tails in.

    That hides a surgeon's habitual range. Velocities are mostly small and sometimes large.
    """

    steps: int | None

    @nn.compact
    def __call__(self, x: Float[Array, "t c"], valid: Bool[Array, "t"]) -> Float[Array, "t c"]:
        if self.steps:
            mean, squares = jnp.split(recent_mean(self, "moments", jnp.hstack([x, x * x]), valid, self.steps)[0], 2, 1)
            variance = jnp.maximum(squares - mean * mean, 0)
        else:
            mean = local_mean(self, "mean", x, valid, None)
            variance = local_mean(self, "variance", jnp.square(x - mean), valid, None)
        return jnp.arcsinh(2 * (x - mean) * jax.lax.rsqrt(variance + 1e-2)) / 1.2


class RelativeFeatures(nn.Module):
    """Projects video features, and splits them into their local mean, their deviation from it, and their change.

    The deviation is free of the background and the lighting, and the change shows motion. The mean is kept because it
    alone tells apart phases that last longer than a window. It is over the whole sequence or, in a causal model, over
    each time's last `steps`.
    """

    width: int
    dropout: float
    """Drops a feature for the whole sequence. Dropout that differed from step to step would look like motion."""
    steps: int | None
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "t c"], present: Bool[Array, "t"], train: bool) -> Float[Array, "t parts"]:
        channels = x.shape[1]
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (channels, self.width))
        kept = dropout_factors(self, self.dropout, (1, channels), jnp.float32)
        x = (x.astype(self.dtype) @ (kernel * kept.T).astype(self.dtype)).astype(jnp.float32)

        mean = local_mean(self, "mean", x, present, self.steps)
        mean_factor = MEAN_SCALE * dropout_factors(self, MEAN_DROPOUT if train else 0.0, (1, 1), jnp.float32)
        change = local_change(self, "change", x, present, causal=self.steps is not None)
        parts = jnp.broadcast_to(mean * mean_factor, x.shape), x - mean, change
        return jnp.where(present[:, None], jnp.hstack(parts), 0)
