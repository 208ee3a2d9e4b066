"""What each member learns from: its classes, labels and statistics, all from its training recordings alone."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from jaxsurg.data.checks import Checked
from jaxsurg.data.recording import Fold
from jaxsurg.data.store import Store
from jaxsurg.errors import InputError


def round_up(count: float, multiple: int) -> int:
    return int(-(-count // multiple) * multiple)


@dataclass(frozen=True)
class Targets:
    """The labels of a fold's training recordings, end to end."""

    classes: list[str]
    ids: list[str]
    starts: np.ndarray
    """Where each recording starts in `labels`, and then where the last one ends."""
    labels: np.ndarray
    labelled: np.ndarray
    """The places in `labels` that are not -1."""

    @classmethod
    def of(cls, data: Checked, fold: Fold, every: int = 1) -> "Targets":
        """At each `every`th step."""
        classes = data.classes(fold.train)
        each = {i: data.recordings[i].labels.at(data.recordings[i].times[::every], classes) for i in fold.train}
        each = {i: labels for i, labels in each.items() if (labels >= 0).any()}
        if not each:
            raise InputError(f"Fold {fold.name} has no label that lasts from one time step to the next.")
        labels, starts = np.concatenate(list(each.values())), np.cumsum([0, *map(len, each.values())])
        return cls(classes, list(each), starts, labels, np.flatnonzero(labels >= 0))

    def known(self, room: int) -> np.ndarray:
        return np.arange(room) < len(self.classes)


def class_room(targets: Mapping[Fold, Targets]) -> int:
    """A number of logits that serves every fold."""
    return round_up(max(len(t.classes) for t in targets.values()), 8)


def classification(logits: Any, labels: Array) -> tuple[Array, dict[str, Array]]:
    """The mean cross-entropy, and the scalars that a stage reports. Labels of -1 are left out."""
    count = jnp.maximum((labels >= 0).sum(), 1)
    loss = optax.softmax_cross_entropy(logits, jax.nn.one_hot(labels, logits.shape[-1])).sum() / count
    return loss, {"loss": loss, "accuracy": 100 * (logits.argmax(-1) == labels).sum() / count}


def moments(store: Store, parts: Iterable[str], floor: bool = False) -> dict[str, np.ndarray]:
    """The mean of each channel, and the scale that gives it unit variance. `floor` is for a CNN's features."""
    rows = np.concatenate([store.rows(part) for part in parts])
    origin = store.take(rows[:1]).astype(np.float32)
    total = squares = np.zeros(store.shape[1:])
    for block in store.blocks(rows):
        block = block - origin
        total, squares = total + block.sum(0, np.float64), squares + np.square(block).sum(0, np.float64)
    deviation = np.sqrt(np.maximum(squares / len(rows) - (total / len(rows)) ** 2, 0))
    if floor:
        # A CNN channel that hardly fires in training would otherwise be blown up when it fires in a test.
        deviation = np.maximum(deviation, 0.1 * deviation.mean(-1, keepdims=True))
    # A channel that never moved has taught the model nothing, so it is silenced.
    scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-12)
    return {"mean": (origin[0] + total / len(rows)).astype(np.float32), "scale": scale.astype(np.float32)}
