"""Label tables with a row per frame, which several datasets have."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from jaxsurg.data.labels import samples
from jaxsurg.data.recording import Segments
from jaxsurg.data.tables import NUMBER, parse, read_text, sniff
from jaxsurg.errors import InputError

JOIN = "|"
"""Between the parts of a label that is made of several columns."""


def read_frame_table(path: Path, hz: float, columns: Sequence[int], width: int) -> Segments:
    """`columns` of a table of `width` columns, which may follow a column of frame numbers that count from 0 or 1."""
    text = read_text(path)
    layout = sniff(text)
    if not layout.rows:
        return Segments.none()
    counted = len(layout.rows[-1]) > width and bool(NUMBER.fullmatch(layout.rows[-1][0]))
    if len(layout.rows[-1]) < width or (width == 1 and not counted):
        raise InputError(f"{path} has fewer columns than this dataset's labels have.")
    first = layout.rows[0][0]
    has_header = not NUMBER.fullmatch(first) if counted else first.casefold() == "phase"
    table = parse(path, text, layout, has_header, [counted + column for column in columns])
    labels = table.text(counted + columns[0])
    for column in columns[1:]:
        labels = labels + JOIN + table.text(counted + column)
    frames = table.numbers(0) if counted else np.arange(len(labels))
    return samples(table, (frames - (len(frames) > 0 and frames[0] == 1)) / hz, labels, sampled=True)


def level_columns(levels: Mapping[str, Sequence[int]], level: str | None, dataset: str) -> Sequence[int]:
    """The columns of a level. The default is "step"."""
    if (level or "step") not in levels:
        raise InputError(f"data.level is {level!r}, and {dataset} has {', '.join(levels)}.")
    return levels[level or "step"]
