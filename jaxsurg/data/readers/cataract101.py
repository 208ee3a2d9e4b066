"""Cataract-101 (Schoeffmann et al. 2018). One table marks the frame at which each phase of each video starts."""

from pathlib import Path

from jaxsurg.data.config import DataConfig
from jaxsurg.data.recording import Dataset, Recording, Source
from jaxsurg.data.tables.parsing import parse, read_text, sniff
from jaxsurg.errors import InputError

LAYOUT = "Cataract-101, with annotations.csv and videos.csv"
VIDEO_COLUMNS = ("videoid", "fps", "surgeon")


def read(folder: Path, config: DataConfig) -> Dataset | None:
    annotations, videos = folder / "annotations.csv", folder / "videos.csv"
    if not (annotations.is_file() and videos.is_file()):
        return None
    text = read_text(videos)
    layout = sniff(text, VIDEO_COLUMNS)
    header = [cell.casefold() for cell in layout.rows[0]] if layout.rows else []
    if not set(VIDEO_COLUMNS) <= set(header):
        raise InputError(f"{videos} needs the columns VideoID, FPS and Surgeon, as Cataract-101 has them.")
    number_column, rate_column, surgeon_column = map(header.index, VIDEO_COLUMNS)
    table = parse(videos, text, layout, has_header=True, text_columns=[number_column, surgeon_column])
    recordings = []
    for number, hz, surgeon in zip(table.text(number_column), table.numbers(rate_column), table.text(surgeon_column)):
        if not (number.isdigit() and surgeon.isdigit() and hz > 0):
            raise InputError(f"{videos}: video {number!r} needs numbers as its VideoID, FPS and Surgeon.")
        streams = {
            "video": Source(folder / "videos" / f"case_{number}.mp4"),
            "labels": Source(annotations, frame_hz=float(hz), recording=number),
        }
        recordings.append(Recording(f"case_{number}", f"surgeon{surgeon}", streams))
    return Dataset(folder, tuple(recordings))
