"""The columns of a label table, besides its times and labels, that give its unit, frame rate, tier or recording."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxsurg.data.labels import vocabulary
from jaxsurg.data.labels.columns import Columns, Sample
from jaxsurg.data.labels.names import recording_key
from jaxsurg.data.labels.rows import LabelRows
from jaxsurg.data.recording import SLACK_S
from jaxsurg.data.tables.parsing import NUMBER, Table, spelling
from jaxsurg.data.tables.units import TimeUnit, unit_named_in


def distinct_cells(table: Table, column: int) -> set[str]:
    return {"" if pd.isna(cell) else str(cell).strip().casefold() for cell in table.frame[column].unique()}


def unit_in_cells(sample: Sample, table: Table) -> TimeUnit | None:
    """The unit that a column named "unit" gives every row."""
    for column in sample.named(vocabulary.UNIT_NAME):
        units = {unit_named_in(cell) for cell in distinct_cells(table, column)}
        if len(units) > 1:
            raise sample.unclear(f"column {sample.name(column)} gives its rows different units.")
        return next(iter(units), None)
    return None


def frame_rate_in_cells(sample: Sample, table: Table) -> float | None:
    """The rate that a column named "fps" gives every row of a recording."""
    for column in sample.named(vocabulary.FRAME_RATE_NAME):
        rates = np.unique(table.numbers(column))
        if len(rates) > 1 or (len(rates) and rates[0] <= 0):
            raise sample.unclear(f"column {sample.name(column)} does not give a recording one frame rate.")
        return float(rates[0]) if len(rates) else None
    return None


def rows_of_tier(table: Table, text_columns: Sequence[int], level: str) -> np.ndarray | None:
    """The rows that some column marks with `level`, as ELAN's exports name each row's tier. None if there are none."""
    for column in text_columns:
        cells = table.text(column)
        if matches := [cell for cell in set(cells) if spelling(cell) == spelling(level)]:
            return np.flatnonzero(np.isin(cells, matches))
    return None


def _is_one_timeline(rows: LabelRows, columns: Columns) -> bool:
    """Whether the rows follow each other in time, as those of a single recording do."""
    if rows.ends is None:
        gaps = np.diff(rows.starts)
        return bool(np.all(gaps > 0 if columns.status is None else gaps >= 0))
    order = np.argsort(rows.starts)
    return bool(np.all(rows.starts[order][1:] >= rows.ends[order][:-1] - SLACK_S))


def _recording_column(sample: Sample, table: Table, rows: LabelRows, columns: Columns) -> int | None:
    def are_free(candidates: list[int]) -> list[int]:
        return [column for column in candidates if column not in (*columns.times, columns.label)]

    named = are_free(sample.named(vocabulary.RECORDING_NAME))
    for column in named:
        if len(distinct_cells(table, column) - {""}) > 1:
            return column
    for column in are_free(sample.named(vocabulary.POSSIBLE_RECORDING_NAME)):
        cells = table.text(column)
        names = set(cells) - {""}
        are_words = not all(map(NUMBER.fullmatch, names))
        stands_for_label = len(set(zip(cells, rows.labels))) == len(names)
        groups_rows = 1 < len(names) < len(cells)
        if groups_rows and (not _is_one_timeline(rows, columns) or (are_words and not stands_for_label)):
            return column
    return None


def only_recording(sample: Sample, table: Table, columns: Columns) -> str:
    """The name in the recording column of a table that is about one recording, or "" if it has no such column."""
    for column in sample.named(vocabulary.RECORDING_NAME):
        if column not in (*columns.times, columns.label) and len(table.frame):
            return table.text(column)[0]
    return ""


def recording_names(sample: Sample, table: Table, rows: LabelRows, columns: Columns) -> np.ndarray | None:
    """The recording of each row, or None if the table is about one recording. Names that are alike become one."""
    column = _recording_column(sample, table, rows, columns) if columns.recording is None else columns.recording
    if column is None:
        return None
    cells = table.text(column)
    if len(empty := np.flatnonzero(cells == "")):
        name = sample.name(column) or column + 1
        raise table.fail(empty[0], f"column {name} names the recordings, and is empty here. Fill it in on every row.")
    codes, names = pd.factorize(cells)
    first_spelling: dict[str, str] = {}
    return np.array([first_spelling.setdefault(recording_key(name), name) for name in names], object)[codes]
