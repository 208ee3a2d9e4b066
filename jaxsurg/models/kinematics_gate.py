"""Finding kinematics that are unlike any in training: other units, sentinel values such as -9999, or a frozen robot.

The limits come from the training recordings. The tests of single rows work on NumPy's arrays and on JAX's.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxsurg.models.streaming import longest_run, run_lengths, with_past

Limits = Mapping[str, Any]
"""What `kinematics_limits` gives."""
RANGE_MARGIN = 3.0
"""How far outside a column's training range a value may lie, in widths of that range."""
SMALL_SHARE = 0.2
TINY_SHARE = 0.01
"""A value is small, or tiny, below these shares of its column's root mean square in training."""
FROZEN_CHANGE = 1e-4
"""The change from step to step, in standard deviations, below which a column has not moved."""
SHORTEST_FREEZE_S = 3.0
LONGEST_PAUSE_S = 60.0
FEWEST_FROZEN_STEPS = 4
FREEZE_MARGIN = 1.5
"""A robot is frozen once it has been still for so many times longer than it ever was in training."""
NO_LIMIT = 1e38


def _is_out_of_range(rows: Any, limits: Limits) -> Any:
    """For each cell of (time, column)."""
    return (rows < limits["lowest"][None]) | (rows > limits["highest"][None])


def _is_small(rows: Any, limits: Limits) -> Any:
    """For each cell, whether it is near zero in a column that in training kept away from zero, as positions do."""
    return abs(rows) < limits["small"][None]


def _is_shrunk(rows: Any, limits: Limits) -> Any:
    """For each row, whether it looks like metres where training had millimetres, or is all zeros.

    Other exact zeros do not count, since that is how some robots report an arm that is not in use.
    """
    tested = (limits["small"] > 0).sum()
    small = (_is_small(rows, limits) & (rows != 0)).sum(1)
    return (tested >= 2) & ((2 * small >= tested) | (rows == 0).all(1))


def _is_still(rows: Any, previous: Any, limits: Limits) -> Any:
    """For each row, whether no column has moved since the `previous` rows, or most hold only tiny values."""
    has_not_moved = (abs(rows - previous) <= limits["still_change"][None]).all(1)
    tiny = ((abs(rows) < limits["tiny"][None]) & (rows != 0)).sum(1)
    return has_not_moved | (2 * tiny > (limits["tiny"] > 0).sum())


def no_limits(column_count: int) -> dict[str, np.ndarray]:
    """Limits that reject nothing."""
    zeros = np.zeros(column_count, np.float32)
    limits = {"lowest": zeros - NO_LIMIT, "highest": zeros + NO_LIMIT, "small": zeros, "tiny": zeros}
    return limits | {"still_change": zeros, "longest_still": np.array(NO_LIMIT, np.float32)}


def kinematics_limits(recordings: Sequence[np.ndarray], hz: float) -> dict[str, np.ndarray]:
    """The limits for a model that is trained on these tables of (time, column).

    A column that never moves in them is not tested, since the model does not see it.
    """
    rows = np.concatenate(recordings).astype(np.float64)
    low, high, size = rows.min(0), rows.max(0), np.sqrt(np.square(rows).mean(0))
    moves, margin = high > low, RANGE_MARGIN * (high - low)
    keeps_from_zero = moves & ((np.abs(rows) < SMALL_SHARE * size).mean(0) < 0.01)
    limits = {
        "lowest": np.where(moves, low - margin, -NO_LIMIT),
        "highest": np.where(moves, high + margin, NO_LIMIT),
        "small": np.where(keeps_from_zero, SMALL_SHARE * size, 0),
        "tiny": np.where(moves, TINY_SHARE * size, 0),
        "still_change": np.where(moves, FROZEN_CHANGE * rows.std(0), NO_LIMIT),
    }
    longest = max(longest_run(_is_still(x[1:], x[:-1], limits)) for x in recordings)
    longest_still_s = np.clip(FREEZE_MARGIN * longest / hz, SHORTEST_FREEZE_S, LONGEST_PAUSE_S)
    limits["longest_still"] = np.array(max(longest_still_s * hz, FEWEST_FROZEN_STEPS))
    return {name: x.clip(-NO_LIMIT, NO_LIMIT).astype(np.float32) for name, x in limits.items()}


class KinematicsGate(nn.Module):
    """Marks the steps whose kinematics are to be left out. A causal gate knows a freeze only once it has lasted."""

    causal: bool

    @nn.compact
    def __call__(self, rows: Float[Array, "t c"], present: Bool[Array, "t"], limits: Limits) -> Bool[Array, "t"]:
        follows_a_row = present & with_past(self, "was_present", present, 1)[:-1]
        is_still = follows_a_row & _is_still(rows, with_past(self, "rows", rows, 1)[:-1], limits)
        is_frozen = run_lengths(self, is_still, self.causal) > limits["longest_still"]
        return present & (_is_out_of_range(rows, limits).any(1) | _is_shrunk(rows, limits) | is_frozen)


def explain_rejection(rows: np.ndarray, each_limits: Sequence[Limits], columns: Sequence[str]) -> str:
    """Why some members' gates rejected these rows, as a clause that names the columns."""
    limits = {name: np.max([each[name] for each in each_limits], 0) for name in ("lowest", "small", "tiny")}
    limits["highest"] = np.min([each["highest"] for each in each_limits], 0)

    def names(is_named: np.ndarray) -> str:
        return ", ".join(name for name, named in zip(columns, is_named) if named)

    out_of_range = _is_out_of_range(rows, limits)
    if out_of_range.any(1).mean() > 0.25:
        return (
            f"the columns {names(out_of_range.mean(0) > 0.05)} are far outside their range in training, and may be "
            "in other units or hold a sentinel value"
        )
    if (rows[1:] == rows[:-1]).all(1).mean() > 0.5:
        return f"none of the columns {', '.join(columns)} moves, as if the robot had frozen"
    is_small = _is_small(rows, limits) | (np.abs(rows) < limits["tiny"][None])
    return f"the columns {names(is_small.mean(0) > 0.5)} are far smaller than in training, and may be in other units"
