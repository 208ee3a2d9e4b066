"""Dataset readers. They list recordings and name splits, and open no stream.

Each module has `LAYOUT` and `read(folder, config)`, which gives None for another layout. One with a label format of
its own also has `label_file(path, config)`, which knows such a file by its name.
"""

from collections import Counter
from dataclasses import fields, replace
from pathlib import Path

from jaxsurg.data.config import DataConfig
from jaxsurg.data.readers import (
    autolaparo,
    cataract101,
    cholec80,
    jigsaws,
    m2cai16,
    manifest,
    misaw,
    ms_tcn,
    or_4d,
    petraw,
    pitvis,
    sar_rarp50,
)
from jaxsurg.data.recording import Dataset, Recording, Source, TableOptions
from jaxsurg.errors import InputError
from jaxsurg.storage import as_path

READERS = (
    manifest,
    jigsaws,
    cholec80,
    ms_tcn,
    sar_rarp50,
    misaw,
    petraw,
    or_4d,
    cataract101,
    autolaparo,
    m2cai16,
    pitvis,
)


def table_options(config: DataConfig) -> TableOptions:
    return TableOptions(**{field.name: getattr(config, field.name) for field in fields(TableOptions)})


def _label_source(source: Source, recording: str, config: DataConfig) -> Source:
    return replace(source, table=table_options(config), recording=source.recording or recording)


def _with_table_options(recording: Recording, config: DataConfig) -> Recording:
    if "labels" not in recording.streams:
        return recording
    labels = _label_source(recording.streams["labels"], recording.id, config)
    return replace(recording, streams={**recording.streams, "labels": labels})


def find_dataset(folder: Path, config: DataConfig) -> Dataset | None:
    for reader in READERS:
        if dataset := reader.read(folder, config):
            if not dataset.recordings:
                raise InputError(f"{folder} has no recordings.")
            for name, count in Counter(recording.id for recording in dataset.recordings).most_common(1):
                if count > 1:
                    raise InputError(f"{folder} has {count} recordings called {name}.")
            return replace(dataset, recordings=tuple(_with_table_options(r, config) for r in dataset.recordings))
    return None


def open_dataset(folder: Path | str, config: DataConfig | None = None) -> Dataset:
    folder = as_path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    if dataset := find_dataset(folder, config or DataConfig()):
        return dataset
    layouts = "".join(f"\n  {reader.LAYOUT}" for reader in READERS)
    raise InputError(
        f"{folder} is not a dataset in a known layout. For your own recordings, add a manifest.csv like this:\n"
        "  id,group,video,labels\n  case01,surgeon1,videos/case01.mp4,labels/case01.csv\n"
        f"These are the known layouts:{layouts}"
    )


def label_file(path: Path, config: DataConfig) -> tuple[str, Source]:
    """The recording that a label file outside a dataset is named after, and how to read it."""
    known = (reader.label_file(path, config) for reader in READERS if hasattr(reader, "label_file"))
    name, source = next(filter(None, known), (path.stem, Source(path)))
    return name, _label_source(source, name, config)
