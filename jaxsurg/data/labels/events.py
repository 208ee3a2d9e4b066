"""Tables in which one row starts a label and a later row stops it."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxsurg.data.labels.rows import LabelRows
from jaxsurg.data.labels.vocabulary import STATUS_NAME, letters_of

OPENING_WORDS = ("start", "begin", "onset", "started", "on")
CLOSING_WORDS = ("stop", "end", "offset", "finish", "stopped", "ended", "off")
INSTANT_WORD = "point"
_WORD = "(?P<word>start|begin|stop|end)"
_WORD_BREAK = r"(?-i:(?<=[a-z])(?=[A-Z]))"
"""The place between two words in "cutStart"."""
_STATUS_IN_LABEL = (
    rf"(?P<label>.+?)([\s_:(\-]+|{_WORD_BREAK}){_WORD}\)?",
    rf"{_WORD}([\s_:\-]+|{_WORD_BREAK})(of[\s_])?(?P<label>.+)",
)


def is_status_column(name: str, cells: Sequence[str]) -> bool:
    """Whether a column's cells say that labels start and stop.

    Unless it has a name like "status", it may hold comments. Then "on" and "off" do not count, and most of its cells
    have to be filled.
    """
    words = {cell.casefold() for cell in cells} - {""}
    is_mostly_empty = sum(map(bool, cells)) <= len(cells) / 2
    if not STATUS_NAME.fullmatch(letters_of(name)) and (is_mostly_empty or words & {"on", "off"}):
        return False
    known = words & {*OPENING_WORDS, *CLOSING_WORDS, INSTANT_WORD}
    return len(known) > len(words) / 2


def statuses_in_labels(rows: LabelRows) -> tuple[np.ndarray, np.ndarray] | None:
    """The labels and statuses of rows such as "cut start" and "cut stop", or None if the rows are not like that."""
    labels = rows.labels
    distinct = set(labels.tolist())
    for pattern in _STATUS_IN_LABEL:
        parts = {cell: match for cell in distinct if (match := re.fullmatch(pattern, cell, re.IGNORECASE))}
        opened = {match["label"] for match in parts.values() if match["word"].casefold() in OPENING_WORDS}
        closed = {match["label"] for match in parts.values() if match["word"].casefold() in CLOSING_WORDS}
        if opened & closed and len(parts) == len(distinct):
            names, statuses = ([parts[cell][group] for cell in labels] for group in ("label", "word"))
            return np.array(names, object), np.array(statuses, object)
        if 2 * len(opened & closed) > len(distinct) / 2:
            row = next(row for row, cell in enumerate(labels) if cell not in parts)
            raise rows.error(
                row,
                f"{labels[row]!r} neither starts nor stops a label, as most other rows do. Delete it, give it a start "
                "and a stop, or write the table as start_s,end_s,label.",
            )
    return None


def pair_events(rows: LabelRows, statuses: np.ndarray) -> LabelRows:
    """A row for each label from its START to its STOP. An instant ends when it starts."""
    open_rows: dict[str, deque[int]] = defaultdict(deque)
    end_of_row: dict[int, float] = {}
    for row in np.argsort(rows.starts, kind="stable").tolist():
        label, status = rows.labels[row], statuses[row].casefold()
        if status in OPENING_WORDS:
            open_rows[label].append(row)
        elif status in CLOSING_WORDS:
            if not label:
                label = next((name for name, waiting in open_rows.items() if waiting), "")
            if not open_rows[label]:
                raise rows.error(row, f"{label!r} stops, and no earlier row starts it.")
            end_of_row[open_rows[label].popleft()] = rows.starts[row]
        elif status == INSTANT_WORD:
            end_of_row[row] = rows.starts[row]
        else:
            raise rows.error(row, f"its status is {statuses[row]!r}, where other rows have START or STOP.")
    for label, waiting in open_rows.items():
        if waiting:
            raise rows.error(waiting[0], f"{label!r} starts, and no later row stops it.")
    opening = sorted(end_of_row)
    return replace(rows.select(np.array(opening, int)), ends=np.array([end_of_row[row] for row in opening], float))
