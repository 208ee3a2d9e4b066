"""Marking unfamiliar video by its brightness and contrast, for a network that does not judge video itself."""

from collections.abc import Mapping, Sequence

import numpy as np

from jaxsurg.data.recording import VIDEO_STREAMS
from jaxsurg.evaluation.predictions import UNFAMILIAR_VIDEO
from jaxsurg.methods.timeline import Timeline
from jaxsurg.models.network import Network
from jaxsurg.pipeline.windows import StepOutputs

Levels = Mapping[str, np.ndarray]
"""For each stream of video, the `frame_levels` of some steps."""
Limits = Mapping[str, Sequence[Sequence[float]]]
"""For each stream of video, the lowest and the highest familiar levels."""
SAMPLED_FRAMES = 32
"""Of each training recording."""
LEAST_MARGIN = 0.15
"""A level is unfamiliar once it is outside its training range by that range's width, and by this share of its value."""


def tested_streams(timeline: Timeline, network: Network) -> list[str]:
    if network.judges_video:
        return []
    return sorted({s for encoder in timeline.method.encoders(network) for s in encoder.reads if s in VIDEO_STREAMS})


def mark_names(network: Network) -> tuple[str, ...]:
    """The network's own, and then the one that `with_mark` adds."""
    return network.mark_names if UNFAMILIAR_VIDEO in network.mark_names else (*network.mark_names, UNFAMILIAR_VIDEO)


def frame_levels(frames: np.ndarray) -> np.ndarray:
    """The mean and the standard deviation of each channel, from (frame, y, x, channel) to (frame, level)."""
    stride = max(frames.shape[1] // 32, 1)
    pixels = frames[:, ::stride, ::stride].astype(np.float32)
    return np.hstack([pixels.mean((1, 2)), pixels.std((1, 2))])


def levels_at(timeline: Timeline, stream: str, steps: Mapping[str, np.ndarray]) -> np.ndarray:
    """The levels at some steps of each of some recordings, end to end."""
    store = timeline.store(stream)
    rows = np.concatenate([store.rows(recording, at) for recording, at in steps.items()])
    return np.concatenate([frame_levels(block) for block in store.blocks(rows)])


def training_limits(timeline: Timeline, network: Network, recordings: Sequence[str]) -> Limits:
    sampled = {name: timeline.steps[name][:: len(timeline.steps[name]) // SAMPLED_FRAMES + 1] for name in recordings}
    limits = {}
    for stream in tested_streams(timeline, network):
        levels = levels_at(timeline, stream, sampled)
        low, high = levels.min(0), levels.max(0)
        margin = np.maximum(high - low, LEAST_MARGIN * (high + low) / 2)
        limits[stream] = [(low - margin).tolist(), (high + margin).tolist()]
    return limits


def with_mark(outputs: StepOutputs, network: Network, levels: Levels, limits: Limits) -> StepOutputs:
    """A member's outputs with the marks of `mark_names`. A run of format 1 or 2 has no limits, and marks no step."""
    if network.judges_video:
        return outputs
    is_unfamiliar = np.zeros(len(outputs.marks), bool)
    for stream in set(levels) & set(limits):
        low, high = limits[stream]
        is_unfamiliar |= ((levels[stream] < low) | (levels[stream] > high)).any(1)
    columns = dict(zip(network.mark_names, outputs.marks.T)) | {UNFAMILIAR_VIDEO: is_unfamiliar}
    return outputs._replace(marks=np.column_stack(list(columns.values())))
