"""The instances of processes in recordings, and the people in their first frames."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxsurg.data.align import Aligned
from jaxsurg.data.recording import SLACK_S, Segments
from jaxsurg.data.store import Store
from jaxsurg.training.stage import Batch


class Instance(NamedTuple):
    recording: str
    label: str
    steps: range
    """Those of the recording that are observed."""
    first_row: int
    """Where they start among all of the recording's observed steps."""


def instances_of(recording: Aligned, longest: int) -> list[Instance]:
    """Each labelled span is one. A process that is over before `longest` steps has only its own prefixes."""
    found, rows, labels = [], 0, recording.labels
    for label, *span in zip(labels.labels.tolist(), labels.starts, labels.ends):
        first, end = np.ceil((np.array(span) - SLACK_S) * recording.hz).clip(0, recording.steps).astype(int).tolist()
        if steps := range(first, min(end, first + longest)):
            found.append(Instance(recording.id, label, steps, rows))
            rows += len(steps)
    return found


def observed(recording: Aligned, longest: int) -> Segments:
    found = instances_of(recording, longest)
    starts, ends = (
        np.array([getattr(each.steps, name) for each in found]) / recording.hz for name in ("start", "stop")
    )
    return Segments(starts, ends, np.array([each.label for each in found], str))


class People:
    """The boxes at the observed steps of some recordings, in as many slots as the fullest frame needs."""

    def __init__(self, recordings: Mapping[str, Aligned], longest: int) -> None:
        self.recordings, self.longest = recordings, longest
        self.instances = {name: instances_of(r, longest) for name, r in recordings.items()}
        self.steps = {name: np.concatenate([i.steps for i in each]) for name, each in self.instances.items() if each}
        boxes = {name: b[steps] for name, steps in self.steps.items() if (b := recordings[name].boxes) is not None}
        slots = max([1, *((b[..., 2] > 0).sum(1).max() for b in boxes.values())])
        self.boxes = {
            name: np.pad(b[:, :slots], [(0, 0), (0, max(slots - b.shape[1], 0)), (0, 0)]) for name, b in boxes.items()
        }

    def stores(self, features: Mapping[str, Path | np.ndarray]) -> dict[str, Store]:
        return {"boxes": Store(self.boxes)} | ({"features": Store(features)} if features else {})

    def batch(self, stores: Mapping[str, Store], instances: list[Instance]) -> Batch:
        """Steps past an instance's end repeat its last, and are not "valid"."""
        steps, lengths = np.arange(self.longest), np.array([[len(i.steps)] for i in instances])
        rows = np.minimum(steps, lengths - 1) + [[i.first_row] for i in instances]
        batch = {
            name: np.array([s.rows(i.recording, at) for i, at in zip(instances, rows)]) for name, s in stores.items()
        }
        return batch | {"valid": steps < lengths}
