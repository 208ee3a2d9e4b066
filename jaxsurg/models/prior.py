"""A prior on which class follows which, counted in the training labels and applied as in a hidden Markov model."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

UNSEEN_COUNT = 0.05
"""What a transition that training never showed counts for."""
LEAD = 1.02
"""How much likelier than the next class an answer is made, where the prior overrules the model."""


def count_transitions(recordings: Iterable[np.ndarray], class_mask: np.ndarray) -> np.ndarray:
    """The probability of each (from, to) between two steps. Labels of -1 are unlabelled time, which is skipped."""
    counts = np.full((len(class_mask), len(class_mask)), UNSEEN_COUNT)
    for labels in recordings:
        labelled = labels[labels >= 0]
        np.add.at(counts, (labelled[:-1], labelled[1:]), 1)
    counts[:, ~class_mask] = 0
    return (counts / counts.sum(1, keepdims=True)).astype(np.float32)


def numpy_scan(step: Callable, carry: Any, rows: np.ndarray, reverse: bool = False) -> tuple[Any, np.ndarray]:
    """`jax.lax.scan` in NumPy, which need not be compiled for each length."""
    outputs = np.empty_like(rows)
    for time in reversed(range(len(rows))) if reverse else range(len(rows)):
        carry, outputs[time] = step(carry, rows[time])
    return carry, outputs


def _overruled(probabilities: Any, beliefs: Any) -> Any:
    """The model's probabilities, with the class that the prior believes in raised just to the top.

    The beliefs choose the answer well, but are far too sure of it to serve as probabilities.
    """
    raised = probabilities.clip(LEAD * probabilities.max(-1, keepdims=True) * beliefs / beliefs.max(-1, keepdims=True))
    return raised / raised.sum(-1, keepdims=True)


class TransitionPrior:
    """A belief about the class, which each step's probabilities update. It works on NumPy's arrays and on JAX's.

    Neighbouring steps say much the same, so each counts for only `evidence_per_step` of an observation.
    """

    def __init__(self, transitions: Any, evidence_per_step: float) -> None:
        self._transitions, self._power = transitions, min(evidence_per_step, 1)
        self._belief = self._uniform = transitions.any(0).astype(transitions.dtype)

    def _evidence(self, probabilities: Any) -> Any:
        return (probabilities + 1e-5) ** self._power

    def _forward(self, belief: Any, evidence: Any) -> tuple[Any, Any]:
        belief = belief @ self._transitions * evidence
        belief = belief / belief.sum()
        return belief, belief

    def _backward(self, later: Any, evidence: Any) -> tuple[Any, Any]:
        earlier = self._transitions @ (later * evidence)
        return earlier / earlier.sum(), later

    def step(self, probabilities: np.ndarray) -> np.ndarray:
        """The smoothed probabilities of a stream's next step."""
        self._belief, _ = self._forward(self._belief, self._evidence(probabilities))
        return _overruled(probabilities, self._belief)

    def sequence(self, probabilities: Any, online: bool, scan: Callable = numpy_scan) -> Any:
        """The smoothed probabilities of a whole sequence. Offline, what comes later counts too."""
        evidence = self._evidence(probabilities)
        _, beliefs = scan(self._forward, self._uniform, evidence)
        if not online:
            beliefs = beliefs * scan(self._backward, self._uniform, evidence, reverse=True)[1]
        return _overruled(probabilities, beliefs)
