"""Two things that are read off a sequence's recent steps before any weights see it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsurg.models.streaming import with_past

STILL = 1e-6
"""The mean squared change of standardised features from step to step, under which video is taken to be frozen."""
STRANGE = 4.0
"""The mean square of standardised features, which is 1 in training, above which video is unlike any seen there."""
LAG = 8
FEWEST_STEPS = 4


def _recent_mean(module: nn.Module, name: str, x: Array, counted: Array, steps: int) -> tuple[Array, Array]:
    """Of the counted ones among each time's last `steps`, and how many those are."""
    marked = jnp.concatenate([jnp.where(counted[:, None], x, 0), counted[:, None].astype(x.dtype)], 1)
    sums = jax.lax.reduce_window(
        with_past(module, name, marked, steps - 1), 0.0, jax.lax.add, (steps, 1), (1, 1), "VALID"
    )
    return sums[:, :-1] / jnp.maximum(sums[:, -1:], 1), sums[:, -1]


class Relative(nn.Module):
    """Standardises over the whole sequence, or over each time's last `steps`, and draws the tails in.

    That hides a surgeon's habitual range. Velocities are mostly small and sometimes large.
    """

    steps: int | None

    @nn.compact
    def __call__(self, x: Float[Array, "t c"], valid: Bool[Array, "t"]) -> Float[Array, "t c"]:
        if self.steps:
            mean, squares = jnp.split(_recent_mean(self, "moments", jnp.hstack([x, x * x]), valid, self.steps)[0], 2, 1)
            variance = jnp.maximum(squares - mean * mean, 0)
        else:
            count = jnp.maximum(valid.sum(), 1)
            mean = x.sum(0, keepdims=True, where=valid[:, None]) / count
            variance = jnp.square(x - mean).sum(0, keepdims=True, where=valid[:, None]) / count
        return jnp.arcsinh(2 * (x - mean) * jax.lax.rsqrt(variance + 1e-2)) / 1.2


class Sound(nn.Module):
    """Whether video features have lately behaved as in training: they change, less in one step than in LAG, and stay
    in range.

    `habits` are the training data's share of still steps, its ratio of those two changes, and its share of strange
    steps. A test that the training data would itself fail is not applied.
    """

    steps: int

    @nn.compact
    def __call__(self, features: Float[Array, "t view c"], valid: Bool[Array, "t"], habits: Array) -> Bool[Array, "t"]:
        x = with_past(self, "features", features.reshape(len(features), -1), LAG)
        seen = with_past(self, "seen", valid, LAG)
        near, far = (jnp.square(x[LAG:] - x[LAG - lag : -lag]).mean(1, keepdims=True) for lag in (1, LAG))
        motion, count = _recent_mean(self, "motion", near, valid & seen[LAG - 1 : -1], self.steps // 4)
        changes, compared = _recent_mean(self, "changes", jnp.hstack([near, far]), valid & seen[:-LAG], self.steps)
        frozen = (count >= FEWEST_STEPS) & (motion[:, 0] < STILL) & (habits[0] < 0.01)
        noise = (compared >= FEWEST_STEPS) & (changes[:, 0] > 0.9 * changes[:, 1]) & (habits[1] < 0.6)
        strange = (jnp.square(x[LAG:]).mean(1) > STRANGE) & (habits[2] < 0.01)
        return ~(frozen | noise | strange)
