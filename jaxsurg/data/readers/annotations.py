"""Label tables with a row per frame and a column per level, as MISAW and PETRAW have."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from jaxsurg.data.labels.lines import LabelLines
from jaxsurg.data.labels.rows import LabelRows, first_frame_of
from jaxsurg.data.tables.parsing import NUMBER, parse, read_text, sniff
from jaxsurg.errors import InputError

JOIN = "|"
"""Between the parts of a label that is made of several columns."""


def read_frame_table(path: Path, hz: float, columns: Sequence[int], width: int) -> LabelRows | LabelLines:
    """`columns` of a table of `width` columns, which may follow a column of frame numbers that count from 0 or 1."""
    text = read_text(path)
    layout = sniff(text)
    if not layout.rows:
        return LabelLines(path, np.zeros(0, object))
    if len(layout.rows[-1]) < width:
        raise InputError(f"{path} has fewer columns than this dataset's labels have.")
    is_numbered = len(layout.rows[-1]) > width and bool(NUMBER.fullmatch(layout.rows[-1][0]))
    first_cell = layout.rows[0][0]
    has_header = not NUMBER.fullmatch(first_cell) if is_numbered else first_cell.casefold() == "phase"
    positions = [column + 1 if is_numbered else column for column in columns]
    table = parse(path, text, layout, has_header, positions)
    labels = table.text(positions[0])
    for position in positions[1:]:
        labels = labels + JOIN + table.text(position)
    frames = table.numbers(0) if is_numbered else np.arange(len(labels))
    return LabelRows(
        path,
        table.frame.index.to_numpy(),
        starts=frames,
        ends=None,
        labels=labels,
        unit="frames",
        frame_hz=hz,
        first_frame=first_frame_of(frames),
        are_samples=True,
        used_options=frozenset({"level"}),
    )


def level_columns(levels: Mapping[str, Sequence[int]], level: str | None, dataset: str) -> Sequence[int]:
    """The columns of a level. The default is "step"."""
    if (level or "step") not in levels:
        raise InputError(f"data.level is {level!r}, and {dataset} has {', '.join(levels)}.")
    return levels[level or "step"]
