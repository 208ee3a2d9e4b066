"""A trained member as it is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import unflatten_dict

from jaxsurg.data.paths import natural
from jaxsurg.methods import format2
from jaxsurg.methods.base import Method
from jaxsurg.training.variables import Variables
from jaxsurg.training.weights import FROZEN_FILE, load_tensors, read_metadata


def read_tensors(method: Method, file: Path) -> dict[str, np.ndarray]:
    """The arrays of a run's weights file by path, under today's names whichever release wrote it."""
    tensors = load_tensors(file)
    if "format" in read_metadata(file):
        return tensors
    return format2.upgrade(method, None if file.name == FROZEN_FILE else file.stem, tensors)


def read_variables(method: Method, file: Path) -> Variables:
    return unflatten_dict(read_tensors(method, file), sep="/")


@dataclass(frozen=True)
class StoredMember:
    run: Path
    name: str
    """Its folder in the run, such as fold-B/seed-0."""
    fold: str
    classes: Sequence[str]
    """Those of its training recordings, in the order of its logits."""
    temperature: float = 1.0
    frame_limits: Mapping[str, Any] = field(default_factory=dict)
    """See `frame_levels.Limits`."""

    def file(self, stage: str | None) -> Path:
        """The variables that a stage trained or, with None, those of the frozen backbones."""
        return self.run / FROZEN_FILE if stage is None else self.run / self.name / f"{stage}.safetensors"

    def places(self, classes: Sequence[str]) -> np.ndarray:
        """For each of an ensemble's `classes`, the place of its logit in this member, or -1 if it has none."""
        return np.array([self.classes.index(name) if name in self.classes else -1 for name in classes])


def classes_of(members: Sequence[StoredMember]) -> list[str]:
    return sorted({name for member in members for name in member.classes}, key=natural)
