"""A stream of robot kinematics: its files, timed by their best clock and joined into one table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxsurg.data.kinematics.clocks import EARLIEST_EPOCH_S, LATEST_EPOCH_S, Clock, tells_rows_apart
from jaxsurg.data.kinematics.column_behaviour import is_linear_in_time, varies
from jaxsurg.data.kinematics.file import Column, KinematicsFile, names_in, read_file
from jaxsurg.data.paths import parts_of
from jaxsurg.data.recording import SLACK_S, Source, period
from jaxsurg.data.tables.parsing import reading
from jaxsurg.errors import InputError

Rows = np.ndarray | slice
"""A mask of rows, or a slice of them all, which copies nothing."""


class Kinematics(NamedTuple):
    times: np.ndarray
    values: np.ndarray
    columns: tuple[str, ...]


@dataclass
class Findings:
    """What reading a stream shows about its columns, for the choice of inputs that a whole dataset then makes."""

    notes: list[str] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)
    """The message for each column with a bad cell. It matters only if the column stays an input."""
    linear: set[str] = field(default_factory=set)
    """The columns that are linear in time."""
    clock_like: set[str] = field(default_factory=set)
    """The columns that rise and have a time in their name, or hold epoch times."""
    moving: set[str] = field(default_factory=set)
    """The columns that are neither constant nor linear in time."""
    doubtful_clock: str | None = None
    """A clock that was taken for seconds, although it has no unit and goes up in whole numbers."""


class Timing(NamedTuple):
    """The times of a file's rows in seconds."""

    times: np.ndarray
    origin: Decimal | None = None
    """The reading that `times` count from, if the clock's own zero is not the recording's."""
    clock: Clock | None = None


def left_out_note(name: str, reason: str) -> str:
    return f"The kinematics column {name} is not an input, since {reason}. Name it in --data.columns to use it."


def _clock_fault(file: KinematicsFile, clock: Clock, readings: Column, rows: Rows) -> str | None:
    times, lines = readings.values[rows], file.lines[rows]
    if len(bad := np.flatnonzero(~np.isfinite(times))):
        fault = readings.fault(file.path, blanks_allowed=not isinstance(rows, slice))
        fault = fault or f"{file.path}, line {lines[bad[0]]}: column {clock.name} holds no time."
        return f"{fault} A time is a number, or a date and time such as 2024-05-01T10:00:00.250."
    if len(bad := np.flatnonzero(np.diff(times) < 0)):
        return f"{file.path}, line {lines[bad[0] + 1]}: {clock.name} goes backwards."
    if not clock.tells_the_date and clock.unit and times[0] > LATEST_EPOCH_S:
        return f"{file.path}, line {lines[0]}: {clock.name} is too large for a time in {clock.unit}. Is that its unit?"
    return None


def _working_clocks(file: KinematicsFile, rows: Rows, hz: float | None, faults: list[str]) -> Iterator[Timing]:
    """The readings of each clock that can time the `rows`, best first. The `faults` of the others are listed."""
    found_one = False
    for clock, readings in file.clocks:
        if hz and not clock.is_named and (clock.unit is None or not file.has_names):
            continue  # The rate that the user gave is surer than a guess.
        times = readings.values[rows]
        if clock.is_ros and not clock.tells_the_date and times[0] == 0 and times[-1] > EARLIEST_EPOCH_S:
            continue  # The first messages were sent before their stamps were set.
        fault = _clock_fault(file, clock, readings, rows)
        if fault and clock.is_required and not found_one:
            raise InputError(fault)
        if fault or not tells_rows_apart(times):
            faults.append(fault or f"{file.path}: most rows have the same {clock.name} as the row before.")
        else:
            found_one = True
            yield Timing(times, clock.epoch_origin, clock)


def _may_count_rows(timing: Timing) -> bool:
    """Whether a clock has no unit and only whole numbers."""
    is_unitless = timing.clock is not None and timing.clock.unit is None
    return is_unitless and len(timing.times) > 1 and bool((timing.times % 1 == 0).all())


def _timing_by_rate(file: KinematicsFile, rows: Rows, hz: float) -> Timing:
    first_column = next(iter(file.inputs.values())).values[rows]
    if not file.has_names and len(first_column) > 2 and np.ptp(steps := np.diff(first_column)) < 2e-3 < steps[0]:
        raise InputError(f"{file.path} has no header, and its first column looks like a time or counter. Add a header.")
    return Timing(np.arange(len(file.lines))[rows] / hz)


def _timing(file: KinematicsFile, rows: Rows, hz: float | None, findings: Findings) -> Timing:
    """Times the `rows` by the best clock that works, or else by `hz`."""
    faults: list[str] = []
    working = _working_clocks(file, rows, hz, faults)
    best = next(working, None)
    if best is None or best.clock is None:
        if hz:
            return _timing_by_rate(file, rows, hz)
        cause = faults[0] if faults else f"{file.path} has no time_s column, and no rate is given for it."
        raise InputError(f"{cause} Add a column with the time of each row, or set hz.")
    name = best.clock.name
    if _may_count_rows(best):
        if surer := next((timing for timing in working if not _may_count_rows(timing)), None):
            best = surer
        elif hz and period(best.times) == 1:
            findings.notes.append(f"The kinematics column {name} counts rows, which are timed at {hz:g} Hz.")
            return _from_first_row(file, best, hz)
        else:
            findings.doubtful_clock = name
    return _from_first_row(file, best) if best.clock and best.clock.is_ros and best.origin is None else best


