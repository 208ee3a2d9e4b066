"""Tables of robot kinematics."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxsurg.data.paths import parts_of
from jaxsurg.data.recording import Source, period
from jaxsurg.data.tables import BLANK, NUMBER, TIME_NAMES, Table, column_name, parse, read_text, sniff
from jaxsurg.errors import InputError

LABEL_NAMES = ("label", "labels", "class", "gesture", "phase", "step", "action")
NOT_INPUTS = ("", "frame", "index", "unnamed:_0", *TIME_NAMES, *LABEL_NAMES)
"""Counters and labels, which would tell a model the answer or how far the recording has come."""


class Kinematics(NamedTuple):
    times: np.ndarray
    values: np.ndarray
    columns: tuple[str, ...]


def _choose(path: Path, names: Sequence[str], patterns: Sequence[str] | None) -> list[str]:
    inputs = [name for name in names if name not in NOT_INPUTS]
    if len(set(inputs)) < len(inputs):
        raise InputError(f"{path} has two columns named {next(n for n in inputs if inputs.count(n) > 1)}.")
    chosen = []
    for pattern in map(column_name, patterns or ("*",)):
        matches = [pattern] if pattern in inputs else [name for name in inputs if fnmatchcase(name, pattern)]
        if not matches:
            raise InputError(f"{path} has no column {pattern}. It has {', '.join(inputs) or 'no inputs'}.")
        chosen += matches
    return list(dict.fromkeys(chosen))


def _is_remarks(cells: pd.Series) -> bool:
    """Whether a column has words and not one digit."""
    return (
        not pd.api.types.is_numeric_dtype(cells)
        and not cells.dropna().astype(str).str.contains("(?i)[0-9]|^nan$|^#").any()
    )


def _read_part(path: Path, source: Source, patterns: Sequence[str] | None, skip_blanks: bool) -> Kinematics:
    text = read_text(path)
    if BLANK.fullmatch(text):
        raise InputError(f"{path} is empty.")
    layout = sniff(text)
    first = [cell for cell in layout.rows[0] if cell]
    counting = first == [str(i) for i in range(len(first))] and len(first) > 2
    has_header = counting or sum(not NUMBER.fullmatch(cell) for cell in first) * 2 > len(first)
    table = parse(path, text, layout, has_header)
    if not len(table.frame):
        raise InputError(f"{path} has a header and no rows.")
    width = int(np.flatnonzero(table.frame.notna().any())[-1]) + 1
    if source.columns and not has_header and len(source.columns) != width:
        raise InputError(f"{path} has {width} columns where this dataset has {len(source.columns)}.")
    names = list(table.header or source.columns or (f"column{i + 1}" for i in range(width)))
    columns = _choose(
        path, [n for i, n in enumerate(names) if not _is_remarks(table.frame[i])], patterns or source.default_columns
    )
    cells, count = table.frame[[names.index(name) for name in columns]], len(table.frame)
    whole = (
        ~(cells.isna() | cells.isin(["nan", "NaN", "NAN"])).any(axis=1).to_numpy()
        if skip_blanks
        else np.ones(count, bool)
    )
    table = Table(path, table.header, table.frame[whole]) if whole.any() and not whole.all() else table
    values = np.stack([table.numbers(names.index(name)) for name in columns], 1)
    if np.abs(values).max() > 1e18:
        raise table.fail(np.abs(values).max(1).argmax(), "a value is too large to be a measurement.")
    if clock := next((name for name in TIME_NAMES if name in names), None):
        times = table.numbers(names.index(clock))
        if len(bad := np.flatnonzero(np.diff(times) < 0)):
            raise table.fail(bad[0] + 1, f"{clock} goes backwards.")
    elif source.hz is None:
        raise InputError(f"{path} has no time_s column, and no rate is given for it. Add the column, or set hz.")
    elif (
        not (table.header or source.columns)
        and len(values) > 2
        and np.ptp(gaps := np.diff(values[:, 0])) < 2e-3 < gaps[0]
    ):
        raise InputError(f"{path} has no header, and its first column looks like a time or counter. Add a header.")
    else:
        times = np.flatnonzero(whole) / source.hz
    return Kinematics(times, values.astype(np.float32), tuple(columns))


def read_kinematics(source: Source, patterns: Sequence[str] | None = None, skip_blanks: bool = False) -> Kinematics:
    """The columns that match `patterns`. A part whose clock starts again follows on from the part before.

    With `skip_blanks`, a row with an empty or NaN cell is left out instead of refused.
    """
    first, *others = parts_of(source.path)
    parts = [_read_part(first, source, patterns, skip_blanks)]
    for path in others:
        part, before = _read_part(path, source, patterns, skip_blanks), parts[-1].times
        if part.columns != parts[0].columns:
            raise InputError(f"{path} has other columns than {first}, the first part of its stream.")
        restart = before[-1] + period(before) - part.times[0] if part.times[0] < before[-1] else 0
        parts.append(part._replace(times=part.times + restart))
    times = np.concatenate([part.times for part in parts]) + source.offset_s
    return Kinematics(times, np.concatenate([part.values for part in parts]), parts[0].columns)
