"""From the text of a label table to the rows of each recording in it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jaxsurg.data.labels import other_columns, vocabulary
from jaxsurg.data.labels.columns import Columns, Sample, find_columns
from jaxsurg.data.labels.events import pair_events, statuses_in_labels
from jaxsurg.data.labels.ignored_columns import refuse_ignored_columns
from jaxsurg.data.labels.rows import LabelRows, UnitSource, first_frame_of
from jaxsurg.data.labels.times import holds_clock_times, is_time, read_clock_times, read_numbers
from jaxsurg.data.recording import TableOptions
from jaxsurg.data.tables.parsing import Table, parse, split_line
from jaxsurg.data.tables.units import TimeUnit, unit_named_in
from jaxsurg.errors import InputError

PLAIN_HEADERS = (["start_s", "end_s", "label"], ["time_s", "label"])
SPREADSHEET_ERRORS = frozenset(("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"))


def _is_own_prediction(sample: Sample) -> bool:
    """Whether jaxsurg wrote it: time_s,label,confidence, and then a probability for each class."""
    header = sample.layout.rows[0]
    return header[:3] == ["time_s", "label", "confidence"] and len(header) > 3 and header[3].startswith("p_")


def _refuse_rows_above(sample: Sample, text: str, columns: Columns) -> None:
    """Lines above a table are taken for a title, which is wrong if one of them has times where the table has."""
    skipped = sample.layout.lines[0]
    for number, line in enumerate(text.split("\n", skipped)[:skipped], 1):
        cells = split_line(line, sample.layout.separator)
        cells += [""] * (sample.width - len(cells))
        if sample.has_header and cells[columns.label] and all(is_time(cells[column]) for column in columns.times):
            raise InputError(f"{sample.path}, line {number}: this row is above the header. Move it down, or delete it.")
        if not sample.has_header and sum(map(bool, cells)) > 1 and is_time(cells[columns.start]):
            raise sample.unclear(f"line {number} has fewer cells than the rows below it.")


def _refuse_numbers_under_clock_name(sample: Sample, table: Table, column: int) -> None:
    """Under "Start (mm:ss)", 1.30 could be 90 s, 78 s or 1.3 s."""
    name = vocabulary.time_name(sample.name(column))
    if name and name.is_clock and table.numbers(column).any():
        raise sample.unclear(f"column {sample.name(column)} holds plain numbers, and not clock times such as 1:30.")


def _stated_unit(sample: Sample, column: int) -> TimeUnit | None:
    name = vocabulary.time_name(sample.name(column))
    return name.unit if name else unit_named_in(sample.name(column))


def _missing_unit(
    sample: Sample, table: Table, columns: Columns, stated: dict[int, TimeUnit | None]
) -> tuple[TimeUnit, UnitSource]:
    """The unit of a time that nothing gives one: that of the row's start, or else seconds.

    `stated` has the unit in the header of each time column that holds numbers.
    """
    for column in stated:
        _refuse_numbers_under_clock_name(sample, table, column)
    start_unit, units = stated.get(columns.start), set(stated.values()) - {None}
    is_duration_after_frame = columns.end_is_duration and start_unit == "frames"
    has_unit_only_for_end = start_unit is None and bool(units - {"s"})
    if is_duration_after_frame or has_unit_only_for_end:
        raise sample.unclear("its header gives the unit of only one of a row's two times.")
    has_clock = len(stated) < len(columns.times)
    if units or has_clock:
        return start_unit or "s", "stated"
    are_whole = all(cell.isdigit() for column in columns.times for cell in sample.cells(column))
    return "s", "bare whole numbers" if are_whole and not sample.has_header else "assumed"


def _read_rows(
    sample: Sample, table: Table, columns: Columns, options: TableOptions, dataset_unit: TimeUnit | None
) -> LabelRows:
    """All rows, whichever recording they are of."""
    numeric = [column for column in columns.times if not holds_clock_times(table, column)]
    stated = {column: _stated_unit(sample, column) for column in numeric}
    lacks_a_unit = None in stated.values()
    used_options = set(columns.used_options)
    if options.time_unit and (lacks_a_unit or options.time_unit in stated.values()):
        used_options.add("time_unit")

    unit_source: UnitSource = "stated"
    unstated_unit = options.time_unit or other_columns.unit_in_cells(sample, table) or columns.unit or dataset_unit
    if unstated_unit is None and lacks_a_unit:
        unstated_unit, unit_source = _missing_unit(sample, table, columns, stated)

    start, *ends = (
        read_numbers(table, column, stated[column] or unstated_unit or "s")
        if column in numeric
        else read_clock_times(table, column, sample.name(column) or str(column + 1))
        for column in columns.times
    )
    end_values = None
    if ends:
        if ends[0].unit != start.unit:
            raise sample.unclear(f"its rows start in {start.unit} and end in {ends[0].unit}.")
        end_values = start.values + ends[0].values if columns.end_is_duration else ends[0].values
    ends_included = None
    if columns.end_is_duration:
        ends_included = False
    elif columns.end is not None and "last" in vocabulary.letters_of(sample.name(columns.end)):
        ends_included = True
    return LabelRows(
        table.path,
        table.frame.index.to_numpy(),
        start.values,
        end_values,
        table.text(columns.label),
        start.unit,
        unit_source,
        first_frame=first_frame_of(start.values) if start.unit == "frames" else None,
        ends_included=ends_included,
        are_samples=_is_own_prediction(sample),
        has_plain_header=table.header in PLAIN_HEADERS,
        used_options=frozenset(used_options),
        advice=sample.advice,
    )


def _of_one_recording(sample: Sample, table: Table, rows: LabelRows, columns: Columns) -> LabelRows:
    """`table` and `rows` hold the rows of one recording."""
    if columns.tier is not None and len(tiers := list(dict.fromkeys(table.text(columns.tier)))) > 1:
        raise InputError(f"{sample.path} has labels in the tiers {', '.join(tiers)}. Choose one with --data.level.")
    if rows.unit != "s":
        rows = replace(rows, frame_hz=other_columns.frame_rate_in_cells(sample, table))
    statuses = None
    if columns.status is not None:
        statuses = table.text(columns.status)
    elif rows.ends is None and (found := statuses_in_labels(rows)):
        labels, statuses = found
        rows = replace(rows, labels=labels)
    has_ends = rows.ends is not None or statuses is not None
    refuse_ignored_columns(sample, table, rows, columns, has_ends)
    return rows if statuses is None else pair_events(rows, statuses)


def _some_rows(table: Table, rows: LabelRows, wanted: np.ndarray) -> tuple[Table, LabelRows]:
    return replace(table, frame=table.frame.iloc[wanted]), rows.select(wanted)


def read_table(
    sample: Sample, text: str, options: TableOptions, dataset_unit: TimeUnit | None = None
) -> dict[str, LabelRows]:
    """The rows of each recording, or all rows under "" if no column names recordings.

    `dataset_unit` is the unit that a known dataset's tables have where they do not state one.
    """
    # In a prediction of jaxsurg's, the probabilities are most of the file, and are slow to examine and to parse.
    if _is_own_prediction(sample) and not options.given:
        columns = Columns(start=0, label=1)
    else:
        columns = find_columns(sample, options)
    _refuse_rows_above(sample, text, columns)
    if _is_own_prediction(sample) and not columns.used_options:
        table = parse(sample.path, text, sample.layout, True, [columns.label], only=[columns.start, columns.label])
        return {"": _read_rows(sample, table, columns, options, dataset_unit)}

    text_columns = [c for c in range(sample.width) if c not in columns.times and _is_text(sample, c, columns)]
    table = parse(sample.path, text, sample.layout, sample.has_header, text_columns)
    rows = _read_rows(sample, table, columns, options, dataset_unit)
    if len(rows.labels) and not any(rows.labels):
        raise sample.unclear(f"column {sample.name(columns.label) or columns.label + 1} is empty, so it has no labels.")
    for error in SPREADSHEET_ERRORS.intersection(pd.unique(rows.labels)):
        raise rows.error(int(np.argmax(rows.labels == error)), f"the label is {error}, which is a formula's error.")
    if options.level and "level" not in rows.used_options:
        tier_columns = [column for column in text_columns if column != columns.label]
        in_tier = other_columns.rows_of_tier(table, tier_columns, options.level)
        if in_tier is not None:
            table, rows = _some_rows(table, replace(rows, used_options=rows.used_options | {"level"}), in_tier)

    recordings = other_columns.recording_names(sample, table, rows, columns)
    if recordings is None:
        rows = replace(rows, only_recording=other_columns.only_recording(sample, table, columns))
        return {"": _of_one_recording(sample, table, rows, columns)}
    rows_by_name = pd.Series(recordings).groupby(recordings, sort=False).indices
    return {
        str(name): _of_one_recording(sample, *_some_rows(table, rows, wanted), columns)
        for name, wanted in rows_by_name.items()
    }


def _is_text(sample: Sample, column: int, columns: Columns) -> bool:
    """Names such as 01 have to stay text. Other columns of numbers are quicker to parse as numbers."""
    if column in (columns.label, columns.recording, columns.status, columns.tier):
        return True
    patterns = (
        vocabulary.RECORDING_NAME,
        vocabulary.POSSIBLE_RECORDING_NAME,
        vocabulary.TIER_NAME,
        vocabulary.POSSIBLE_TIER_NAME,
    )
    if any(column in sample.named(pattern) for pattern in patterns):
        return True
    return not all(is_time(cell) for cell in sample.cells(column) if cell)
