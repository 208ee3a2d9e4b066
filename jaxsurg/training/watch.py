"""What the host reads of the losses, during training and after it."""

import jax
import numpy as np

from jaxsurg.training.step import Carry, stretch


def curves_of(carry: Carry) -> dict[str, list[float]]:
    counts = np.bincount(stretch(np.arange(int(carry.steps)), carry.steps))
    means = {name: (sums[: len(counts)] / counts).round(5).tolist() for name, sums in carry.sums.items()}
    return {"step": counts.cumsum().tolist(), **means}


class LossWatch:
    """Reads the sums of losses one look late, so that the device never waits for the host."""

    def __init__(self, start: int, members: int) -> None:
        self._pending: tuple[int, jax.Array] | None = None
        self._sums = np.full(members, np.nan if start else 0.0)
        self.step, self.alive = start, True
        self.losses: dict[int, float] = {}
        """The mean loss between the last two looks, by place in the stack, where it is known and finite."""

    def look(self, step: int, sums: jax.Array) -> int:
        """Takes the sums after `step`, reads those of the look before, and returns how many steps that adds."""
        pending, self._pending = self._pending, (step, sums)
        if pending is None or pending[0] == self.step:
            return 0
        steps, read = pending[0] - self.step, np.atleast_1d(jax.device_get(pending[1]))[: len(self._sums)]
        self.alive = bool(np.isfinite(read).any())
        known = np.flatnonzero(np.isfinite(read) & np.isfinite(self._sums))
        self.losses = {int(place): (read[place] - self._sums[place]) / steps for place in known}
        self.step, self._sums = pending[0], read
        return steps
