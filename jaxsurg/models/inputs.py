"""Input preprocessing: local standardisation of kinematics, and detection of unusable video."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxsurg.models.streaming import with_past

FROZEN_MEAN_SQUARE = 1e-6
"""The mean squared change of standardised features from step to step, under which video is taken to be frozen."""
OUTLIER_MEAN_SQUARE = 4.0
"""The mean square of standardised features, which is 1 in training, above which video is unlike any seen there."""
LAG = 8
FEWEST_STEPS = 4
NO_VIDEO_TESTS = np.ones(3, np.float32)
"""Statistics of training video that would fail every test, so that `VideoQualityGate` applies none."""


def _recent_mean(module: nn.Module, name: str, x: Array, counted: Array, steps: int) -> tuple[Array, Array]:
    """The mean over the `counted` steps among each time's last `steps`, and how many those are."""
    marked = jnp.concatenate([jnp.where(counted[:, None], x, 0), counted[:, None].astype(x.dtype)], 1)
    sums = jax.lax.reduce_window(
        with_past(module, name, marked, steps - 1), 0.0, jax.lax.add, (steps, 1), (1, 1), "VALID"
    )
    return sums[:, :-1] / jnp.maximum(sums[:, -1:], 1), sums[:, -1]


class LocalStandardisation(nn.Module):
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


class VideoQualityGate(nn.Module):
    """Marks the steps whose video can be used. Video is rejected if its features are frozen, white noise, or outliers.

    `statistics` are the `video_quality_statistics` of the training data. If that data often has one of those three
    faults itself, the fault is normal for this kind of video, and is not tested for.
    """

    steps: int

    @nn.compact
    def __call__(
        self, features: Float[Array, "t view c"], valid: Bool[Array, "t"], statistics: Array
    ) -> Bool[Array, "t"]:
        x = with_past(self, "features", features.reshape(len(features), -1), LAG)
        was_valid = with_past(self, "was_valid", valid, LAG)
        near, far = (jnp.square(x[LAG:] - x[LAG - lag : -lag]).mean(1, keepdims=True) for lag in (1, LAG))
        motion, count = _recent_mean(self, "motion", near, valid & was_valid[LAG - 1 : -1], self.steps // 4)
        changes, compared = _recent_mean(self, "changes", jnp.hstack([near, far]), valid & was_valid[:-LAG], self.steps)
        frozen = (count >= FEWEST_STEPS) & (motion[:, 0] < FROZEN_MEAN_SQUARE) & (statistics[0] < 0.01)
        noise = (compared >= FEWEST_STEPS) & (changes[:, 0] > 0.9 * changes[:, 1]) & (statistics[1] < 0.6)
        outlier = (jnp.square(x[LAG:]).mean(1) > OUTLIER_MEAN_SQUARE) & (statistics[2] < 0.01)
        return ~(frozen | noise | outlier)


def video_quality_statistics(
    recordings: Sequence[np.ndarray], take: Callable[[np.ndarray], np.ndarray], mean: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """The share of frozen steps, the ratio of the change over one step to that over LAG, and the share of outliers.

    They are estimated from a sample of each recording's row numbers, whose features `take` gives.
    """
    changes = []
    for rows in recordings:
        at = np.unique(np.linspace(0, len(rows) - 1, 128).astype(int))
        now, *earlier = (take(rows[np.maximum(at - lag, 0)]) * scale for lag in (0, 1, LAG))
        distances = [np.square(now - x).mean((1, 2)) for x in (*earlier, mean * scale)]
        changes.append(np.stack(distances, 1)[at >= min(LAG, len(rows) - 1)])
    near, far, size = np.concatenate(changes).T
    return np.array(
        [
            (near < FROZEN_MEAN_SQUARE).mean(),
            near.mean() / max(far.mean(), FROZEN_MEAN_SQUARE),
            (size > OUTLIER_MEAN_SQUARE).mean(),
        ],
        np.float32,
    )
