"""4D-OR (Özsoy et al. 2022): ten takes at 1 Hz, with the repository's phases_to_frames folder put beside them."""

from functools import partial
from pathlib import Path

import numpy as np

from jaxsurg.data.config import DataConfig
from jaxsurg.data.labels.rows import LabelRows
from jaxsurg.data.paths import natural
from jaxsurg.data.recording import Boxes, Dataset, Fold, Recording, Source
from jaxsurg.errors import InputError
from jaxsurg.storage import read_json

LAYOUT = "4D-OR, with phases_to_frames/"
PROCESSES = ("patient_prep", "knee_prep", "knee_insert", "surgery_conclusion")
LEVELS = {"process": PROCESSES, "phase": None}
OFFICIAL = Fold("take2+take6", *(tuple(f"take{n}" for n in takes) for takes in ((1, 3, 5, 7, 9, 10), (2, 6))))
MARGIN = 0.1
"""Around a person's keypoints, as a share of their extent, since joints lie inside the body."""


def read_phases(path: Path, only: tuple[str, ...] | None) -> LabelRows:
    """Each phase has its first and last frame."""
    try:
        spans = sorted((first, last + 1, name) for name, (first, last) in read_json(path).items())
        starts, ends = (np.array(column, float) for column in list(zip(*spans))[:2])
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} does not map each phase to its first and last frame ({error}).") from error
    labels = np.array([name if not only or name in only else "" for *_, name in spans], object)
    return LabelRows(path, np.ones(len(labels), int), starts, ends, labels, "s", used_options=frozenset({"level"}))


def read_keypoints(path: Path, camera: str) -> Boxes:
    """Keys are a frame and a camera, and each person has triples of x, y and whether the joint is seen."""
    corners, frames, names, places = [], [], [], []
    try:
        for key, people in read_json(path).items():
            if key.rpartition("_")[2] == camera:
                for person in people:
                    joints = np.reshape(person["keypoints"], (-1, 3)).astype(float)
                    if len(seen := joints[joints[:, 2] > 0, :2]) > 1:
                        margin = MARGIN * np.ptp(seen, axis=0)
                        corners.append([*(seen.min(0) - margin), *(seen.max(0) + margin)])
                        frames.append(int(key.partition("_")[0]))
                        names.append(str(person.get("humanName", person.get("name", ""))))
                        places.append(key)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not 4D-OR's table of keypoints ({type(error).__name__}: {error}).") from error
    return Boxes("4D-OR's keypoints", np.reshape(corners, (-1, 4)), places, names, frames=np.array(frames, float))


def _frames(take: Path, camera: str) -> Source:
    """A frame's number is its place in the table, and not the number in its file's name."""
    table = take / "timestamp_to_pcd_and_frames_list.json"
    try:
        names = tuple(f"camera0{camera}_colorimage-{ids[f'color_{camera}']}.jpg" for _, ids in read_json(table))
    except (KeyError, TypeError, ValueError, OSError) as error:
        raise InputError(f"{table} lists no frames of camera {camera} ({type(error).__name__}: {error}).") from error
    return Source(take / "colorimage", hz=1, files=names)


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
            own, keypoints = take / f"boxes_camera{camera}.csv", partial(read_keypoints, camera=camera)
            streams["video"] = _frames(take, camera)
            streams["boxes"] = (
                Source(own) if own.exists() else Source(take / "2D_keypoint_annotations.json", read_boxes=keypoints)
            )
        recordings.append(Recording(name, name, streams, camera))
    whole = {*OFFICIAL.train, *OFFICIAL.test} <= {r.id for r in recordings}
    return Dataset(folder, tuple(recordings), {"official": (OFFICIAL,)} if whole else {})