def _from_first_row(file: KinematicsFile, timing: Timing, ticks_per_second: float = 1) -> Timing:
    """Counted from the file's first reading, even if that row was skipped."""
    readings = next(column.values for clock, column in file.clocks if clock == timing.clock)
    first = float(readings[np.isfinite(readings).argmax()])
    return Timing((timing.times - first) / ticks_per_second, Decimal(first / ticks_per_second), timing.clock)


def _rows_without_blanks(file: KinematicsFile) -> Rows:
    """All rows if that would leave none, so that the blanks are refused."""
    whole = np.ones(len(file.lines), bool)
    for column in file.inputs.values():
        whole &= np.isfinite(column.values)
    return whole if whole.any() and not whole.all() else slice(None)


class Part(NamedTuple):
    path: Path
    timing: Timing
    values: dict[str, np.ndarray]


def _notes(file: KinematicsFile, timing: Timing, offset_s: float) -> Iterator[str]:
    clock = timing.clock
    if clock and (clock.is_ros or clock.tells_the_date) and not _is_epoch_offset(offset_s):
        yield f"The kinematics are timed by {clock.name}, whose first reading is their time zero."
    elif clock and not clock.is_named:
        yield f"The kinematics are timed by {clock.name}."
    for name, reason in file.left_out.items():
        if not clock or file.names.index(name) not in clock.columns:
            yield left_out_note(name, reason)


def _read_part(path: Path, source: Source, patterns: Sequence[str] | None, skip_blanks: bool, found: Findings) -> Part:
    file = read_file(path, source, patterns)
    rows = _rows_without_blanks(file) if skip_blanks else slice(None)
    timing = _timing(file, rows, source.hz, found)
    if timing.clock and timing.clock.name not in names_in(patterns):
        file.inputs.pop(timing.clock.name, None)
    if not file.inputs:
        raise InputError(f"{path} has a clock and no inputs.")
    found.notes += _notes(file, timing, source.offset_s)
    found.clock_like |= {clock.name for clock, _ in file.clocks}
    values = {}
    for name, column in file.inputs.items():
        if fault := column.fault(path, blanks_allowed=not isinstance(rows, slice)):
            found.faults.setdefault(name, fault)
        values[name] = column.values[rows]
        if not varies(values[name]):
            continue
        if is_linear_in_time(values[name], timing.times):
            found.linear.add(name)
        else:
            found.moving.add(name)
    return Part(path, timing, values)


def _is_epoch_offset(offset_s: float) -> bool:
    """Such an offset says when 1970 was on the recording's clock, so it applies to epoch times as they are written."""
    return offset_s <= -EARLIEST_EPOCH_S


def _tells_the_date(part: Part) -> bool:
    return part.timing.clock is not None and part.timing.clock.tells_the_date


def _joined_times(parts: Sequence[Part], offset_s: float) -> np.ndarray:
    """The times of all rows on the recording's clock.

    A clock with an origin, such as epoch time, is zero at the first row of the first part, and runs on through the
    others. A part whose clock starts again follows on from the part before.
    """
    first = parts[0]
    joined = [first.timing.times]
    for previous, part in pairwise(parts):
        if _tells_the_date(part) != _tells_the_date(first):
            raise InputError(f"{part.path} has another kind of clock than {first.path}, the first part of its stream.")
        times, before = part.timing.times + float((part.timing.origin or 0) - (first.timing.origin or 0)), joined[-1]
        if _tells_the_date(part) and times[0] < before[-1] - SLACK_S:
            raise InputError(f"{part.path} starts {before[-1] - times[0]:.3f} s before {previous.path} ends.")
        if times[0] < before[-1]:
            times = times + (before[-1] + period(before) - times[0])
        joined.append(times)
    if _tells_the_date(first) and _is_epoch_offset(offset_s):
        offset_s = float(Decimal(str(offset_s)) + (first.timing.origin or 0))
    times = np.concatenate(joined)
    times += offset_s
    return times


def _joined_values(parts: Sequence[Part], row_count: int) -> np.ndarray:
    """Empties the parts as it goes, one column at a time, so that the table is never in memory twice."""
    names = list(parts[0].values)
    values = np.empty((row_count, len(names)), np.float32, order="F")
    for i, name in enumerate(names):
        with np.errstate(over="ignore"):
            values[:, i] = np.concatenate([part.values.pop(name) for part in parts])
    return values


def read_kinematics(
    source: Source, patterns: Sequence[str] | None = None, skip_blanks: bool = False, findings: Findings | None = None
) -> Kinematics:
    """The columns that match `patterns`, with the time of each row.

    With `skip_blanks`, a row with an empty or NaN cell is left out instead of refused. If `findings` are given, they
    are filled in, and a bad cell in a column that `patterns` do not name is listed there instead of refused.
    """
    found, parts = findings or Findings(), list[Part]()
    for path in parts_of(source.path):
        with reading(path):
            parts.append(_read_part(path, source, patterns, skip_blanks, found))
        for name, fault in found.faults.items():
            if findings is None or name in names_in(patterns):
                raise InputError(fault)
        if list(parts[-1].values) != list(parts[0].values):
            raise InputError(f"{path} has other columns than {parts[0].path}, the first part of its stream.")
    found.linear -= found.moving
    columns = tuple(parts[0].values)
    with reading(source.path):
        times = _joined_times(parts, source.offset_s)
        return Kinematics(times, _joined_values(parts, len(times)), columns)
