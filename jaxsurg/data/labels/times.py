"""The times in a label table's column: numbers in some unit, clock times such as 1:02.5, or SMPTE timecodes."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxsurg.data.labels.rows import RowUnit
from jaxsurg.data.labels.vocabulary import letters_of
from jaxsurg.data.tables.parsing import NUMBER, Table
from jaxsurg.data.tables.units import SECONDS_PER_UNIT, TimeUnit

CLOCK = re.compile(
    r"(?:(?P<hours>[0-9]+):)?(?P<minutes>[0-9]+):(?P<seconds>[0-5][0-9])(?:[.,](?P<fraction>[0-9]+))?"
    r"(?:(?P<separator>[:;])(?P<count>[0-9]{2,3}))?"
)
"""A fourth field counts frames if it has two digits, and milliseconds if it has three."""
PER_FRAME = 1e-3
"""What each frame of a timecode adds to its whole seconds in `LabelRows`."""


class Times(NamedTuple):
    values: np.ndarray
    unit: RowUnit


def is_time(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or CLOCK.fullmatch(cell))


def holds_clock_times(table: Table, column: int) -> bool:
    cells = table.frame[column]
    return not pd.api.types.is_numeric_dtype(cells) and bool(cells.astype(str).str.contains(":").any())


def read_numbers(table: Table, column: int, unit: TimeUnit) -> Times:
    values = table.numbers(column)
    if unit != "frames":
        return Times(values * SECONDS_PER_UNIT[unit], "s")
    if len(fractional := np.flatnonzero(values != np.round(values))):
        raise table.fail(fractional[0], f"{values[fractional[0]]:g} is not the number of a frame.")
    return Times(values, "frames")


def read_clock_times(table: Table, column: int, name: str) -> Times:
    """Two fields are minutes and seconds, unless the column's `name` says hh:mm."""
    cells = table.frame[column].fillna("").astype(str).str.strip().replace("0", "0:00")
    fields = cells.str.extract(f"^{CLOCK.pattern}$")
    if len(unreadable := np.flatnonzero(fields["minutes"].isna())):
        cell = cells.iloc[unreadable[0]][:40]
        raise table.fail(
            unreadable[0], f"column {name} holds {cell!r} where its other cells are clock times, such as 01:02:03.5."
        )
    hours, minutes, seconds, count = (
        fields[field].astype(float).fillna(0).to_numpy() for field in ("hours", "minutes", "seconds", "count")
    )
    whole_seconds = 3600 * hours + 60 * minutes + seconds
    if re.search("hh?mm$", letters_of(name)):
        whole_seconds = np.where(fields["hours"].isna(), 60 * whole_seconds, whole_seconds)
    fraction = ("0." + fields["fraction"].fillna("0")).astype(float).to_numpy()
    has_frames = fields["count"].str.len().eq(2).to_numpy(bool)
    if not has_frames.any():
        return Times(whole_seconds + fraction + count / 1000, "s")
    if len(others := np.flatnonzero(~has_frames & (whole_seconds + fraction > 0))):
        raise table.fail(others[0], f"column {name} holds {cells.iloc[others[0]]!r} among timecodes of hh:mm:ss:ff.")
    drops_frames = fields["separator"].eq(";").any()
    return Times(whole_seconds + count * PER_FRAME, "drop-frame timecode" if drops_frames else "timecode")


def frames_of_timecodes(values: np.ndarray) -> np.ndarray:
    """The last field of each timecode."""
    return np.round((values - np.floor(values)) / PER_FRAME)


def timecodes_in_seconds(values: np.ndarray, frame_hz: float, drops_frames: bool) -> np.ndarray:
    """A timecode counts 30 frames to its second also when the video has 29.97, so it runs slow.

    Drop-frame timecode makes up for that: it skips two numbers (four at 59.94) in every minute but each tenth.
    """
    nominal_hz, whole_seconds = round(frame_hz), np.floor(values)
    frames = whole_seconds * nominal_hz + frames_of_timecodes(values)
    if not drops_frames:
        return frames / frame_hz
    minutes = whole_seconds // 60
    skipped = round(nominal_hz / 15) * (minutes - minutes // 10)
    return (frames - skipped) / (nominal_hz * 1000 / 1001)
