"""A checked dataset, stored in the cache beside its decoded frames, so that training needs no raw file."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from jaxsurg.data import serialisation
from jaxsurg.data.align import Aligned, Span
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import Checked
from jaxsurg.data.config import DataConfig
from jaxsurg.data.kinematics.stream import Findings
from jaxsurg.data.paths import MissingError, parts_of
from jaxsurg.data.recording import Dataset, Fold, Recording, Segments, Source, TableOptions
from jaxsurg.data.video.depth import RangeVideo
from jaxsurg.data.video.frames import Video
from jaxsurg.data.video.kinect import Lens, Rig
from jaxsurg.errors import InputError
from jaxsurg.storage import digest, read_json, write_json

FORMAT = 2
"""Part of the file's name. Raise it when the same dataset would be read differently."""
KINDS = (
    Aligned,
    Dataset,
    Findings,
    Fold,
    Lens,
    RangeVideo,
    Recording,
    Rig,
    Segments,
    Source,
    Span,
    TableOptions,
    Video,
)
AFTER_READING = (
    *("protocol", "k", "validate", "validation_groups", "keep_best", "patience"),
    *("calibrate", "unscored", "score_hz"),
)
"""The options that a run may choose afresh."""


def _name(folder: Path) -> str:
    return folder.resolve().name


def _file(folder: Path, config: DataConfig, cache: Cache) -> Path:
    """Hosts keep no copy of it, which would be stale once the dataset is prepared again."""
    reading = {name: value for name, value in asdict(config).items() if name not in AFTER_READING}
    return cache.original(cache.entry("datasets", f"{_name(folder)}-{digest(FORMAT, reading)}", ".json"))


def store(data: Checked, config: DataConfig, cache: Cache) -> None:
    for entry in {entry for r in data.recordings.values() for entry in r.features.values()}:
        cache.publish(entry)
    content = {"format": FORMAT, "content": serialisation.dumps((data.dataset, dict(data.recordings)))}
    write_json(_file(data.dataset.path, config, cache), content)


@dataclass(frozen=True)
class Prepared:
    dataset: Dataset
    recordings: Mapping[str, Aligned]

    @classmethod
    def find(cls, folder: Path, config: DataConfig, cache: Cache) -> "Prepared | None":
        """What was last prepared, with these options, from a folder of this name."""
        file = _file(folder, config, cache)
        return cls(*serialisation.loads(read_json(file)["content"], KINDS)) if file.exists() else None

    def align(self, recording: Recording, _: Any, __: Any, folds: list[str], cache: Cache) -> Aligned:
        """Stands in for `align`."""
        stored = self.recordings.get(recording.id)
        features = (
            {fold: cache.entry("features", path.stem) for fold, path in stored.features.items()} if stored else {}
        )
        if not stored or (features and not all(fold in features and cache.fetch(features[fold]) for fold in folds)):
            raise InputError(f"{recording.id} was not prepared for these folds. Run jaxsurg prepare with this config.")
        return replace(stored, features=features)

    def absent_videos(self, recording: Recording, root: Path) -> dict[str, Video]:
        """The prepared videos of a recording in the folder `root`, where the file has since been taken away."""
        absent = {}
        if recording.id in self.recordings:
            for name, video in self.recordings[recording.id].videos.items():
                with suppress(KeyError, ValueError):  # The dataset no longer names it, or names it by an absolute path.
                    source = recording.source(name) or recording.streams[name]
                    then = replace(video.source, path=video.source.path.relative_to(self.dataset.path))
                    if replace(source, path=Path(source.path.relative_to(root).as_posix())) == then and _absent(source):
                        absent[name] = video
        return absent


def _absent(source: Source) -> bool:
    try:
        return not parts_of(source.path)
    except MissingError:
        return True
