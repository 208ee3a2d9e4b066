"""PETRAW (Huaulmé et al. 2023): peg transfer on a simulator."""

from functools import partial
from pathlib import Path

from jaxsurg.data.config import DataConfig
from jaxsurg.data.paths import natural
from jaxsurg.data.readers.annotations import level_columns, read_frame_table
from jaxsurg.data.recording import Dataset, Recording, Source
from jaxsurg.data.splits import official

LAYOUT = "PETRAW, with Training/ and Test/"
HZ, LABELS = 30, "Procedural_description"
LEVELS = {"phase": [0], "step": [1], "activity": [2, 3], "left_verb": [2], "right_verb": [3]}


def label_file(path: Path, config: DataConfig) -> tuple[str, Source] | None:
    if path.parent.name != LABELS:
        return None
    parser = partial(read_frame_table, hz=HZ, columns=level_columns(LEVELS, config.level, "PETRAW"), width=4)
    return path.stem, Source(path, read_labels=parser)


def read(folder: Path, config: DataConfig) -> Dataset | None:
    # Unpacking can double a folder, as in Training/Training/.
    files = sorted((path for depth in ("*", "*/*") for path in folder.glob(f"{depth}/{LABELS}/*.txt")), key=natural)
    if not files:
        return None
    recordings, tested = [], []
    for name, labels in filter(None, (label_file(path, config) for path in files)):
        side = labels.path.parents[1]
        streams = {
            "video": Source(side / "Video" / f"{name}.mp4"),
            "kinematics": Source(side / "Kinematic" / f"{name}.kinematic", HZ),
            "labels": labels,
        }
        recordings.append(Recording(name, name, streams))
        tested += recordings[-1:] if "test" in side.name.casefold() else []
    return Dataset(folder, tuple(recordings), official(recordings, tested), grouped=False)
