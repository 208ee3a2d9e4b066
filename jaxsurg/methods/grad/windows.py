"""Cutting recordings into windows of one length, for training and for prediction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from jaxsurg.data.align import Aligned
from jaxsurg.data.store import Store
from jaxsurg.methods.targets import Targets, round_up
from jaxsurg.training.inference import Predictor
from jaxsurg.training.stage import Batch, Weights

K = TypeVar("K")
Parts = Mapping[str, Path | np.ndarray]


def window_steps(window_s: float | None, hz: float, longest: float) -> int:
    """The steps in a window: those of `window_s`, or enough for the `longest` recording if that is fewer."""
    whole = round_up(longest, 64)
    return whole if window_s is None else min(round_up(round(window_s * hz) or 1, 8), whole)


@dataclass(frozen=True)
class Inputs:
    """The stores of one member's inputs."""

    stores: Mapping[str, Store]
    features: Mapping[str, Path] = field(default_factory=dict)
    """The member's own features of each recording, if their store holds those of other members too."""

    def part(self, store: str, recording: str) -> str:
        return str(self.features[recording]) if store == "features" and self.features else recording

    def rows(self, recording: str, steps: np.ndarray, length: int) -> Batch:
        rows = {name: store.rows(self.part(name, recording), steps) for name, store in self.stores.items()}
        return rows | {"valid": steps < length}


def sequence_stores(
    recordings: Mapping[str, Aligned], features: Parts, otherwise: Mapping[str, Parts] | None = None
) -> dict[str, Store]:
    """Of the kinematics and the features, where there are any."""
    kinematics: Parts = {name: r.kinematics for name, r in recordings.items() if r.kinematics is not None}
    parts = {
        name: own or (otherwise or {}).get(name) for name, own in (("kinematics", kinematics), ("features", features))
    }
    return {name: Store(arrays) for name, arrays in parts.items() if arrays}


def member_inputs(recordings: Mapping[str, Aligned], features: Mapping[K, Mapping[str, Path]]) -> dict[K, Inputs]:
    stores = sequence_stores(recordings, {str(path): path for own in features.values() for path in own.values()})
    return {member: Inputs(stores, own) for member, own in features.items()}


def training_batch(
    inputs: Inputs, targets: Targets, rng: np.random.Generator, count: int, window: int, stretch: float
) -> Batch:
    """Windows around a labelled step of a recording, moved inwards where they would overhang its ends.

    Recordings are drawn evenly, as they are scored. Drawing by length would favour slow surgeons.
    """
    windows = []
    for _ in range(count):
        which = rng.integers(len(targets.ids))
        centre = targets.labelled[rng.integers(*targets.labelled.searchsorted(targets.starts[which : which + 2]))]
        speed, phase = np.exp(rng.uniform(-stretch, stretch)), rng.random()
        first, length = targets.starts[which], targets.starts[which + 1] - targets.starts[which]
        start = min(max(centre - first - window * speed / 2, 0), max(length - window * speed, 0))
        steps = (start + (np.arange(window) + phase) * speed).astype(np.int32)
        labels = np.where(steps < length, targets.labels[first + np.minimum(steps, length - 1)], -1)
        windows.append(inputs.rows(targets.ids[which], steps, length) | {"labels": labels.astype(np.int32)})
    return {name: np.array([w[name] for w in windows]) for name in windows[0]}


def window_starts(length: Any, window: int, xp: Any = np) -> Any:
    """In prediction, windows overlap by half, and the last ends with the recording. `xp` is NumPy or JAX's."""
    last = jax.core.max_dim(length - window, 0)
    return xp.minimum(xp.arange((last + window // 2 - 1) // (window // 2) + 1) * (window // 2), last)


def taper(window: int) -> np.ndarray:
    """(step, 1): a window counts for less towards its ends."""
    return np.minimum(np.arange(1, window + 1), np.arange(window, 0, -1)).astype(np.float32)[:, None]


def predict_recordings(
    predictor: Predictor, weights: Weights, inputs: Inputs, recordings: Mapping[str, Aligned], window: int, causal: bool
) -> Iterator[Sequence[np.ndarray]]:
    """The outputs for each recording, as the mean of its tapered windows."""

    def cut(name: str, steps: np.ndarray) -> Batch:
        there = {f"has_{store}": ~missing[name][store].take(steps, mode="clip") for store in inputs.stores}
        return inputs.rows(name, steps, lengths[name]) | there

    if not (lengths := {name: r.steps for name, r in recordings.items()}):
        return
    missing = {
        name: {
            "kinematics": r.missing("kinematics", causal),
            "features": r.missing("video", causal) | r.missing("features", causal),
        }
        for name, r in recordings.items()
    }
    starts = {name: window_starts(n, window) for name, n in lengths.items()}
    cuts = [cut(name, at + np.arange(window)) for name in starts for at in starts[name]]
    rows = {name: np.array([each[name] for each in cuts]) for name in cuts[0]}
    outputs = (each for batch in predictor(weights, rows) for each in zip(*batch))
    shares = taper(window)
    for name, length in lengths.items():
        sums: list[np.ndarray] = []
        for at, output in zip(starts[name], outputs):
            parts = [np.ones_like(shares), *output]
            sums = sums or [np.zeros((max(length, window), x.shape[1]), np.float32) for x in parts]
            for total, x in zip(sums, parts):
                total[at : at + window] += shares * x
        yield [total[:length] / sums[0][:length] for total in sums[1:]]
