"""When each frame of a video is on display, read from its packets without decoding them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg.data.recording import SLACK_S, TOLERANCE_S, period
from jaxsurg.data.video.containers import Extent, extent, format_name, matroska_states_duration
from jaxsurg.errors import InputError

PROGRAM_STREAM = "mpeg"
"""An .mpg or .vob file. It stores the times of only some frames, and FFmpeg guesses the others."""
MPEG_STREAMS = (PROGRAM_STREAM, "mpegts")
"""Containers without a header. They can be cut and joined at any byte, and FFmpeg only estimates their durations."""
MOST_REORDERED = 16
"""How many frames may be stored before a frame and displayed after it. That is the limit of H.264 and HEVC."""
MOST_REORDERED_AT_KEYFRAME = 2
"""The same for a keyframe. It is none, but for the timestamps that FFmpeg has to guess."""
MOST_MISGUESSED = 4
"""By how many frames FFmpeg's guess of a time can be wrong."""
LONGEST_JUMP_S = 3600.0
"""FFmpeg takes a large step back in an MPEG stream for the wrap of its clock, which gives a jump of many hours."""
SOUND_PRIMING_S = 0.15
"""An encoder starts the sound up to this much before the picture, which is not an offset between the two."""


def is_shown(packet: Any) -> bool:
    """Whether a packet holds a frame, and one that no edit list cuts out."""
    return bool(packet.size) and not packet.is_discard


def has_display_times(container: Any) -> bool:
    """AVI stores none, only one slot per frame, which is what the decoding times count."""
    return format_name(container) != "avi"


def declared_duration(path: Path, container: Any, stream: Any) -> float:
    """How long the header says that a track lasts, or 0 if it does not say. Matroska gives the longest track's."""
    name = format_name(container)
    if name in MPEG_STREAMS:
        return 0.0
    if name == "avi" and stream.frames and stream.average_rate:
        return float(stream.frames / stream.average_rate)
    if name == "matroska":
        return (container.duration or 0) / 1e6 if matroska_states_duration(path) else 0.0
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / 1e6


@dataclass
class _Packets:
    """The timestamps of a track's frames in the order of the file, in ticks of `tick_s`."""

    tick_s: float
    display: list[int | None] = field(default_factory=list)
    keyframes: list[bool] = field(default_factory=list)
    durations: list[int | None] = field(default_factory=list)
    incomplete: bool = False
    """Whether some bytes of a frame are missing."""

    def seconds(self, ticks: list[int | None]) -> np.ndarray:
        """With NaN where there is no timestamp."""
        return np.array(ticks, np.float64) * self.tick_s

    @property
    def end_s(self) -> float:
        """When the last frame ends, by the duration that the file gives it."""
        return float(np.max(self.seconds(self.display) + np.nan_to_num(self.seconds(self.durations))))


def _read_packets(path: Path, container: Any, streams: list[Any]) -> dict[int, _Packets]:
    tracks = {stream.index: _Packets(float(stream.time_base)) for stream in streams}
    timed = has_display_times(container)
    for packet in filter(is_shown, container.demux(*(container.streams[index] for index in tracks))):
        track, pts = tracks[packet.stream_index], packet.pts
        track.display.append(pts if timed and pts is not None else packet.dts)
        track.keyframes.append(packet.is_keyframe)
        track.durations.append(packet.duration)
        track.incomplete |= packet.is_corrupt
    if any(not track.display or None in track.display for track in tracks.values()):
        raise InputError(f"{path} has no frames with timestamps. If it is a raw stream, put it in an MP4.")
    return tracks


def _joined(path: Path, evidence: str) -> InputError:
    return InputError(
        f"{path} is several videos joined byte for byte: {evidence}. Name its parts with a glob such as "
        f"'part*{path.suffix}', or join them with FFmpeg's concat demuxer."
    )


def _require_one_clock(path: Path, container: Any, packets: _Packets) -> None:
    """Refuses a file whose timestamps start again, since sorting them would shuffle its parts together."""
    times = packets.seconds(packets.display)
    place_in_file, place_on_display = np.arange(len(times)), times.argsort(kind="stable").argsort()
    restarts = place_in_file - place_on_display > np.where(
        packets.keyframes, MOST_REORDERED_AT_KEYFRAME, MOST_REORDERED
    )
    if format_name(container) in MPEG_STREAMS:
        restarts[1:] |= np.diff(times) > LONGEST_JUMP_S
    if restarts.any():
        first_part = np.sort(times[: restarts.argmax()])
        raise _joined(path, f"its timestamps restart after {np.ptp(first_part) + period(first_part):.1f} s")


def _sound_start_s(container: Any) -> float:
    starts = [each.start_time * each.time_base for each in container.streams.audio if each.start_time is not None]
    return float(min(starts, default=np.inf))


