"""Which examples a step trains on. Every draw depends only on the member and the step."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from jaxsurg.methods.training_data import Targets, TrainingData
from jaxsurg.training.stage import Batch, Member


class Epochs:
    """Goes through a member's examples in an order that is shuffled anew for each epoch."""

    def __init__(self, purpose: str, shuffled: Callable[[Member, np.random.Generator], np.ndarray]) -> None:
        """`shuffled(member, rng)` gives all examples, along its first axis, in a random order."""
        self._order = lru_cache(256)(lambda member, epoch: shuffled(member, member.rng(purpose, epoch)))

    def draw(self, member: Member, step: int, batch_size: int) -> np.ndarray:
        """The examples of one step. A batch may reach from one epoch into the next."""
        numbers = np.arange(step * batch_size, (step + 1) * batch_size)
        epochs, places = np.divmod(numbers, len(self._order(member, 0)))
        return np.concatenate([self._order(member, int(epoch))[places[epochs == epoch]] for epoch in np.unique(epochs)])


class ByRecording:
    """Takes the recordings in turn, so that each gives as many examples however long it is."""

    def __init__(self, targets: Targets, purpose: str, balanced: bool) -> None:
        """If `balanced`, each class of a recording is drawn as often, however short it is."""
        self._targets, self._purpose = targets, purpose
        self._recordings = Epochs(f"{purpose}/videos", lambda _, rng: rng.permutation(targets.ids))
        self._choices: dict[str, list[np.ndarray]] = {}
        for name, labels in targets.by_recording.items():
            masks = [labels == label for label in np.unique(labels[labels >= 0])] if balanced else [labels >= 0]
            self._choices[name] = [np.flatnonzero(mask) for mask in masks]

    def draw(self, member: Member, step: int, batch_size: int) -> tuple[list[tuple[str, int]], np.ndarray]:
        """Recordings, each with one of its labelled places, and the labels there."""
        rng, drawn = member.rng(f"{self._purpose}/clips", step), []
        for name in self._recordings.draw(member, step, batch_size).tolist():
            places = self._choices[name][rng.integers(len(self._choices[name]))]
            drawn.append((name, int(places[rng.integers(len(places))])))
        return drawn, np.array([self._targets.by_recording[name][place] for name, place in drawn])


def draw_windows(
    data: TrainingData, member: Member, step: int, reads: tuple[str, ...], count: int, window: int, stretch: float = 0.0
) -> Batch:
    """`count` windows, each around a labelled step of a recording and moved inwards where it would overhang an end.

    Recordings are drawn evenly, as they are scored. Drawing by length would favour slow surgeons. Time in a window
    runs faster or slower by a factor of up to exp(`stretch`). The batch also has "labels" and "valid".
    """
    targets, rng, windows = data.targets[member.fold], member.rng("windows", step), []
    for _ in range(count):
        number = rng.integers(len(targets.ids))
        first, end = targets.starts[number : number + 2]
        centre = targets.labelled[rng.integers(*targets.labelled.searchsorted([first, end]))] - first
        speed, phase, length = np.exp(rng.uniform(-stretch, stretch)), rng.random(), end - first
        start = min(max(centre - window * speed / 2, 0), max(length - window * speed, 0))
        steps = (start + (np.arange(window) + phase) * speed).astype(np.int32)
        labels = np.where(steps < length, targets.labels[first + np.minimum(steps, length - 1)], np.int32(-1))
        rows = {name: data.rows(member, name, targets.ids[number], steps) for name in reads}
        windows.append(rows | {"labels": labels, "valid": steps < length})
    return {name: np.array([each[name] for each in windows]) for name in windows[0]}
