"""Reading and writing a recording's label file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxsurg.data.labels import extent, tools, workbooks
from jaxsurg.data.labels.lines import (
    LabelLines,
    lines_to_segments,
)
from jaxsurg.data.labels.names import as_text, recording_key
from jaxsurg.data.labels.rows import LabelRows
from jaxsurg.data.labels.text import ParsedLabels, parse_text
from jaxsurg.data.labels.timeline import rows_to_segments
from jaxsurg.data.labels.tools.tiers import Tier, choose_tier
from jaxsurg.data.paths import parts_of
from jaxsurg.data.recording import Segments, Source, TableOptions, period
from jaxsurg.data.tables.parsing import read_text
from jaxsurg.errors import InputError
from jaxsurg.storage import write_text


def _label_file(source: Source) -> Path:
    path, *others = parts_of(source.path)
    if others:
        raise InputError(f"{source.path} matches {len(others) + 1} files, and a recording's labels are one file.")
    return path


def _parse_file(source: Source, recording: str | None = None) -> Mapping[str, ParsedLabels | Sequence[Tier]]:
    """What the file has of each recording, under the name "" if it is about one.

    If only one `recording` is wanted, the others may be left out.
    """
    if source.parsed_labels is not None:
        return {"": source.parsed_labels}
    path = _label_file(source)
    if source.read_labels:
        return {"": source.read_labels(path)}
    if path.suffix.lower() in tools.READERS:
        return tools.read_tiers(path)
    if path.suffix.lower() == workbooks.SUFFIX:
        return workbooks.parse_workbook(path, source.table, recording)
    if path.suffix.lower() in workbooks.OTHER_SUFFIXES:
        raise InputError(f"{path}: a spreadsheet is read only as .xlsx. Save it as that, or as CSV UTF-8.")
    return parse_text(path, read_text(path), source.table, counts_frames=source.frame_hz is not None)


def recordings_in(source: Source) -> list[str]:
    """The recordings that a file names. The list is empty if the file is about one recording."""
    return [name for name in _parse_file(source) if name]


def parse_labels(source: Source) -> ParsedLabels:
    """What a file says about the recording `source.recording`, in the file's own units."""
    by_recording = _parse_file(source, source.recording)
    for name, parsed in by_recording.items():
        if not name or recording_key(name) == recording_key(source.recording):
            if isinstance(parsed, LabelRows | LabelLines):
                return parsed
            return choose_tier(source.path, parsed, source.table.level)
    names = ", ".join(list(by_recording)[:8]) + (" and more" if len(by_recording) > 8 else "")
    hint = " If those are sheets, choose one with --data.level." if source.path.suffix == workbooks.SUFFIX else ""
    hint += " Rows are matched by the recording's id, so give it the name that its rows have."
    raise InputError(f"{source.path} has no rows of the recording {source.recording}. It has those of {names}.{hint}")


def to_segments(
    parsed: ParsedLabels, hz: float | None, duration_s: float | None = None, frame_times: np.ndarray | None = None
) -> Segments:
    """`hz` is the rate of the lines or frames that a file counts. If it is None, frames appear at `frame_times`."""
    if isinstance(parsed, LabelLines):
        segments = lines_to_segments(parsed, hz, duration_s)
    else:
        segments = rows_to_segments(parsed, hz, duration_s, frame_times)
    extent.refuse_over_limit(parsed.path, segments)
    return segments


def stated_frame_rate(source: Source, rows: LabelRows) -> float | None:
    """The rate that the user's option, the table or its dataset gives to frame numbers, in that order."""
    return source.table.frame_hz or rows.frame_hz or source.frame_hz


def unused_option_error(parsed: ParsedLabels, options: TableOptions, name: str) -> InputError:
    advice = parsed.advice if isinstance(parsed, LabelRows) else "It has one label per line."
    return InputError(f"{parsed.path}: data.{name} is {options.given[name]!r}, which does not fit this file. {advice}")


def _refuse_unused_options(source: Source, parsed: ParsedLabels) -> None:
    """A misspelt column must not go unnoticed. A file with nothing but plain columns needs no option, though."""
    is_empty = not len(parsed.labels)
    is_plain = isinstance(parsed, LabelLines) or parsed.has_plain_header
    for name in source.table.given:
        if name not in parsed.used_options and not is_empty and (name == "level" or not is_plain):
            raise unused_option_error(parsed, source.table, name)


def load_labels(source: Source, duration_s: float | None = None, frame_times: np.ndarray | None = None) -> Segments:
    """A recording's labels on its clock. `frame_times` are when its video's frames appear, and then when it ends."""
    parsed = parse_labels(source)
    _refuse_unused_options(source, parsed)
    video_hz = None if frame_times is None or len(frame_times) < 2 else 1 / period(frame_times)
    hz = source.hz
    if isinstance(parsed, LabelRows):
        is_timecode_of_video = "timecode" in parsed.unit and video_hz is not None
        hz = stated_frame_rate(source, parsed) or (None if is_timecode_of_video else source.hz)
    if frame_times is not None and source.offset_s:
        frame_times = frame_times - frame_times[0]  # The labels' own offset then says when frame 0 is.
    remaining_s = None if duration_s is None else duration_s - source.offset_s
    if isinstance(parsed, LabelRows) and not stated_frame_rate(source, parsed):
        extent.refuse_doubtful_rate(parsed, hz or video_hz, remaining_s, is_given=hz is not None)
    labels = to_segments(parsed, hz, remaining_s, frame_times)
    if isinstance(parsed, LabelRows) and len(parsed.starts):
        extent.refuse_possible_frames(parsed, labels, remaining_s)
    if remaining_s is not None and remaining_s > 0:
        extent.refuse_overrun(parsed.path, labels, remaining_s)
        extent.refuse_shrunken(parsed.path, labels, remaining_s, [video_hz, hz])
    return labels.shifted(source.offset_s)


def read_labels(path: Path, hz: float | None = None, duration_s: float | None = None) -> Segments:
    """`load_labels` for a file that needs no options. `hz` is the rate of the lines or frames that it counts."""
    return load_labels(Source(path, hz, recording=path.stem), duration_s)


def write_labels(path: Path, segments: Segments) -> None:
    table = {"start_s": segments.starts, "end_s": segments.ends, "label": [as_text(x) for x in segments.labels]}
    write_text(path, pd.DataFrame(table).to_csv(index=False, lineterminator="\n"))
