"""Listing the files that a command reads, so that none of its outputs replaces one."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from jaxsurg.data.paths import MissingError, parts_of
from jaxsurg.data.recording import Dataset
from jaxsurg.storage import on_bucket


def stream_files(streams: Iterable[Path], folds: Sequence[str] = ()) -> list[Path]:
    """Each stream's own path, which may be a glob, and the parts that it names for any of the folds."""
    files = []
    for stream in streams:
        files.append(stream)
        names = folds if "{fold}" in str(stream) else [""]
        for fold in names:
            with suppress(MissingError):  # Reading the stream reports that.
                files += parts_of(stream, fold)
    # They are absolute, so that they still hold if the caller changes its working folder.
    return [file if on_bucket(file) else file.absolute() for file in dict.fromkeys(files)]


def dataset_files(dataset: Dataset, folds: Sequence[str] = ()) -> list[Path]:
    streams = dict.fromkeys(source.path for recording in dataset.recordings for source in recording.streams.values())
    return [dataset.path / "manifest.csv", *stream_files(streams, folds)]
