"""The columns of a kinematics table that tell the time, and how to turn them into seconds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Literal

import numpy as np
import pandas as pd

from jaxsurg.data.tables.parsing import NUMBER, TIME_NAMES, Table, column_name
from jaxsurg.data.tables.units import SECONDS_PER_UNIT, UNIT_OF_WORD, TimeUnit, unit_named_in, words_in

EARLIEST_EPOCH_S, LATEST_EPOCH_S = 3e8, 5e9
"""Seconds since 1970 that count as a date: 1979 to 2128. The range is narrow enough to tell s, ms, us and ns apart."""
EPOCH_UNITS: tuple[TimeUnit, ...] = ("s", "ms", "us", "ns")
COARSEST_TICK_S = 0.5
ISO_DATE_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}")

TIME_WORDS = {"time", "times", "timestamp", "timestamps", "stamp", "datetime", "elapsed", "clock", "epoch", "t", "ts"}
QUALIFIERS = {"unix", "posix", "utc", "date", "ros", "field", "header", "in"}
"""Words that a clock's name may have beside those for time and its unit."""
AMBIGUOUS_UNITS = {"s", "h", "us", "min"}
"""Alone or after a "t", these may as well be a path length, a height, an ultrasound reading or a minimum."""
ROS_RECEIPT_TIME = "%time"
ROS_STAMP = re.compile(r"(^|[._/])header[._/]stamp([._/][a-z]+)?$")


@dataclass(frozen=True)
class Clock:
    """One way to time a table's rows."""

    name: str
    column: int
    unit: TimeUnit | Literal["date-time"] | None
    """None if nothing states one."""
    epoch_origin: Decimal | None = None
    """If it tells the date, its first reading in seconds since 1970. `seconds` counts from there, to keep precision."""
    fraction: tuple[int, TimeUnit] | None = None
    """The column and unit of the part of a second, if `column` holds whole seconds."""
    is_ros: bool = False
    """ROS time starts with the simulator or the epoch, and never with the recording."""
    is_named: bool = True
    """Whether its name leaves no doubt that it is a clock, as that of "robot_time" or "dwell_time" does not."""
    is_required: bool = False
    """Whether a fault in it stops the reading, instead of passing the turn to the next clock."""

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column, self.fraction[0]) if self.fraction else (self.column,)

    @property
    def tells_the_date(self) -> bool:
        return self.epoch_origin is not None

    @property
    def is_read_as_text(self) -> bool:
        """A float cannot hold all the digits of an epoch time."""
        return self.tells_the_date and self.fraction is None

    def seconds(self, table: Table) -> np.ndarray:
        """Its readings, with NaN where a cell holds none. Those without a unit are given as they are."""
        origin = self.epoch_origin or Decimal(0)
        if self.unit == "date-time":
            since = _date_times(table.text(self.column)) - pd.Timestamp(int(origin * 10**9), tz="UTC")
            return np.asarray(since / pd.Timedelta(seconds=1), np.float64)
        if self.fraction:
            fraction = _to_seconds(table.numbers_or_nan(self.fraction[0]), self.fraction[1])
            whole = table.numbers_or_nan(self.column) - int(origin)
            return np.where(fraction < 1, whole + (fraction - float(origin % 1)), np.nan)
        if self.is_read_as_text:
            scale = _exact_seconds_per(self.unit or "s")
            return np.array([float(_exact(cell) * scale - origin) for cell in table.text(self.column)])
        return _to_seconds(table.numbers_or_nan(self.column), self.unit or "s")


def _to_seconds(values: np.ndarray, unit: TimeUnit) -> np.ndarray:
    # Dividing by 1,000 gives the nearest float to the true time, and multiplying by 0.001 may not.
    length = SECONDS_PER_UNIT.get(unit, 1)
    return values * length if length >= 1 else values / round(1 / length)


def _exact_seconds_per(unit: TimeUnit) -> Decimal:
    return Decimal(str(SECONDS_PER_UNIT[unit]))


def _exact(cell: str) -> Decimal:
    try:
        number = Decimal(cell.replace(",", "."))
    except InvalidOperation:
        return Decimal("NaN")
    return number if number.is_finite() and number.adjusted() < 30 else Decimal("NaN")


def _date_times(cells: Sequence[str] | np.ndarray) -> pd.DatetimeIndex:
    return pd.to_datetime([cell.replace(",", ".") for cell in cells], format="ISO8601", utc=True, errors="coerce")


def _is_epoch(seconds: Decimal) -> bool:
    return seconds.is_finite() and EARLIEST_EPOCH_S <= float(seconds) <= LATEST_EPOCH_S


