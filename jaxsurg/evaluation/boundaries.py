"""Conventions that forgive errors near a boundary. Each takes and gives frames of integer labels."""

from collections.abc import Sequence

import numpy as np

from jaxsurg.errors import InputError
from jaxsurg.evaluation.metrics import Runs

CHOLEC80_PHASES = (
    "Preparation",
    "CalotTriangleDissection",
    "ClippingCutting",
    "GallbladderDissection",
    "GallbladderPackaging",
    "CleaningCoagulation",
    "GallbladderRetraction",
)
M2CAI16_FIRST_PHASE = "TrocarPlacement"
NO_PHASE = 99


def forgive_transitions(truth: np.ndarray, predicted: np.ndarray, reach: int) -> np.ndarray:
    """MISAW's rule: if the prediction makes a true transition within `reach` frames, that window counts as right."""
    forgiven = predicted.copy()
    for at in (np.flatnonzero(np.diff(truth)) + 1).tolist():
        first = max(at - reach, 0)
        near = predicted[max(first - 1, 0) : at + reach + 1]
        if ((near[:-1] == truth[at - 1]) & (near[1:] == truth[at])).any():
            forgiven[first : at + reach] = truth[first : at + reach]
    return forgiven


def phase_numbers(classes: Sequence[str]) -> np.ndarray:
    """Cholec80's number, from 1, of each class. M2CAI16 has the same phases and rule, and one more before them.

    Classes are known by name, or by numbers that count from 0 if there is a 0. Eight numbers are M2CAI16's.
    """
    numbers = {name: i for i, name in enumerate((M2CAI16_FIRST_PHASE, *CHOLEC80_PHASES))}
    lowest = 0 if "0" in classes else 1
    first_phase = 0 if str(lowest + len(CHOLEC80_PHASES)) in classes else 1
    numbers |= {str(lowest + i): phase for i, phase in enumerate(range(first_phase, len(CHOLEC80_PHASES) + 1))}
    if unknown := [name for name in classes if name not in numbers]:
        raise InputError(
            f"Relaxed boundaries are defined for Cholec80's phases and M2CAI16's, and {unknown[0]!r} is not one."
        )
    return np.array([numbers[name] for name in classes])


def relax_boundaries(
    truth: np.ndarray, predicted: np.ndarray, phases: np.ndarray, reach: int, legacy: bool
) -> np.ndarray:
    """Cholec80's rule: a neighbouring phase is right in the first and last `reach` frames of a segment.

    The `legacy` script finds the errors to forgive among a segment's last frames, and forgives its first frames.
    """
    # By how many phases each prediction is ahead of the truth. A frame that has no prediction is never near it.
    error = np.append(phases, NO_PHASE)[predicted] - phases[truth]
    runs = Runs.of(truth)
    for phase, start, end in zip(phases[runs.labels], runs.starts, runs.ends):
        # These are views, so a 0 that is written to them forgives that frame in `error`.
        head, tail = error[start:end][:reach], error[max(end - reach, start) : end]
        is_late = (head == -1) | ((head == -2) & (phase >= 6))
        head[is_late] = 0
        is_early = (tail == 1) | ((tail == 2) & (phase >= 4))
        if legacy:
            head[is_early] = 0
        else:
            tail[is_early] = 0
    return np.where(error == 0, truth, predicted)


def legacy_phase_scores(truth: np.ndarray, predicted: np.ndarray, forgiven: np.ndarray, classes: int) -> np.ndarray:
    """The legacy script's precision, recall and Jaccard of each class in one video, and NaN where it has none.

    It counts every forgiven frame in the union of truth and prediction as a hit, and clips what exceeds 100.
    """
    scores = np.full((3, classes), np.nan)
    for label in np.unique(truth):
        union = (truth == label) | (predicted == label)
        totals = np.array([(predicted == label).sum(), (truth == label).sum(), union.sum()])
        with np.errstate(divide="ignore", invalid="ignore"):
            scores[:, label] = np.minimum(100 * (forgiven == truth)[union].sum() / totals, 100)
    return scores
