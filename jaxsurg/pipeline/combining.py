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


def combined(
    members: Sequence[StoredMember], outputs: Sequence[StepOutputs], mark_names: Sequence[str], hz: float
) -> Prediction:
    """The prediction of an ensemble, from each member's outputs. A step has a mark if any member gives it one."""
    classes = classes_of(members)
    places = np.array([member.places(classes) for member in members])
    each = [member_probabilities(x.probabilities, m.temperature, at) for m, x, at in zip(members, outputs, places)]
    marks = np.any([x.marks > 0.5 for x in outputs], 0)
    is_of_video = [name in ("no_video", "no_features", UNFAMILIAR_VIDEO) for name in mark_names]
    return Prediction(
        hz,
        classes,
        ensemble_mean(np.array(each), places),
        np.mean([x.attention for x in outputs], 0),
        columns={name: column for name, column in zip(mark_names, marks.T) if column.any()},
        distrusted_s=float(marks[:, is_of_video].any(1).sum() / hz),
    )
