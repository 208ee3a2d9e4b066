"""Finding video that is unlike any in training, from its standardised features: frozen, noisy or of another kind."""

from collections.abc import Iterable, Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxsurg.models.streaming import local_mean, longest_run, recent_mean, run_lengths, with_past

FROZEN_MEAN_SQUARE = 1e-6
"""The mean squared change of the features from step to step, under which video is taken to be frozen."""
OUTLIER_MEAN_SQUARE = 4.0
"""The mean square of the features, which is 1 in training, above which a step may be unlike any seen there."""
SHIFTED_MEAN_SQUARE = 1.6
"""The same for its mean over a long span, which a change of camera or lighting raises."""
MARGIN = 1.5
"""How far past the training data's own longest freeze, or largest rise in that mean, video has to be."""
LAG = 8
FEWEST_STEPS = 4
SPAN_S = 12.8
"""How far back it looks to tell noise. A quarter of that tells a freeze, and four times that a shift."""
NO_VIDEO_TESTS = {"frozen_share": np.float32(1), "noise_ratio": np.float32(1)} | dict.fromkeys(
    ("fewest_compared", "longest_still", "most_mean_square", "most_shift"), np.float32(1e30)
)
"""Statistics of training video that has every fault itself, so that `VideoQualityGate` looks for none."""


def _span_steps(hz: float) -> int:
    return max(round(SPAN_S * hz), 32)


class VideoQualityGate(nn.Module):
    """Marks the steps whose video is not to be trusted.

    `statistics` are the `video_quality_statistics` of the training data. A fault that this data often has itself is
    normal for this kind of video, and counts only where it goes further.
    """

    hz: float
    causal: bool
    relative: bool = False
    """Whether features are judged by their deviation from their local mean, for a model that a moved camera does not
    trouble."""

    def _is_shifted(self, mean_squares: Array, counted: Array, limit: Array) -> Array:
        steps = 4 * _span_steps(self.hz)
        if self.causal:
            mean, count = recent_mean(self, "mean_squares", mean_squares[:, None], counted, steps)
            return (2 * count >= steps) & (mean[:, 0] > limit)
        return (2 * counted.sum() >= steps) & (mean_squares.sum(where=counted) > limit * counted.sum())

    @nn.compact
    def __call__(
        self, features: Float[Array, "t view c"], valid: Bool[Array, "t"], statistics: Mapping[str, Any]
    ) -> Bool[Array, "t"]:
        steps, x = _span_steps(self.hz), with_past(self, "features", features.reshape(len(features), -1), LAG)
        was_valid = with_past(self, "was_valid", valid, LAG)
        near, far = (jnp.square(x[LAG:] - x[LAG - lag : -lag]).mean(1, keepdims=True) for lag in (1, LAG))

        follows_a_frame = valid & was_valid[LAG - 1 : -1]
        motion, count = recent_mean(self, "motion", near, follows_a_frame, steps // 4)
        is_frozen = (count >= FEWEST_STEPS) & (motion[:, 0] < FROZEN_MEAN_SQUARE) & (statistics["frozen_share"] < 0.01)
        still_steps = run_lengths(self, follows_a_frame & (near[:, 0] < FROZEN_MEAN_SQUARE), self.causal)
        is_frozen |= still_steps > statistics["longest_still"]

        # Real video changes more over LAG steps than over one, and white noise does not.
        changes, count = recent_mean(self, "changes", jnp.hstack([near, far]), valid & was_valid[:-LAG], steps)
        can_tell = (count >= statistics["fewest_compared"]) & (statistics["noise_ratio"] < 0.6)
        is_noise = can_tell & (changes[:, 0] > 0.9 * changes[:, 1])

        rows = x[LAG:]
        if self.relative:
            rows -= local_mean(self, "mean", rows, valid & ~is_frozen & ~is_noise, 4 * steps if self.causal else None)
        mean_squares = jnp.square(rows).mean(1)
        is_outlier = mean_squares > statistics["most_mean_square"]
        is_faulty = is_frozen | is_noise | is_outlier
        return valid & (is_faulty | self._is_shifted(mean_squares, valid & ~is_faulty, statistics["most_shift"]))


def _mean_squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("tc,tc->t", rows, rows) / rows.shape[1]


def video_quality_statistics(
    recordings: Iterable[np.ndarray], hz: float, relative: bool = False
) -> dict[str, np.float32]:
    """What `VideoQualityGate` needs to know of the training recordings' standardised features."""
    near, far, sizes, longest_still, most_shift = [], [], [], 0, 1.0
    for features in recordings:
        rows = features.reshape(len(features), -1)
        sizes.append(_mean_squares(rows - rows.mean(0) if relative else rows))
        near.append(_mean_squares(rows[1:] - rows[:-1]))
        far.append(_mean_squares(rows[LAG::LAG] - rows[:-LAG:LAG]))
        longest_still = max(longest_still, longest_run(near[-1] < FROZEN_MEAN_SQUARE))
        span = min(4 * _span_steps(hz), len(rows))
        most_shift = max(most_shift, np.convolve(sizes[-1], np.ones(span) / span, "valid").max())
    all_near, all_far, all_sizes = (np.concatenate([[0.0], *each]) for each in (near, far, sizes))
    statistics = {
        "frozen_share": (all_near[1:] < FROZEN_MEAN_SQUARE).sum() / len(all_near),
        "noise_ratio": all_near.mean() / max(all_far.mean(), FROZEN_MEAN_SQUARE),
        "most_mean_square": max(2 * np.quantile(all_sizes, 0.999), OUTLIER_MEAN_SQUARE),
        "fewest_compared": _span_steps(hz) // 2,
        "longest_still": max(MARGIN * longest_still, _span_steps(hz) // 4),
        "most_shift": max(1 + MARGIN * (most_shift - 1), SHIFTED_MEAN_SQUARE),
    }
    return {name: np.float32(value) for name, value in statistics.items()}
