"""Checks that a dataset's kinematics are all in the same units, and hold no sentinel values such as -9999."""

from collections.abc import Iterator, Sequence

import numpy as np

from jaxsurg.data.align import Aligned
from jaxsurg.errors import Problem

OTHER_UNIT = 5.0
"""The ratio of two recordings' sizes from which they are taken to be in different units."""
LONE_COLUMN_UNIT = 30.0
"""The same where only one column differs, which may be a signal that is large in few recordings. Less gets a note."""
AGREEMENT = 3.0
SENTINEL_GAP = 4.0
"""How many times larger than all of its column's other values a sentinel is, at least."""
FEWEST_VALUES = 20
"""A column with fewer distinct values is a switch or a code, in which one large value means nothing."""
FEWEST_ROWS = 20
"""A shorter recording may be still by chance."""
MOST_ROWS = 2000
"""A longer recording's scale is judged by this many, evenly spread."""


def _sentinel_size(column: np.ndarray) -> float | None:
    """The magnitude from which a column's values are sentinels: one or two values that dwarf all of the others."""
    sizes = np.abs(column)
    largest = sizes.max()
    for smallest_sentinel in (largest, sizes.max(initial=0, where=sizes < largest)):
        is_ordinary = sizes < smallest_sentinel
        if smallest_sentinel > SENTINEL_GAP * sizes.max(initial=0, where=is_ordinary):
            ordinary = column[is_ordinary]
            # A spike that hardly changes the column's variance does no harm in training.
            if len(np.unique(ordinary)) >= FEWEST_VALUES and column.std(dtype=float) > 2 * ordinary.std(dtype=float):
                return float(smallest_sentinel)
    return None


def _sentinels(recordings: Sequence[Aligned], tables: Sequence[np.ndarray]) -> Iterator[Problem]:
    sizes = [_sentinel_size(np.concatenate([table[:, i] for table in tables])) for i in range(tables[0].shape[1])]
    limits = np.array([np.inf if size is None else size for size in sizes])
    for recording, table in zip(recordings, tables):
        steps, places = np.nonzero(np.abs(table) >= limits)
        if len(steps):
            names = ", ".join(recording.columns[place] for place in np.unique(places))
            yield Problem(
                recording.id,
                f"{recording.spans['kinematics'].path} has {table[steps[0], places[0]]:g} at "
                f"{steps[0] / recording.hz:.1f} s, which dwarfs the other values of {names}. If it marks a lost "
                "reading, delete such rows, and the row before will hold.",
            )


def _unlike_columns(middle: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """For each (recording, column), whether it is in another unit, given its median and the spread of its values.

    A unit scales both alike. An arm that is parked, or busier than usual, changes the spread alone.
    """
    size = np.abs(middle) + spread
    usual_size, usual_spread = (np.quantile(x, 0.5, 0, method="lower") for x in (size, spread))
    # The two ratios, size / usual_size and spread / usual_spread, must agree.
    by_size, by_spread = size * usual_spread, spread * usual_size
    is_scaled = (by_size > 0) & (by_spread > 0) & (by_size < AGREEMENT * by_spread) & (by_spread < AGREEMENT * by_size)
    is_larger = is_scaled & (size > OTHER_UNIT * usual_size) & (spread > OTHER_UNIT * usual_spread)
    is_smaller = is_scaled & (OTHER_UNIT * size < usual_size) & (OTHER_UNIT * spread < usual_spread)
    # A velocity's size is only its spread. So such columns count only where most of the columns differ alike.
    is_off_centre = np.abs(middle) > 0.2 * spread
    is_telling = is_off_centre & (is_off_centre.mean(0) > 0.5)
    unlike = np.zeros_like(is_scaled)
    for differs in (is_larger, is_smaller):
        is_most = 2 * differs.sum(1) > (usual_spread > 0).sum()
        unlike |= differs & ((differs & is_telling).any(1) | is_most)[:, None]
    return unlike


def _scales(recordings: Sequence[Aligned], tables: Sequence[np.ndarray]) -> Iterator[Problem]:
    samples = [table[:: len(table) // MOST_ROWS + 1].astype(float) for table in tables]
    low, middle, high = np.stack([np.quantile(rows, (0.01, 0.5, 0.99), 0) for rows in samples], 1)
    spread, usual_spread = high - low, np.quantile(high - low, 0.5, 0, method="lower")
    for recording, table, own_spread, unlike in zip(recordings, tables, spread, _unlike_columns(middle, spread)):
        file = recording.spans["kinematics"].path
        if unlike.any():
            ratio = np.median(own_spread[unlike] / usual_spread[unlike])
            names = ", ".join(np.array(recording.columns)[unlike])
            cause = f"has {names} at about {ratio:.2g} times their scale in the other recordings."
            if unlike.sum() > 1 or not 1 / LONE_COLUMN_UNIT < ratio < LONE_COLUMN_UNIT:
                yield Problem(recording.id, f"{file} {cause} Give all recordings the same units.")
            else:
                recording.notes.append(f"{file} {cause} Are its units the same?")
        elif usual_spread.any() and len(table) > FEWEST_ROWS and (table == table[0]).all():
            yield Problem(recording.id, f"{file} has the same values in every row, as if the robot had frozen.")


def scale_problems(recordings: Sequence[Aligned]) -> list[Problem]:
    """For recordings whose columns are in one order. Those that have other problems are passed over."""
    sound = [r for r in recordings if r.kinematics is not None and r.kinematics.size and not r.problems]
    sound = [r for r in sound if r.columns == sound[0].columns]
    tables = [r.kinematics for r in sound if r.kinematics is not None]
    if not tables:
        return []
    return list(_sentinels(sound, tables)) or list(_scales(sound, tables))