def _unit_and_origin(
    first: str, unit: TimeUnit | None
) -> tuple[TimeUnit | Literal["date-time"] | None, Decimal | None]:
    """What a clock's first reading adds to what its name says: whether it tells the date, and then in which unit."""
    if ISO_DATE_TIME.match(first):
        moment = _date_times([first])[0]
        if pd.notna(moment) and 1900 < moment.year < 2200:
            return "date-time", Decimal(moment.value) / 10**9
    for possible in (unit,) if unit else EPOCH_UNITS:
        if possible in EPOCH_UNITS and _is_epoch(seconds := _exact(first) * _exact_seconds_per(possible)):
            return possible, seconds
    return unit, None


def _names_a_clock(name: str) -> bool:
    words = set(words_in(name))
    units = words & set(UNIT_OF_WORD)
    if not words <= TIME_WORDS | QUALIFIERS | units or unit_named_in(name) == "frames":
        return False
    if words & TIME_WORDS:
        return words not in ({"t", "min"}, {"t", "h"})
    return bool(units - AMBIGUOUS_UNITS)


def _increases(cells: Sequence[str]) -> bool:
    if all(ISO_DATE_TIME.match(cell) for cell in cells):
        return True
    if not all(NUMBER.fullmatch(cell) for cell in cells):
        return False
    steps = np.diff([float(cell.replace(",", ".")) for cell in cells])
    return bool((steps >= 0).all() and steps.any())


def _single_column_clock(column: int, written_name: str, cells: Sequence[str]) -> Clock | None:
    name = column_name(written_name)
    is_stamp = bool(ROS_STAMP.search(name))
    is_ros = is_stamp or name == ROS_RECEIPT_TIME
    is_named = is_ros or _names_a_clock(written_name)
    unit = unit_named_in(written_name)
    is_rostopic = is_ros and name.startswith((ROS_RECEIPT_TIME, "field."))
    if is_rostopic and unit is None and all(cell.isdigit() for cell in cells):
        unit = "ns"  # As `rostopic echo -p` writes them, also in a simulator, whose times are small.
    unit_or_form, origin = _unit_and_origin(cells[0] if cells else "", unit)
    if is_named:
        return Clock(name, column, unit_or_form, origin, is_ros=is_ros, is_required=not is_stamp)
    has_time_word = bool(TIME_WORDS & set(words_in(written_name)) - {"t"})
    if (has_time_word or origin is not None) and unit != "frames" and _increases(cells):
        return Clock(name, column, unit_or_form, origin, is_named=False)
    return None


def _paired_clocks(names: Sequence[str], samples: Sequence[Sequence[str]]) -> Iterator[Clock]:
    """Whole seconds in one column and their fraction in another, as in stamp.secs and stamp.nsecs."""
    units = [unit_named_in(name) for name in names]
    stems = [[word for word in words_in(name) if word not in UNIT_OF_WORD] for name in names]
    for whole in (i for i, unit in enumerate(units) if unit == "s"):
        for part, unit in enumerate(units):
            if unit not in ("ms", "us", "ns") or stems[part] != stems[whole]:
                continue
            if not all(samples[i] and all(cell.isdigit() for cell in samples[i]) for i in (whole, part)):
                continue
            fractions = [_exact(cell) * _exact_seconds_per(unit) for cell in samples[part]]
            first = _exact(samples[whole][0]) + fractions[0]
            if all(fraction.is_finite() and fraction < 1 for fraction in fractions):
                name = f"{column_name(names[whole])} and {column_name(names[part])}"
                origin = first if _is_epoch(first) else None
                yield Clock(name, whole, "s", origin, (part, unit), is_ros="stamp" in stems[whole])


def find_clocks(names: Sequence[str], samples: Sequence[Sequence[str]]) -> list[Clock]:
    """The possible clocks, best first, from the names as written and each column's first filled cells."""

    def rank(clock: Clock) -> tuple[bool, int, bool, bool]:
        usual = TIME_NAMES.index(clock.name) if clock.name in TIME_NAMES else len(TIME_NAMES)
        # A message's stamp is when it was measured, and %time is when it arrived.
        return not clock.is_named, usual, not clock.is_ros, clock.name == ROS_RECEIPT_TIME

    pairs = list(_paired_clocks(names, samples))
    singles = [clock for i, name in enumerate(names) if (clock := _single_column_clock(i, name, samples[i]))]
    # Half of a pair is a clock only if the pair is none: time_s and time_ms may each tell the whole time.
    paired = {column for pair in pairs for column in pair.columns}
    halves = [clock for clock in singles if clock.column in paired and not clock.is_ros]
    return [*sorted([*pairs, *(clock for clock in singles if clock.column not in paired)], key=rank), *halves]


def tells_rows_apart(times: np.ndarray) -> bool:
    """False for a clock that stands still, or that ticks once for many rows and too rarely to place them."""
    steps = np.diff(times)
    ticks = steps[steps > 0]
    return 2 * len(ticks) >= len(steps) or (len(ticks) > 0 and float(np.median(ticks)) < COARSEST_TICK_S)
