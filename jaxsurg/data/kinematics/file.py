"""Reading one file of kinematics into columns of numbers, a block of rows at a time."""

import re
from array import array
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from jaxsurg.data.kinematics.clocks import TIME_WORDS, Clock, find_clocks
from jaxsurg.data.recording import Source
from jaxsurg.data.tables.parsing import (
    BLANK,
    NUMBER,
    TIME_NAMES,
    Layout,
    Table,
    column_name,
    not_a_number,
    parse_blocks,
    read_blocks,
    sniff,
    split_line,
)
from jaxsurg.data.tables.units import unit_named_in, words_in
from jaxsurg.errors import InputError

LABEL_NAMES = ("label", "labels", "class", "gesture", "phase", "step", "action")
COUNTER_NAMES = ("frame", "index")
NAMELESS = ("", "unnamed:_0")
ROS_HEADER = re.compile(r"(^|[._/])(header[._/](seq|frame_id)|child_frame_id)$")
LARGEST_MEASUREMENT = 1e18
LARGEST_IN_FLOAT32 = 1e5
"""A column that starts above this is held as float64, since it may be a clock whose ticks float32 would lose."""
MALFORMED_NUMBER = r"(?i)\W*\d[\d\We]*(\D{1,10}\d?)?$|nan$|#"
"""A number with a unit, brackets or thousands separators, or a spreadsheet's error such as #N/A."""
DATE_OR_TIME_OF_DAY = r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{2,4}($|[T ,])|[0-9]{1,2}:[0-9]{2}"
NOT_A_NUMBER_WORDS = ("nan", "NaN", "NAN")


def _first_cell(table: Table, position: int, rows: np.ndarray) -> tuple[int, str] | None:
    """The line and a description of a column's cell in the first of the marked rows."""
    if not rows.any():
        return None
    row = int(rows.argmax())
    return table.frame.index[row], table.describe_cell(row, position)


class Column:
    """The numbers of one column, gathered from blocks of rows, and what its other cells were."""

    def __init__(self) -> None:
        # Unlike a list of numpy arrays, this grows in place, and needs no second copy to be joined.
        self._numbers = array("f")
        self.number_count = self.malformed_count = self.word_count = 0
        # Each of these is a line, with a description of the cell if it is not a number.
        self._first_bad: tuple[int, str] | None = None
        self._first_filled_bad: tuple[int, str] | None = None
        self._first_too_large: int | None = None

    @property
    def values(self) -> np.ndarray:
        """NaN where a cell is not a number."""
        return np.frombuffer(self._numbers, self._numbers.typecode)

    @property
    def is_text(self) -> bool:
        """Whether it holds words, dates or nothing. Numbers with a unit or a slip in them are not text."""
        return self.number_count == 0 and self.word_count >= self.malformed_count

    def add(self, table: Table, position: int, numbers: np.ndarray, precise: bool = False) -> None:
        """Appends `numbers`, which were read from the column at `position`."""
        finite = np.isfinite(numbers)
        largest = np.abs(numbers[finite]).max(initial=0)
        if not self._numbers and (precise or largest > LARGEST_IN_FLOAT32):
            self._numbers = array("d")
        with np.errstate(over="ignore"):
            self._numbers.frombytes(numbers.astype(self._numbers.typecode).tobytes())
        self.number_count += int(finite.sum())
        if largest > LARGEST_MEASUREMENT and self._first_too_large is None:
            self._first_too_large = table.frame.index[np.argmax(np.abs(numbers) > LARGEST_MEASUREMENT)]
        if not finite.all() and self._first_filled_bad is None:
            cells = table.frame[position]
            blank = (cells.isna() | cells.isin(NOT_A_NUMBER_WORDS)).to_numpy()
            self._first_bad = self._first_bad or _first_cell(table, position, ~finite)
            self._first_filled_bad = _first_cell(table, position, ~finite & ~blank)
        if self.number_count == 0:
            self._count_words(table.frame[position])

    def _count_words(self, cells: pd.Series) -> None:
        counts = cells.dropna().astype(str).str.strip().value_counts()
        malformed = counts.index.str.match(MALFORMED_NUMBER) & ~counts.index.str.match(DATE_OR_TIME_OF_DAY)
        self.malformed_count += int(counts[malformed].sum())
        self.word_count += int(counts[~malformed].sum())

    def fault(self, path: Path, blanks_allowed: bool) -> str | None:
        """Why it cannot serve as measurements, if it cannot. A blank is a cell that is empty or NaN."""
        if bad := self._first_filled_bad if blanks_allowed else self._first_bad:
            line, cell = bad
            return f"{path}, line {line}: {not_a_number(cell, len(self.values) - self.number_count, len(self.values))}"
        if self._first_too_large is not None:
            return f"{path}, line {self._first_too_large}: a value is too large to be a measurement."
        return None


@dataclass
class KinematicsFile:
    """The columns of a file that may be inputs or clocks."""

    path: Path
    names: list[str]
    has_names: bool
    """False if the names are made up, because neither the file nor its dataset gives any."""
    inputs: dict[str, Column]
    clocks: list[tuple[Clock, Column]]
    """Best first, each with its readings."""
    lines: np.ndarray
    """The line of each row."""
    left_out: dict[str, str]
    """The columns that were asked for by a wildcard and are not inputs, each with the reason."""


def names_in(patterns: Sequence[str] | None) -> set[str]:
    """The columns that `patterns` name exactly. A wildcard names none, since no column is spelt like it."""
    return {column_name(pattern) for pattern in patterns or ()}


