"""Which clips a step trains on."""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from jaxsurg.methods.targets import Targets
from jaxsurg.training.stage import Member


class Sampler:
    """Takes the videos in turn, in an order that is shuffled each round, so that each gives as many clips."""

    def __init__(self, targets: Targets, balanced: bool) -> None:
        self.targets, self._order = targets, lru_cache(64)(self._shuffled)
        self._choices: list[list[np.ndarray]] = []
        for start, end in pairwise(targets.starts):
            labels = targets.labels[start:end]
            kinds = [labels == c for c in np.unique(labels[labels >= 0])] if balanced else [labels >= 0]
            self._choices.append(list(map(np.flatnonzero, kinds)))

    def _shuffled(self, member: Member, purpose: str, number: int) -> np.ndarray:
        return member.rng(f"{purpose}/videos", number).permutation(len(self._choices))

    def draw(self, member: Member, purpose: str, step: int, count: int) -> tuple[list[tuple[str, int]], np.ndarray]:
        """Recordings, each with a step of it, and their labels."""
        rng, drawn, labels = member.rng(f"{purpose}/clips", step), [], []
        for place in range(step * count, (step + 1) * count):
            video = self._order(member, purpose, place // len(self._choices))[place % len(self._choices)]
            steps = self._choices[video][rng.integers(len(self._choices[video]))]
            drawn.append((self.targets.ids[video], at := int(steps[rng.integers(len(steps))])))
            labels.append(self.targets.labels[self.targets.starts[video] + at])
        return drawn, np.array(labels, np.int32)
