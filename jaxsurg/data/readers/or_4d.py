"""4D-OR (Özsoy et al. 2022): ten takes at 1 Hz, with the repository's phases_to_frames folder put beside them."""

from functools import partial
from pathlib import Path

import numpy as np

from jaxsurg.data.config import DataConfig
from jaxsurg.data.labels.rows import LabelRows
from jaxsurg.data.paths import natural
from jaxsurg.data.readers.or_4d_people import FRAME_TABLE, read_keypoints
from jaxsurg.data.recording import Dataset, Fold, Recording, Source
from jaxsurg.errors import InputError
from jaxsurg.storage import read_json

LAYOUT = "4D-OR, with phases_to_frames/"
PROCESSES = ("patient_prep", "knee_prep", "knee_insert", "surgery_conclusion")
LEVELS = {"process": PROCESSES, "phase": None}
OFFICIAL = Fold("take2+take6", *(tuple(f"take{n}" for n in takes) for takes in ((1, 3, 5, 7, 9, 10), (2, 6))))


def read_phases(path: Path, only: tuple[str, ...] | None) -> LabelRows:
    """Each phase has its first and last frame."""
    try:
        spans = sorted((first, last + 1, name) for name, (first, last) in read_json(path).items())
        starts, ends = (np.array(column, float) for column in list(zip(*spans))[:2])
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} does not map each phase to its first and last frame ({error}).") from error
    labels = np.array([name if not only or name in only else "" for *_, name in spans], object)
    return LabelRows(path, np.ones(len(labels), int), starts, ends, labels, "s", used_options=frozenset({"level"}))


def _frames(take: Path, camera: str) -> Source:
    """A frame's number is its place in the table, and not the number in its file's name."""
    table = take / FRAME_TABLE
    try:
        names = tuple(f"camera0{camera}_colorimage-{ids[f'color_{camera}']}.jpg" for _, ids in read_json(table))
    except (KeyError, TypeError, ValueError, OSError) as error:
        raise InputError(f"{table} lists no frames of camera {camera} ({type(error).__name__}: {error}).") from error
    return Source(take / "colorimage", hz=1, files=names)


def _boxes(take: Path, camera: str, config: DataConfig) -> Source:
    """The user's own boxes, or else the keypoints. A take with neither, such as 2 and 6, needs the user's."""
    own, keypoints = take / f"boxes_camera{camera}.csv", take / "2D_keypoint_annotations.json"
    if own.exists() or not keypoints.exists():
        return Source(own)
    read_boxes = partial(read_keypoints, camera=camera, must_find_patient=config.patient_region is None)
    return Source(keypoints, read_boxes=read_boxes)


def read(folder: Path, config: DataConfig) -> Dataset | None:
    if not (folder / "phases_to_frames").is_dir():
        if any(folder.glob("export_holistic_take*_processed")):
            raise InputError(
                f"{folder} is 4D-OR without labels. Copy the phases_to_frames folder of its repository there."
            )
        return None
    camera, level, recordings = config.view or "2", config.level or "process", []
    if level not in LEVELS:
        raise InputError(f"data.level is {level!r}, and 4D-OR has {', '.join(LEVELS)}.")
    for file in sorted(folder.glob("phases_to_frames/phase_to_frames_*.json"), key=natural):
        name = f"take{file.stem.rpartition('_')[2]}"
        take, streams = folder / f"export_holistic_{name}_processed", {}
        streams["labels"] = Source(file, read_labels=partial(read_phases, only=LEVELS[level]))
        if take.is_dir():
            streams["video"], streams["boxes"] = _frames(take, camera), _boxes(take, camera, config)
        recordings.append(Recording(name, name, streams, camera))
    whole = {*OFFICIAL.train, *OFFICIAL.test} <= {r.id for r in recordings}
    return Dataset(folder, tuple(recordings), {"official": (OFFICIAL,)} if whole else {})
