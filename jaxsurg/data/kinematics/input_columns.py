"""Choosing a dataset's kinematics inputs: a column that holds the labels or the time would give the answer away."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from jaxsurg.data.align import Aligned
from jaxsurg.data.kinematics.column_behaviour import ClassSteps, class_constants, steps_by_class
from jaxsurg.data.kinematics.stream import left_out_note
from jaxsurg.data.recording import Segments

FEWEST_CLASSES = 3
"""A pedal or a gripper may well tell two classes apart."""
HOLDS_LABELS = "it takes a constant for each class, as a column of labels does"
TELLS_TIME = "it is linear in time, as a clock or a counter is"


def _values(recording: Aligned, name: str) -> np.ndarray:
    assert recording.kinematics is not None
    return recording.kinematics[:, recording.columns.index(name)]


def _classes(recording: Aligned, labels: Segments) -> list[ClassSteps]:
    assert recording.kinematics is not None
    rate = recording.spans["kinematics"].hz
    return steps_by_class(labels, np.arange(len(recording.kinematics)) / recording.hz, 1 / rate if rate else 0.0)


def _holds_labels(name: str, labelled: Sequence[tuple[Aligned, list[ClassSteps]]]) -> bool:
    """Whether a column is constant within the classes of every recording, and tells three or more of them apart."""
    codes = []
    for recording, classes in labelled:
        if name in recording.columns:
            if (constants := class_constants(_values(recording, name), classes)) is None:
                return False
            codes.append(constants)
    # One code for the whole dataset shows even where each recording holds only one or two classes.
    pairs = {pair for constants in codes for pair in constants.items()}
    if len(pairs) == len({label for label, _ in pairs}):
        value_count = len({value for _, value in pairs})
        # A parked arm has its own constant in each recording, and those may each hold other classes.
        is_per_recording = value_count == len(codes) and all(len(set(each.values())) == 1 for each in codes)
        return value_count >= FEWEST_CLASSES and not is_per_recording
    # Otherwise each recording may number its classes in its own way, or have one value because nobody filled it in.
    counts = [(len(set(constants.values())), len(constants)) for constants in codes]
    return any(values >= FEWEST_CLASSES for values, _ in counts) and all(
        values == 1 or values >= min(classes, FEWEST_CLASSES) for values, classes in counts
    )


def _label_columns(recordings: Sequence[Aligned], names: Sequence[str]) -> set[str]:
    """A column may follow the classes, or the labels as they were before some were merged or ignored."""
    found: set[str] = set()
    labellings = [[r.labels for r in recordings]]
    if any(not np.array_equal(r.written_labels.labels, r.labels.labels) for r in recordings):
        labellings.append([r.written_labels for r in recordings])
    for labelling in labellings:
        labelled = [(r, classes) for r, labels in zip(recordings, labelling) if (classes := _classes(r, labels))]
        found |= {name for name in names if _holds_labels(name, labelled)}
    return found


def _is_clock(name: str, recordings: Sequence[Aligned]) -> bool:
    """Most recordings are enough, since a clock that was paused or set in one still tells the time in the rest."""
    linear = [name in r.findings.linear for r in recordings if name in r.columns]
    return 2 * sum(linear) > len(linear)


def columns_to_leave_out(recordings: Sequence[Aligned], named: Collection[str]) -> dict[str, str]:
    """The label and clock columns that are not `named`, each with the reason.

    Where nothing else in the tables moves, a column that is linear in time is the motion itself, and is kept,
    unless its name or its epoch times show it to be a clock.
    """
    recordings = [r for r in recordings if r.kinematics is not None]
    names = list(dict.fromkeys(name for r in recordings for name in r.columns if name not in named))
    labels = _label_columns(recordings, names)
    clocks = {name for name in names if _is_clock(name, recordings)}
    if not any(r.findings.moving - clocks - labels for r in recordings):
        clocks &= {name for r in recordings for name in r.findings.clock_like}
    return {name: TELLS_TIME if name in clocks else HOLDS_LABELS for name in names if name in labels | clocks}


def _problems(recording: Aligned) -> Iterator[str]:
    if not recording.columns:
        yield f"{recording.spans['kinematics'].path} has no inputs besides clocks and labels. See --data.columns."
    faults = [fault for name, fault in recording.findings.faults.items() if name in recording.columns]
    yield from faults[:1]


def without_columns(recording: Aligned, reasons: dict[str, str]) -> Aligned:
    """With those columns left out and noted, and with a bad cell in any other as a problem."""
    if recording.kinematics is None:
        return recording
    notes = [left_out_note(name, reasons[name]) for name in recording.columns if name in reasons]
    if notes:  # Otherwise the table need not be copied.
        kept = [i for i, name in enumerate(recording.columns) if name not in reasons]
        columns = tuple(recording.columns[i] for i in kept)
        recording = replace(recording, kinematics=recording.kinematics[:, kept], columns=columns)
    return replace(recording, notes=[*recording.notes, *notes], problems=[*recording.problems, *_problems(recording)])