def _time_zero(container: Any, first_frame_s: float) -> float:
    """Where a player's clock starts: with the sound, if that comes before the picture."""
    sound_s = _sound_start_s(container)
    if format_name(container) not in MPEG_STREAMS:
        sound_s = max(sound_s, 0.0)  # Sound before zero is cut off.
    return sound_s if sound_s < first_frame_s - SOUND_PRIMING_S else first_frame_s


def _end_of_other_tracks(container: Any, stream: Any) -> float:
    """When the last of the sound, subtitles and other pictures ends. It reads the file again."""
    others = [each for each in container.streams if each.index != stream.index and each.type != "attachment"]
    if not others:
        return 0.0
    container.seek(0)
    packets = (packet for packet in container.demux(*others) if packet.pts is not None)
    return max((float((p.pts + (p.duration or 0)) * p.time_base) for p in packets), default=0.0)


def _evenly_spaced(times: np.ndarray) -> np.ndarray:
    """Corrects the times that FFmpeg has guessed a few frames wrong, between others that keep to a constant rate."""
    frame_s = period(times)
    even = frame_s * np.arange(len(times))
    even += np.quantile(times - even, 0.5, method="lower")
    errors = np.abs(times - even)
    first, last = np.flatnonzero(errors < SLACK_S)[[0, -1]]
    if errors[first : last + 1].max() > MOST_MISGUESSED * frame_s:
        return times
    return np.concatenate([times[:first], even[first:last], times[last:]])


def _paired(times: np.ndarray, leading: np.ndarray) -> np.ndarray:
    """The sensors of one capture fire a moment apart, so a frame takes the time of the leading track's nearest."""
    nearest = leading[((leading[1:] + leading[:-1]) / 2).searchsorted(times)]
    return np.where(np.abs(nearest - times) < max(period(leading) * 0.49, SLACK_S), nearest, times)


def _require_declared_duration(
    path: Path, container: Any, stream: Any, edges: np.ndarray, file_extent: Extent, with_other_tracks: bool
) -> None:
    """Refuses a track whose `edges` end early. `with_other_tracks`, it is enough that any track lasts long enough."""
    declared_s = declared_duration(path, container, stream)
    allowed_s = min(TOLERANCE_S, declared_s / 10)  # A header's duration can be a little off.
    if file_extent == "truncated":
        allowed_s = min(allowed_s, 2 * period(edges))  # It may have lost its index, but not its frames.
    # The duration may count from zero, or from a first frame that is before zero.
    needed_s = declared_s - allowed_s + min(edges[0], 0)
    if edges[-1] >= needed_s or (with_other_tracks and _end_of_other_tracks(container, stream) >= needed_s):
        return
    raise InputError(f"{path} is truncated or damaged: its frames end at {edges[-1]:.1f} s of {declared_s:.1f} s.")


def read_edges(path: Path, container: Any, stream: Any, kinect_leader: Any | None) -> np.ndarray:
    """When each frame of `stream` appears, and then when the last one ends.

    `kinect_leader` is the first track of an Azure Kinect's recording, whose clock the other tracks share.
    """
    file_extent, leader = extent(path, container), kinect_leader or stream
    if file_extent == "joined":
        raise _joined(path, "another file starts after the end of the first")
    tracks = _read_packets(path, container, [leader, stream])
    packets = tracks[stream.index]
    _require_one_clock(path, container, packets)
    leading, times = (np.sort(track.seconds(track.display)) for track in (tracks[leader.index], packets))
    if format_name(container) == PROGRAM_STREAM:
        times = _evenly_spaced(times)
    if leader is not stream:
        times = _paired(times, leading)
    # Tracks that end about together end at once, so that they stay in step over consecutive parts.
    last = max(leading[-1], times[-1]) if leading[-1] - times[-1] < TOLERANCE_S else times[-1]
    end = last + (period(times) or 1 / float(stream.guessed_rate or 1))
    if packets.end_s > end + min(TOLERANCE_S, (end - times[0]) / 10):
        end = packets.end_s  # A screen recording can hold its last frame for long.
    edges, zero = np.append(times, end), _time_zero(container, leading[0])
    # MP4 and AVI state each track's duration. Others state that of the file, whose sound may outlast its picture.
    with_other_tracks = not kinect_leader and format_name(container) not in ("mov", "avi")
    _require_declared_duration(path, container, stream, edges, file_extent, with_other_tracks)
    # An MPEG stream marks each frame that lost bytes on its way, and such a frame counts as dropped.
    if packets.incomplete and format_name(container) not in MPEG_STREAMS:
        raise InputError(f"{path} is truncated or damaged: it ends within a frame, at {end - zero:.1f} s.")
    return edges - zero
