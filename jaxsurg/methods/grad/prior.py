"""A prior on which class follows which, counted in the training labels and applied as in a hidden Markov model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxsurg.methods.grad.config import PriorConfig
from jaxsurg.methods.targets import Targets

UNSEEN = 0.05
"""What a transition that training never showed counts for."""
LEAD = 1.02
"""How much likelier than the next class an answer is made, where the prior overrules the model."""


def transitions(targets: Targets, room: int) -> np.ndarray:
    """(from, to), from one step to the next. Unlabelled time between two labels is skipped."""
    counts = np.full((room, room), UNSEEN)
    for labels in np.split(targets.labels, targets.starts[1:-1]):
        np.add.at(counts, (labels[labels >= 0][:-1], labels[labels >= 0][1:]), 1)
    counts[:, len(targets.classes) :] = 0
    return (counts / counts.sum(1, keepdims=True)).astype(np.float32)


def _loop(step: Callable, carry: Any, rows: np.ndarray, reverse: bool = False) -> tuple[Any, np.ndarray]:
    """`jax.lax.scan` in NumPy, which need not be compiled for each length."""
    outputs = np.empty_like(rows)
    for t in range(len(rows))[:: -1 if reverse else 1]:
        carry, outputs[t] = step(carry, rows[t])
    return carry, outputs


def _overruled(probabilities: Any, beliefs: Any) -> Any:
    """The beliefs choose the answer, but are far too sure of it. So the model's own probabilities are kept, and a class
    that is believed in is only raised to the top."""
    raised = probabilities.clip(LEAD * probabilities.max(-1, keepdims=True) * beliefs / beliefs.max(-1, keepdims=True))
    return raised / raised.sum(-1, keepdims=True)


class Prior:
    """A belief about the class, which each step's probabilities update. Neighbouring steps say much the same, so each
    counts for less than a whole observation. It works on NumPy's arrays and on JAX's."""

    def __init__(self, config: PriorConfig, hz: float, matrix: Any) -> None:
        self._power, self._matrix = min(config.evidence_hz / hz, 1), matrix
        self._belief = self._known = matrix.any(0).astype(matrix.dtype)

    def _evidence(self, probabilities: Any) -> Any:
        return (probabilities + 1e-5) ** self._power

    def _forward(self, belief: Any, evidence: Any) -> tuple[Any, Any]:
        belief = belief @ self._matrix * evidence
        return (belief / belief.sum(),) * 2

    def _backward(self, later: Any, evidence: Any) -> tuple[Any, Any]:
        earlier = self._matrix @ (later * evidence)
        return earlier / earlier.sum(), later

    def step(self, probabilities: np.ndarray) -> np.ndarray:
        self._belief, _ = self._forward(self._belief, self._evidence(probabilities))
        return _overruled(probabilities, self._belief)

    def sequence(self, probabilities: Any, online: bool, scan: Callable = _loop) -> Any:
        """Offline, what comes later counts too."""
        evidence = self._evidence(probabilities)
        _, beliefs = scan(self._forward, self._known, evidence)
        later = 1 if online else scan(self._backward, self._known, evidence, reverse=True)[1]
        return _overruled(probabilities, beliefs * later)
