"""Label files: one label per line, a `time_s,label` table, or a `start_s,end_s,label` table."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from jaxsurg.data.paths import parts_of
from jaxsurg.data.recording import MAX_DURATION_S, SLACK_S, TOLERANCE_S, Segments, Source, period
from jaxsurg.data.tables import BLANK, NUMBER, SPACES, Layout, Table, column_name, parse, read_text, sniff
from jaxsurg.errors import InputError
from jaxsurg.storage import write_text

UNLABELLED = "-"
LABEL_NAMES = ("label", "labels", "class", "gesture", "phase", "step", "action")
TIME_NAMES = ("time_s", "time", "timestamp", "t")
START_NAMES, END_NAMES = ("start_s", "start"), ("end_s", "end")
FORMULA = r"[=+\-@]"


class NoRateError(InputError):
    """A file has one label per line, and nothing says how long a line lasts."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} has one label per line, and no rate is given for it. Set hz.")
        self.path = path


def as_text(label: str) -> str:
    """A cell that a spreadsheet shows as text instead of running it. Reading a label file undoes this."""
    return f"'{label}" if re.match(f"'*{FORMULA}", label) and not NUMBER.fullmatch(label) else label


def _segments(starts: np.ndarray, ends: np.ndarray, labels: np.ndarray) -> Segments:
    segments = Segments.from_spans(starts, ends, labels)
    names = {name: re.sub(f"^'('*{FORMULA})", r"\1", name) for name in set(segments.labels)}
    return segments.renamed(names | {UNLABELLED: ""})


def spans(table: Table, starts: np.ndarray, ends: np.ndarray, labels: np.ndarray) -> Segments:
    """Segments from a table's rows in any order. Refuses rows that are reversed or overlap."""
    if len(bad := np.flatnonzero(ends < starts)):
        raise table.fail(bad[0], f"the label ends at {ends[bad[0]]:g} s, before it starts at {starts[bad[0]]:g} s.")
    order = np.argsort(starts, kind="stable")
    order = order[ends[order] > starts[order]]
    if len(bad := np.flatnonzero(starts[order][1:] < ends[order][:-1] - SLACK_S)):
        earlier, later = order[bad[0] : bad[0] + 2]
        raise table.fail(later, f"{labels[later]} overlaps {labels[earlier]} of line {table.frame.index[earlier]}.")
    return _segments(starts[order], ends[order], labels[order])


def _rate(times: np.ndarray, usual: float) -> float:
    """From the whole span, since each time is rounded."""
    rate = float(np.round(np.diff(times) / usual).sum() / (times[-1] - times[0]))
    return round(rate) if rate > 0.5 and abs(rate - round(rate)) < 2e-3 else float(f"{rate:.7g}")


def samples(
    table: Table, times: np.ndarray, labels: np.ndarray, duration_s: float | None = None, sampled: bool = False
) -> Segments:
    """Segments from labels that each hold from their time until the next.

    If `sampled`, or if most rows repeat the label before, the rows are samples, and a hole between them is unlabelled.
    Otherwise they mark changes, and the last holds to the end of the recording.
    """
    if len(bad := np.flatnonzero(np.diff(times) <= 0)):
        raise table.fail(bad[0] + 1, "times must increase from row to row.")
    if not len(times):
        return Segments.none()
    usual = period(times)
    ends = np.append(times[1:], times[-1] + usual)
    sampled = len(times) > 1 and (sampled or (labels[1:] == labels[:-1]).sum() * 2 >= len(times) - 1)
    if sampled:
        ends = np.where(ends - times > 2.5 * usual, times + usual, ends)
    elif duration_s is not None:
        ends[-1] = max(duration_s, times[-1])
    elif len(times) == 1 or np.ptp(np.diff(times)) > SLACK_S:
        ends[-1] = np.inf
    else:
        sampled = True
    return replace(_segments(times, ends, labels), hz=_rate(times, usual) if sampled else None)


def _table_columns(path: Path, layout: Layout) -> tuple[list[int], bool] | None:
    """The columns of the times and then the label, and whether there is a header. None for one label per line."""
    names = [column_name(cell) for cell in layout.rows[0]]

    def find(wanted: tuple[str, ...]) -> list[int]:
        return [names.index(name) for name in wanted if name in names][:1]

    start, end, time, label = map(find, (START_NAMES, END_NAMES, TIME_NAMES, LABEL_NAMES))
    if label and ((start and end) or time):
        return (start + end if start and end else time) + label, True
    body = layout.rows[1:] or layout.rows
    if not all(len(row) > 1 and NUMBER.fullmatch(row[0]) for row in body):
        if "time_s" in names or (len(names) > 1 and layout.separator != SPACES and (label or start or time)):
            raise _unknown_header(path, layout)
        return None
    if layout.separator == SPACES and len({row[0] for row in body}) < len(body):
        return None  # Labels such as "1 knot": times would not repeat.
    if not NUMBER.fullmatch(layout.rows[0][0]):
        raise _unknown_header(path, layout)
    width = max(i + 1 for row in layout.rows for i, cell in enumerate(row) if cell)
    if width == 2 or (width == 3 and all(NUMBER.fullmatch(row[1]) for row in layout.rows)):
        return list(range(width)), False
    raise InputError(f"{path} has {width} columns and no header. Add the header time_s,label or start_s,end_s,label.")


