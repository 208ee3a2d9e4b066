"""A prior on which class follows which, counted in the training labels and applied as in a hidden Markov model."""

import numpy as np

from jaxsurg.methods.grad.config import PriorConfig
from jaxsurg.methods.targets import Targets

UNSEEN = 0.05
"""What a transition that training never showed counts for."""


def transitions(targets: Targets, room: int) -> np.ndarray:
    """(from, to), from one step to the next. Unlabelled time between two labels is skipped."""
    counts = np.full((room, room), UNSEEN)
    for labels in np.split(targets.labels, targets.starts[1:-1]):
        np.add.at(counts, (labels[labels >= 0][:-1], labels[labels >= 0][1:]), 1)
    counts[:, len(targets.classes) :] = 0
    return (counts / counts.sum(1, keepdims=True)).astype(np.float32)


class Prior:
    """A belief about the class, which each step's probabilities update. Neighbouring steps say much the same, so each
    counts for less than a whole observation."""

    def __init__(self, config: PriorConfig, hz: float, matrix: np.ndarray) -> None:
        self._power, self._softening, self._matrix = (
            min(config.evidence_hz / hz, 1),
            config.temperature,
            matrix.astype(float),
        )
        self._belief = np.ones(len(matrix))

    def _evidence(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities.astype(float) + 1e-5) ** self._power

    def _reported(self, belief: np.ndarray) -> np.ndarray:
        softened = belief ** (1 / self._softening)
        return (softened / softened.sum(-1, keepdims=True)).astype(np.float32)

    def _advance(self, evidence: np.ndarray) -> np.ndarray:
        belief = self._belief @ self._matrix * evidence
        self._belief = belief / belief.sum()
        return self._belief

    def step(self, probabilities: np.ndarray) -> np.ndarray:
        return self._reported(self._advance(self._evidence(probabilities)))

    def sequence(self, probabilities: np.ndarray, online: bool) -> np.ndarray:
        """Offline, what comes later counts too."""
        evidence = self._evidence(probabilities)
        beliefs, later = np.array([self._advance(row) for row in evidence]), np.ones(len(self._matrix))
        for t in () if online else range(len(beliefs) - 1, 0, -1):
            later = self._matrix @ (later * evidence[t])
            later /= later.sum()
            beliefs[t - 1] *= later
        return self._reported(beliefs)
