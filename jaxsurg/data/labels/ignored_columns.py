"""Refusing a label table that has a column which is not read, and which may change what its rows mean."""

import numpy as np
import pandas as pd

from jaxsurg.data.labels import vocabulary
from jaxsurg.data.labels.columns import Columns, Sample
from jaxsurg.data.labels.other_columns import distinct_cells
from jaxsurg.data.labels.rows import LabelRows
from jaxsurg.data.labels.timeline import FEWEST_SAMPLES, is_on_a_grid
from jaxsurg.data.labels.times import CLOCK, read_clock_times
from jaxsurg.data.labels.vocabulary import label_rank, letters_of
from jaxsurg.data.recording import SLACK_S, period
from jaxsurg.data.tables.parsing import NUMBER, Table
from jaxsurg.data.tables.units import SECONDS_PER_UNIT, unit_named_in, words_in
from jaxsurg.errors import InputError

BOOLEAN_WORDS = {"0", "1", "0.0", "1.0", "true", "false", "yes", "no", "y", "n", "x", ""}


def _refuse_second_labelling(sample: Sample, table: Table, rows: LabelRows, columns: Columns, column: int) -> None:
    """A model's output often has the truth beside it, and reading that column would give a perfect score."""
    if columns.used_options & {"label_column", "level"}:
        return
    name, cells = sample.name(column), table.frame[column]
    is_named_so = vocabulary.TRUTH_OR_PREDICTION_NAME.fullmatch(letters_of(name))
    if not is_named_so and pd.api.types.is_numeric_dtype(cells):
        return
    # Numbers that two columns share prove nothing, since tools and phases may both be numbered 1, 2, 3.
    class_names = {label for label in set(rows.labels) if label and not NUMBER.fullmatch(label)}
    has_the_same_classes = cells.isin(class_names).mean() > 0.5
    if has_the_same_classes and np.array_equal(cells, table.frame[columns.label]):
        return
    if is_named_so or has_the_same_classes:
        raise sample.unclear(f"{sample.name(columns.label)} and {name or column + 1} could each hold its labels.")


def _refuse_part_of_a_time(sample: Sample, table: Table, rows: LabelRows, column: int) -> None:
    """Refuses a shift of all times, and minutes that have their own column beside the seconds."""
    name = sample.name(column)
    if vocabulary.TIME_SHIFT_NAME.fullmatch(letters_of(name)) and np.nan_to_num(table.numbers_or_nan(column)).any():
        raise sample.unclear(f"column {name} is not 0, and its times may or may not include that offset.")
    are_under_a_minute = rows.unit == "s" and rows.starts.max() < 60 and (rows.ends is None or rows.ends.max() < 60)
    time_name = vocabulary.time_name(name)
    holds_minutes = letters_of(name) == "min" or (time_name is not None and time_name.unit == "min")
    if are_under_a_minute and holds_minutes and np.any(table.numbers_or_nan(column) >= 1):
        raise InputError(
            f"{sample.path} has minutes in the column {name} and seconds in another. Write each time in one column, "
            "such as 1:30."
        )


def _refuse_switch(sample: Sample, table: Table, column: int, has_ends: bool) -> None:
    name = sample.name(column)
    is_switch_name = vocabulary.SWITCH_NAME.fullmatch(letters_of(name))
    is_status_name = vocabulary.STATUS_NAME.fullmatch(letters_of(name))
    if is_switch_name or (is_status_name and not has_ends):
        values = distinct_cells(table, column)
        if len(values) > 1 and values <= BOOLEAN_WORDS:
            raise sample.unclear(f"column {name} may switch rows on and off. Delete the rows that do not count.")


def _are_interleaved(cells: np.ndarray) -> bool:
    """Whether some value comes back after another has taken over."""
    return int(np.count_nonzero(cells[1:] != cells[:-1])) >= len(set(cells))


def _refuse_parallel_tracks(sample: Sample, table: Table, rows: LabelRows, column: int, has_ends: bool) -> None:
    name = sample.name(column)
    is_tier_name = vocabulary.TIER_NAME.fullmatch(letters_of(name))
    is_possible_tier_name = vocabulary.POSSIBLE_TIER_NAME.fullmatch(letters_of(name))
    if is_tier_name or (is_possible_tier_name and not has_ends):
        tracks = table.text(column)[np.argsort(rows.starts, kind="stable")]
        if _are_interleaved(tracks):
            raise sample.unclear(
                f"column {name} puts its rows on several tracks. Choose one, as in --data.level {tracks[0]}."
            )


