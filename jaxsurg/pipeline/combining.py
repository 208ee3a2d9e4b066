"""How the outputs of an ensemble's members become one prediction."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxsurg.evaluation.calibration import tempered
from jaxsurg.evaluation.predictions import UNFAMILIAR_VIDEO, Prediction
from jaxsurg.pipeline.members import StoredMember, classes_of
from jaxsurg.pipeline.windows import StepOutputs


def member_probabilities(probabilities: Any, temperature: Any, places: Any) -> Any:
    """A member's probabilities at its temperature, in the ensemble's order of classes, with 0 for those it lacks.

    `places` are those of `StoredMember.places`. The arrays here and below may be NumPy's or JAX's.
    """
    return tempered(probabilities, temperature)[:, places] * (places >= 0)[None]


def ensemble_mean(probabilities: Any, places: Any) -> Any:
    """The mean of `member_probabilities`, from (member, time, class) to (time, class). `places` is (member, class).

    A member abstains on a class that it never saw. It takes the other members' mean probability of that class, and
    shares out the remainder as it sees fit.
    """
    knows = (places >= 0)[:, None]
    borrowed = probabilities.sum(0, keepdims=True) / knows.sum(0, keepdims=True).astype(np.float32) * ~knows
    mean = (borrowed + probabilities * (1 - borrowed.sum(2, keepdims=True)).clip(0)).mean(0)
    return mean / mean.sum(1, keepdims=True)


class Combiner:
    """Makes an ensemble's predictions. It matches the members' classes once, since a stream combines at every step."""

    def __init__(self, members: Sequence[StoredMember], mark_names: Sequence[str], hz: float) -> None:
        self._members, self._mark_names, self._hz = members, mark_names, hz
        self.classes = classes_of(members)
        self._places = np.array([member.places(self.classes) for member in members])

    def combine(self, outputs: Sequence[StepOutputs]) -> Prediction:
        """The prediction from each member's outputs. A step has a mark if any member gives it one."""
        each = [
            member_probabilities(output.probabilities, member.temperature, places)
            for member, output, places in zip(self._members, outputs, self._places)
        ]
        marks = np.any([output.marks > 0.5 for output in outputs], 0)
        is_of_video = [name in ("no_video", "no_features", UNFAMILIAR_VIDEO) for name in self._mark_names]
        return Prediction(
            self._hz,
            self.classes,
            ensemble_mean(np.array(each), self._places),
            np.mean([output.attention for output in outputs], 0),
            columns={name: column for name, column in zip(self._mark_names, marks.T) if column.any()},
            distrusted_s=float(marks[:, is_of_video].any(1).sum() / self._hz),
        )
