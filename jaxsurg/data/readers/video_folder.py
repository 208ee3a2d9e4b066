"""A plain folder of videos. It has no labels, so it can be predicted and not trained on."""

from pathlib import Path

from jaxsurg.data.config import DataConfig
from jaxsurg.data.paths import natural
from jaxsurg.data.readers import find_dataset, open_dataset
from jaxsurg.data.recording import Dataset, Recording, Source
from jaxsurg.errors import InputError
from jaxsurg.storage import files_in

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv")


def open_dataset_or_videos(folder: Path, config: DataConfig) -> Dataset:
    """The dataset in `folder` or, if it has no known layout, a recording for each video that is directly in it."""
    if folder.is_dir() and (dataset := find_dataset(folder, config)):
        return dataset
    files = files_in(folder) if folder.is_dir() else []
    videos = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES and not file.name.startswith(".")]
    if not videos:
        return open_dataset(folder, config)  # It raises the error that lists the known layouts.
    by_name: dict[str, Path] = {}
    for video in sorted(videos, key=natural):
        if (other := by_name.setdefault(video.stem.casefold(), video)) != video:
            raise InputError(f"{other} and {video} would both be the recording {video.stem}. Rename one.")
    recordings = tuple(Recording(video.stem, video.stem, {"video": Source(video)}) for video in by_name.values())
    return Dataset(folder, recordings, grouped=False)
