"""Standardising kinematics over nearby steps."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsurg.models.streaming import recent_mean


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
            count = jnp.maximum(valid.sum(), 1)
            mean = x.sum(0, keepdims=True, where=valid[:, None]) / count
            variance = jnp.square(x - mean).sum(0, keepdims=True, where=valid[:, None]) / count
        return jnp.arcsinh(2 * (x - mean) * jax.lax.rsqrt(variance + 1e-2)) / 1.2
