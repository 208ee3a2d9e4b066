"""The people in each frame: checked, without the patient, and on the model's clock."""

from pathlib import Path

import numpy as np

from jaxsurg.data.cache import Cache
from jaxsurg.data.config import DataConfig
from jaxsurg.data.paths import parts_of
from jaxsurg.data.people import box_files
from jaxsurg.data.recording import SLACK_S, TOLERANCE_S, Boxes, Source, latest, period
from jaxsurg.data.video.frames import Video
from jaxsurg.errors import InputError

NORMALISED = 2.0
"""Coordinates that never pass this are shares of the frame, not pixels."""

BY_NAME = "the patient left out by name"


def _read(path: Path, source: Source, video: Video) -> Boxes:
    if source.read_boxes:
        return source.read_boxes(path)
    if path.suffix.lower() == ".json":
        return box_files.read_coco(path, video.files(), len(video.edges) - 1, source.hz)
    return box_files.read_table(path)


def _shares(path: Path, boxes: Boxes, size: np.ndarray) -> np.ndarray:
    """The corners as shares of the frame, clipped to it."""
    corners = boxes.corners
    for bad, cause in (
        (~np.isfinite(corners).all(1), "a coordinate is not a number"),
        ((corners[:, 2:] < corners[:, :2]).any(1), "the box's corners are swapped, or its size is negative"),
    ):
        if bad.any():
            raise InputError(
                f"{path}, {boxes.places[int(bad.argmax())]}: {cause}. A box is left, top, right and bottom."
            )
    if len(corners) and corners.max() <= NORMALISED:
        raise InputError(
            f"{path} has no coordinate above {NORMALISED:g}, so they look normalised. Give them in pixels."
        )
    shares = corners / np.tile(size[::-1], 2)
    if 2 * ((shares[:, :2] + shares[:, 2:]) / 2 > 1).any(1).sum() > len(shares) > 2:
        raise InputError(f"{path}: most boxes lie outside the {size[1]}x{size[0]} frames. Are they of a larger video?")
    return shares.clip(0, 1)


def _times(path: Path, boxes: Boxes, source: Source, video: Video) -> np.ndarray:
    if boxes.frames is None:
        assert boxes.times is not None
        times, bad = boxes.times + source.offset_s, boxes.times + source.offset_s > video.edges[-1] + TOLERANCE_S
    else:
        bad = (boxes.frames < 0) | (boxes.frames >= len(video.edges) - 1) | (boxes.frames % 1 > 0)
        times = video.edges[np.where(bad, 0, boxes.frames).astype(int)]
    if bad.any():
        raise InputError(
            f"{path}, {boxes.places[int(bad.argmax())]}: the box is in none of the {len(video.edges) - 1} frames, "
            f"which end at {video.edges[-1]:.1f} s. Times are seconds. Frames count from 0, or in MOT from 1."
        )
    return times


def _patients(boxes: Boxes, shares: np.ndarray, times: np.ndarray, config: DataConfig) -> tuple[np.ndarray, str]:
    """Which boxes are the patient's, and how that was told."""
    named = np.array(
        [name.strip().casefold() == config.patient.casefold() for name in boxes.names or [""] * len(times)], bool
    )
    if named.any() or not config.patient_region:
        return named, BY_NAME if named.any() else "nobody left out as the patient"
    region, centres = np.array(config.patient_region), (shares[:, :2] + shares[:, 2:]) / 2
    inside = ((centres >= region[:2]) & (centres <= region[2:])).all(1)
    common = (np.minimum(shares[:, 2:], region[2:]) - np.maximum(shares[:, :2], region[:2])).clip(0).prod(1)
    overlap = inside * common / ((shares[:, 2:] - shares[:, :2]).prod(1) + (region[2:] - region[:2]).prod() - common)
    # Staff lean over the table too, so in each frame only the box that fits the region best is taken.
    order = np.lexsort((-overlap, times))
    named[order[np.diff(times[order], prepend=-np.inf) > 0]] = True
    return named & (overlap > 0), "the patient left out by region"


def read_people(source: Source, video: Video, config: DataConfig, cache: Cache) -> tuple[np.ndarray, str]:
    """Corners as shares of the frame, (step, person, 4) with zeros for nobody, and where they come from."""
    path, *others = parts_of(source.path)
    if others:
        raise InputError(f"{source.path} matches {len(others) + 1} files, and a recording's boxes are one file.")
    boxes = _read(path, source, video)
    shares, times = _shares(path, boxes, video.size(cache)), _times(path, boxes, source, video)
    patients, how = _patients(boxes, shares, times, config)
    instants, kept = np.unique(times), ~patients & (shares[:, 2:] > shares[:, :2]).all(1)
    # Sorted by place, so that the order of a file's rows changes nothing.
    order = np.flatnonzero(kept)[np.lexsort((*shares[kept].T[::-1], times[kept]))]
    which = instants.searchsorted(times[order])
    slots = np.arange(len(order)) - which.searchsorted(which)
    if slots.max(initial=0) >= config.most_people:
        raise InputError(
            f"{path} has {slots.max() + 1} people at {times[order[slots.argmax()]]:.1f} s, and data.most_people is "
            f"{config.most_people}. Raise that, or keep fewer boxes."
        )
    people = np.zeros((len(instants) + 1, slots.max(initial=0) + 1, 4), np.float32)
    people[which, slots] = shares[order]
    # A frame with nobody in it has no row, so boxes hold only until the file's next frame would be due.
    gap = np.quantile(np.diff(instants), 0.25, method="lower") if len(instants) > 1 else period(video.edges)
    steps = np.arange(video.steps) / video.hz
    nearest = latest(np.append(instants, np.inf), steps)
    age = steps - np.append(instants, np.inf)[nearest]
    fresh = (age > -SLACK_S) & (age < min(gap, TOLERANCE_S) - SLACK_S)
    return people[np.where(fresh, nearest, -1)], f"{boxes.source}, with {how}"