def _refuse_unknown_statuses(sample: Sample, table: Table, rows: LabelRows, column: int) -> None:
    """Refuses a column whose two values take turns in the rows of every label, as "enter" and "exit" would."""
    codes, values = pd.factorize(table.frame[column])
    if len(values) != 2 or len(codes) < 4:
        return
    for label in set(rows.labels):
        turns = codes[rows.labels == label]
        if len(turns) % 2 or np.any(turns[0::2] != 0) or np.any(turns[1::2] != 1):
            return
    raise sample.unclear(
        f"{values[0]} and {values[1]} in column {sample.name(column) or column + 1} may start and stop its labels. If "
        "they do, write START and STOP."
    )


def _may_be_spans(rows: LabelRows) -> bool:
    """Many evenly spaced rows that mostly repeat their label are samples. Any other rows may have ends."""
    if len(rows.starts) < FEWEST_SAMPLES or np.mean(rows.labels[1:] == rows.labels[:-1]) < 0.5:
        return True
    usual_gap = period(rows.starts)
    return usual_gap > 0 and not is_on_a_grid(np.diff(rows.starts), usual_gap)


def _as_times(sample: Sample, table: Table, rows: LabelRows, column: int) -> np.ndarray:
    """A column in the unit of the rows' starts, with NaN for each cell that is not a time."""
    cells = table.frame[column]
    if not pd.api.types.is_numeric_dtype(cells) and all(CLOCK.fullmatch(str(cell).strip()) for cell in cells.dropna()):
        return np.where(cells.isna(), np.nan, _clock_values(table, column))
    unit = unit_named_in(sample.name(column))
    if rows.unit == "s" and unit is not None and unit != "frames":
        return table.numbers_or_nan(column) * SECONDS_PER_UNIT[unit]
    return table.numbers_or_nan(column)


def _clock_values(table: Table, column: int) -> np.ndarray:
    filled = Table(table.path, table.header, table.frame[[column]].fillna("0:00"))
    return read_clock_times(filled, column, str(column + 1)).values


def _could_end_rows(values: np.ndarray, starts: np.ndarray) -> bool:
    """Whether `values` would fit as the rows' ends or durations, each label stopping before the next starts."""
    is_filled = np.isfinite(values)
    values, starts = values[is_filled], starts[is_filled]
    if is_filled.mean() <= 0.5 or np.ptp(values) == 0:
        return False
    are_row_numbers = np.all(np.diff(values) == 1)
    if are_row_numbers or np.allclose(values, starts):
        return False
    for ends in (values, starts + values):
        if np.all(ends > starts) and np.all(ends[:-1] <= starts[1:] + SLACK_S):
            return True
    return False


def _refuse_unknown_ends(sample: Sample, table: Table, rows: LabelRows, column: int) -> None:
    name = sample.name(column)
    is_probability = vocabulary.SCORE_NAME.fullmatch(letters_of(name)) or words_in(name)[:1] == ["p"]
    if not name or is_probability or label_rank(name) is not None:
        return
    if _could_end_rows(_as_times(sample, table, rows, column), rows.starts):
        raise sample.unclear(
            f"column {name} may hold each row's end or duration. If it holds durations, rename it duration."
        )


def refuse_ignored_columns(sample: Sample, table: Table, rows: LabelRows, columns: Columns, has_ends: bool) -> None:
    """Checks each column that is not read. `has_ends` says that the rows are spans, or START and STOP events.

    A user who has named the start and the label has said that the other columns do not matter.
    """
    if {"start_column", "label_column"} <= columns.used_options or not len(rows.starts):
        return
    for column in range(sample.width):
        if column in (*columns.times, columns.label, columns.status):
            continue
        _refuse_second_labelling(sample, table, rows, columns, column)
        _refuse_part_of_a_time(sample, table, rows, column)
        _refuse_switch(sample, table, column, has_ends)
        _refuse_parallel_tracks(sample, table, rows, column, has_ends)
        if not has_ends:
            _refuse_unknown_statuses(sample, table, rows, column)
            if _may_be_spans(rows):
                _refuse_unknown_ends(sample, table, rows, column)