def _has_header(layout: Layout) -> bool:
    first = [cell for cell in layout.rows[0] if cell]
    counts_columns = first == [str(i) for i in range(len(first))] and len(first) > 2
    return counts_columns or sum(not NUMBER.fullmatch(cell) for cell in first) * 2 > len(first)


def _with_names_above_units(text: str, layout: Layout) -> Layout:
    """Where a row of units comes between the header and the numbers, `sniff` takes the header for a title."""

    def is_time(cell: str) -> bool:
        return bool(TIME_WORDS.intersection(words_in(cell)))

    above = [line for line in text.split("\n", layout.lines[0])[:-1] if not BLANK.fullmatch(line)]
    names, units = split_line(above[-1], layout.separator) if above else [], layout.rows[0]
    if len(names) != len(units) or not all(names) or not any(map(is_time, names)) or any(map(is_time, units)):
        return layout
    for i, (name, unit) in enumerate(zip(names, units)):
        if is_time(name) and unit_named_in(unit) and not unit_named_in(name):
            names[i] = f"{name} {unit}"
        elif is_time(name) and not unit_named_in(unit) and re.search(r"\w", unit):
            return layout  # What stands under the clock is no unit of time, so this is the header after all.
    return replace(layout, rows=[names, *layout.rows[1:]])


def _written_names(path: Path, layout: Layout, has_header: bool, source: Source) -> list[str]:
    if has_header:
        return layout.rows[0]
    width = max(i + 1 for row in layout.rows for i, cell in enumerate(row) if cell)
    if source.columns and len(source.columns) != width:
        raise InputError(f"{path} has {width} columns where this dataset has {len(source.columns)}.")
    return list(source.columns or (f"column{i + 1}" for i in range(width)))


def _reason_to_leave_out(name: str, clock_names: Collection[str]) -> str | None:
    """What a column's name alone says against it. Labels and counters would tell a model the answer or the time."""
    if name in clock_names or name in TIME_NAMES:
        return "it is a clock"
    if name in COUNTER_NAMES:
        return "its name says that it counts rows"
    if name in LABEL_NAMES:
        return "its name says that it holds labels"
    if ROS_HEADER.search(name):
        return "it is part of a ROS message's header"
    return None


def _matches(pattern: str, names: Sequence[str]) -> list[str]:
    if pattern in names:
        return [pattern]
    return [name for name in names if fnmatchcase(name, pattern) and name not in NAMELESS]


def _numbers(table: Table, position: int) -> np.ndarray:
    """With True and False as 1 and 0, which the parser gives only for a block without blank rows."""
    numbers = table.numbers_or_nan(position)
    if np.isnan(numbers).all():
        return table.frame[position].astype(object).map({True: 1.0, False: 0.0}).to_numpy(np.float64)
    return numbers


def read_file(path: Path, source: Source, patterns: Sequence[str] | None) -> KinematicsFile:
    """Reads the columns that match `patterns`, and all that may be clocks. Bad cells are noted and not refused."""
    blocks = read_blocks(path)
    start = next(blocks, "")
    if BLANK.fullmatch(start):
        raise InputError(f"{path} is empty.")
    layout = sniff(start)
    has_header = _has_header(layout)
    if has_header:
        layout = _with_names_above_units(start, layout)
    written_names = _written_names(path, layout, has_header, source)
    names = [column_name(name) for name in written_names] if has_header else written_names
    first_rows = layout.rows[1:] if has_header else layout.rows
    samples = [list(filter(None, cells)) for cells in zip_longest(*first_rows)]
    clocks = find_clocks(written_names, samples + [[]] * (len(names) - len(samples)))

    patterns = [column_name(pattern) for pattern in patterns or source.default_columns or ("*",)]
    matched = dict.fromkeys(name for pattern in patterns for name in _matches(pattern, names))
    clock_names = {names[i] for clock in clocks if clock.is_named for i in clock.columns}
    reasons = {name: _reason_to_leave_out(name, clock_names) for name in names if name not in patterns}
    columns = {i: Column() for name in matched if not reasons.get(name) for i in range(len(names)) if names[i] == name}
    readings = [(clock, Column()) for clock in clocks]

    lines = array("i")
    text_columns = [clock.column for clock in clocks if clock.is_read_as_text]
    for table in parse_blocks(path, chain([start], blocks), layout, has_header, text_columns):
        if len(table.frame):
            lines.frombytes(table.frame.index.to_numpy(np.intc).tobytes())
            for position, column in columns.items():
                column.add(table, position, _numbers(table, position))
            for clock, column in readings:
                column.add(table, clock.column, clock.seconds(table), precise=True)
    if not lines:
        raise InputError(f"{path} has a header and no rows.")

    left_out = {name: reason for name in matched if (reason := reasons.get(name))}
    inputs: dict[str, Column] = {}
    for position, column in columns.items():
        name = names[position]
        if column.is_text and name not in patterns:
            left_out[name] = "it holds no numbers"
        elif inputs.setdefault(name, column) is not column:
            raise InputError(f"{path} has two columns named {name}.")
    for pattern in patterns:
        if not _matches(pattern, list(inputs)):
            usable = [name for name in names if name not in (*NAMELESS, *left_out) and not reasons.get(name)]
            raise InputError(f"{path} has no column {pattern}. It has {', '.join(usable) or 'no inputs'}.")
    has_names = has_header or bool(source.columns)
    return KinematicsFile(path, names, has_names, inputs, readings, np.frombuffer(lines, np.intc), left_out)
