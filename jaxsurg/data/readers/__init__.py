"""Dataset readers. Each has `read(folder)`, which lists recordings and splits, or gives None for another layout."""

from pathlib import Path

from jaxsurg.data.readers import jigsaws, manifest
from jaxsurg.data.recording import Dataset
from jaxsurg.errors import InputError

READERS = {"a folder with a manifest.csv": manifest.read, "one JIGSAWS task, such as Suturing": jigsaws.read}


def open_dataset(folder: Path | str) -> Dataset:
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    for read in READERS.values():
        if dataset := read(folder):
            if not dataset.recordings:
                raise InputError(f"{folder} has no recordings.")
            return dataset
    raise InputError(f"{folder} is not a dataset in a known layout. Those are: {'; '.join(READERS)}.")
