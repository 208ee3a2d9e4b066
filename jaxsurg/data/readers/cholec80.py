"""Cholec80 (Twinanda et al. 2016), with videos or with folders of frames at 1 Hz."""

import re
from pathlib import Path

from jaxsurg.data.config import DataConfig
from jaxsurg.data.recording import Dataset, Recording, Source
from jaxsurg.data.splits import official

LAYOUT = "Cholec80, with phase_annotations/"
HZ, LAST_TRAINING_VIDEO = 25, 40


def label_file(path: Path, config: DataConfig) -> tuple[str, Source] | None:
    match = re.fullmatch(r"(video[0-9]+)-phase\.txt", path.name)
    return match and (match[1], Source(path, frame_hz=HZ))


def read(folder: Path, config: DataConfig) -> Dataset | None:
    if not (folder / "phase_annotations").is_dir():
        return None
    recordings = []
    for name, labels in filter(None, (label_file(p, config) for p in sorted(folder.glob("phase_annotations/*")))):
        film, frames = folder / "videos" / f"{name}.mp4", folder / "frames" / name
        video = Source(frames, hz=1) if frames.is_dir() and not film.exists() else Source(film)
        recordings.append(Recording(name, name, {"video": video, "labels": labels}))
    tested = [r for r in recordings if int(r.id.removeprefix("video")) > LAST_TRAINING_VIDEO]
    return Dataset(folder, tuple(recordings), official(recordings, tested))
