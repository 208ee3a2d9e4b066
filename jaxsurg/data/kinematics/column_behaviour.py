"""Tests of what a column of kinematics does in one recording: whether it follows the clock, or the labels."""

from typing import NamedTuple

import numpy as np

from jaxsurg.data.recording import Segments

FEWEST_ROWS = 5
"""Fewer may lie on a line by chance."""
MOST_ROWS = 1000
"""A longer column is judged by this many, evenly spread."""
LINE_TOLERANCE = 0.01
"""How far a clock may stray from a straight line, as a share of its range."""
FEWEST_TICKS = 8
"""A column that rises in fewer steps is a switch or a gripper, and not a coarse clock."""
BOUNDARY_MARGIN_S = 0.5
AGREEMENT = 0.9
"""The share of a class's time for which a column has to hold one value, to count as constant in it."""


def varies(values: np.ndarray) -> bool:
    """NaN does not count as a value."""
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))


def _lies_on_a_line(x: np.ndarray, y: np.ndarray) -> bool:
    x, y = x - x.mean(), y - y.mean()
    if not x.any() or not y.any():
        return False
    slope = (x @ y) / (x @ x)
    errors = np.abs(y - slope * x)
    tolerance = LINE_TOLERANCE * abs(slope) * np.ptp(x)
    # A clock in whole seconds is a staircase, which keeps within about half a tick of its line.
    steps = np.diff(y)
    ticks = steps[steps != 0]
    if FEWEST_TICKS <= len(ticks) < len(steps) and abs(np.sign(ticks).sum()) == len(ticks):
        tolerance = max(tolerance, 0.6 * np.abs(ticks).min())
    # A few readings may be late.
    return bool((errors <= tolerance).mean() >= 0.98)


def is_linear_in_time(values: np.ndarray, times: np.ndarray) -> bool:
    """Whether `values` are a second clock or, where rows are unevenly spaced, a counter of rows."""
    rows = np.arange(0, len(values), max(len(values) // MOST_ROWS, 1))
    rows = rows[np.abs(values[rows]) < 1e30]  # Without NaN, and without what would overflow when squared.
    if len(rows) < FEWEST_ROWS:
        return False
    sampled = values[rows].astype(np.float64)
    # Most measurements go up and down, which a few of them show at little cost.
    directions = np.sign(np.diff(sampled[:: max(len(sampled) // 16, 1)]))
    if min((directions > 0).sum(), (directions < 0).sum()) > 2:
        return False
    return _lies_on_a_line(times[rows], sampled) or _lies_on_a_line(rows.astype(np.float64), sampled)


class ClassSteps(NamedTuple):
    """The steps of a recording that are well inside the spans of one class."""

    label: str
    steps: np.ndarray


def steps_by_class(labels: Segments, times: np.ndarray, row_period_s: float) -> list[ClassSteps]:
    """Leaves out the steps near a boundary, where a column of labels may switch a little early or late."""
    margins = np.maximum(np.minimum(BOUNDARY_MARGIN_S, (labels.ends - labels.starts) / 4), 1.01 * row_period_s)
    long_enough = labels.starts + margins < labels.ends - margins
    inner = Segments(*(x[long_enough] for x in (labels.starts + margins, labels.ends - margins, labels.labels)))
    classes = np.unique(inner.labels).tolist()
    codes = inner.at(times, classes)
    found = [ClassSteps(label, np.flatnonzero(codes == code)) for code, label in enumerate(classes)]
    return [each for each in found if len(each.steps) > 1]


def class_constants(values: np.ndarray, classes: list[ClassSteps]) -> dict[str, float] | None:
    """The value that a column holds in each class, or None if it is not constant within classes.

    A class or two may be exceptions if they are a small part of the recording, as after a label has been corrected.
    """
    constants, agreeing = {}, 0
    for label, steps in classes:
        distinct, counts = np.unique(values[steps], return_counts=True)
        agreeing += counts.max()
        if counts.max() >= AGREEMENT * len(steps):
            constants[label] = float(distinct[counts.argmax()])
    total = sum(len(each.steps) for each in classes)
    if agreeing < AGREEMENT * total or 3 * len(constants) < 2 * len(classes):
        return None
    return {label: value for label, value in constants.items() if np.isfinite(value)}
