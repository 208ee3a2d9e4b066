"""The rule for frames that cannot be decoded, in videos and in folders of frames: the frame before stays on display."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxsurg.data.recording import SLACK_S, TOLERANCE_S
from jaxsurg.errors import InputError


class DroppedFramesError(InputError):
    """Too many frames in a row cannot be decoded."""


class Decoded(NamedTuple):
    number: int
    """Its place among the frames of the file, in the order of display."""
    frame: Any


def on_display(
    path: Path, decoded: Iterable[Decoded], wanted: np.ndarray, edges: np.ndarray, first_keyframe: int = 0
) -> Iterator[Decoded]:
    """For each of the ascending numbers `wanted`, the last decoded frame up to it, or the first if there is none.

    A frame stands in for others for up to 2 s. The frames before `first_keyframe` are no sign of damage: they depend
    on a part of the video that was cut off.
    """
    frames = iter(decoded)
    held, ahead = None, None
    for number in wanted.tolist():
        while held is None or held.number < number:
            ahead = ahead or next(frames, None)
            if ahead is None or ahead.number > number:
                break
            held, ahead = ahead, None
        shown = held or ahead
        if shown is None:
            raise DroppedFramesError(f"{path} has no frame that can be decoded.")
        if held:
            since_s, missing_s = edges[held.number + 1], edges[number] - edges[held.number]
        else:
            since_s, missing_s = edges[0], edges[shown.number] - edges[max(number, first_keyframe)]
        if missing_s > TOLERANCE_S + SLACK_S:
            until_s = edges[ahead.number] if ahead else edges[-1]
            raise DroppedFramesError(
                f"{path} is damaged: no frame from {since_s:.1f} s to {until_s:.1f} s can be decoded."
            )
        yield shown