def _unknown_header(path: Path, layout: Layout) -> InputError:
    return InputError(
        f"{path}, line {layout.lines[0] + 1}: the header is {', '.join(layout.rows[0])[:200]}, and a label table needs "
        "time_s,label or start_s,end_s,label, in seconds."
    )


def _lines(path: Path, text: str, hz: float | None, duration_s: float | None) -> Segments:
    if hz is None:
        raise NoRateError(path)
    codes, names = pd.factorize(np.array(text.split("\n"), object))
    cleaned = [re.sub(r'^"(.*)"$', r"\1", name.strip().rstrip(",;").strip()) for name in names]
    labels = np.array(cleaned, object)[codes]
    filled = np.flatnonzero(labels != "")
    headers = [i for i in filled[:5] if column_name(labels[i]) in LABEL_NAMES and (labels == labels[i]).sum() == 1]
    first = headers[-1] + 1 if headers else 0
    labels, filled = labels[first:], filled[filled >= first] - first
    if not len(filled):
        return Segments.none()
    expected = None if duration_s is None else round(duration_s * hz)
    if len(filled) == expected:
        labels = labels[filled]
    elif len(filled) <= filled[-1] and (expected is None or not filled[-1] < expected <= len(labels)):
        line = first + np.flatnonzero(labels == "")[0] + 1
        raise InputError(
            f"{path}, line {line}: a blank line could be unlabelled time or a stray. Delete it, or write {UNLABELLED} "
            "for unlabelled time."
        )
    elif expected is not None and len(filled) > expected and (labels == labels[0]).sum() == 1:
        raise InputError(
            f"{path}, line {first + 1}: {labels[0][:40]!r} occurs once and the file has more lines than the recording "
            "has samples. If it is a title or header, delete it or call it label."
        )
    if duration_s is not None and len(labels) / hz < duration_s - TOLERANCE_S:
        raise InputError(
            f"{path} has {len(filled)} labels, or {len(filled) / hz:.1f} s at {hz:g} Hz, and the recording lasts "
            f"{duration_s:.1f} s. Check hz, or write {UNLABELLED} on the lines of unlabelled time."
        )
    edges = np.arange(len(labels) + 1) / hz
    lines = filled[-1] + 1 if expected is None else len(labels)
    return replace(_segments(edges[:-1], edges[1:], labels), hz=hz, length_s=lines / hz)


def read_labels(path: Path, hz: float | None = None, duration_s: float | None = None) -> Segments:
    """Reads any of the three forms. `hz` is the rate of one label per line, and `duration_s` the recording's."""
    text = read_text(path)
    if BLANK.fullmatch(text):
        return Segments.none()
    layout = sniff(text, ("label", "time_s", "start_s", "end_s"))
    found = _table_columns(path, layout)
    if found is None:
        return _lines(path, text, hz, duration_s)
    (*times, label), has_header = found
    # A table of predictions is mostly probabilities, which are slow to parse and not needed.
    only = [*times, label] if "confidence" in layout.rows[0] else None
    table = parse(path, text, layout, has_header, [label], only)
    if len(times) == 1:
        return samples(table, table.numbers(times[0]), table.text(label), duration_s)
    return spans(table, table.numbers(times[0]), table.numbers(times[1]), table.text(label))


def load_labels(source: Source, duration_s: float | None = None, frame_times: np.ndarray | None = None) -> Segments:
    """A recording's labels, on its clock."""
    path, *others = parts_of(source.path)
    if others:
        raise InputError(f"{source.path} matches {len(others) + 1} files, and a recording's labels are one file.")
    offset = source.offset_s
    read = (
        source.read_labels(path)
        if source.read_labels
        else read_labels(path, source.hz, duration_s and duration_s - offset)
    )
    if np.isfinite(read.ends).any() and (end := read.ends[np.isfinite(read.ends)][-1]) > MAX_DURATION_S + TOLERANCE_S:
        raise InputError(
            f"{path}: the labels run to {end / 3600:.0f} hours, and the limit is 24. Are times in seconds?"
        )
    if duration_s and read.end + offset > duration_s + TOLERANCE_S:
        raise InputError(
            f"{source.path}: the labels run to {read.end + offset:.1f} s, and the recording to {duration_s:.1f} s. "
            "Are their times in seconds, and is hz right?"
        )
    length = read.length_s and read.length_s + offset
    return replace(read, starts=read.starts + offset, ends=read.ends + offset, length_s=length)


def write_labels(path: Path, segments: Segments) -> None:
    table = {"start_s": segments.starts, "end_s": segments.ends, "label": [as_text(x) for x in segments.labels]}
    write_text(path, pd.DataFrame(table).to_csv(index=False, lineterminator="\n"))
