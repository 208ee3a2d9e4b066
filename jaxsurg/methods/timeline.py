"""The steps of some recordings at which a method answers, and the raw inputs at those steps."""

from collections.abc import Mapping, Sequence

import numpy as np

from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.recording import VIDEO_STREAMS
from jaxsurg.data.store import Store
from jaxsurg.data.video.frames import Video, frame_store
from jaxsurg.methods.base import CACHE_VERSION, Encoder, Method
from jaxsurg.storage import digest


class Timeline:
    """A recording's answers are numbered through its sequences. Its tables and features have a row for each answer,
    and its videos have one for each step.
    """

    def __init__(self, method: Method, recordings: Mapping[str, Aligned], cache: Cache) -> None:
        self.method, self.recordings, self.cache = method, recordings, cache
        self.sequences = {name: method.sequences(recording) for name, recording in recordings.items()}
        self.steps = {name: np.concatenate(each) for name, each in self.sequences.items() if each}
        """The step of each answer, for the recordings that have any."""
        self.tables = {stream: rows for stream, rows in method.tables(recordings, self.steps).items() if rows}

    def answers_by_sequence(self, recording: str) -> list[np.ndarray]:
        """The numbers of the answers in each of a recording's sequences."""
        ends = np.cumsum([len(steps) for steps in self.sequences[recording]])
        return [np.arange(end - len(steps), end) for end, steps in zip(ends, self.sequences[recording])]

    def videos(self, streams: Sequence[str]) -> list[Video]:
        wanted = [stream for stream in streams if stream in VIDEO_STREAMS]
        return [self.recordings[name].videos[stream] for name in self.steps for stream in wanted]

    def store(self, stream: str) -> Store:
        """A table's rows, or a video's frames, which must have been decoded into the cache."""
        if stream not in VIDEO_STREAMS:
            return Store(self.tables[stream])
        videos = {name: self.recordings[name].videos[stream] for name in self.steps}
        return frame_store(videos, self.method.frame_size, self.cache)

    def key(self, encoder: Encoder, recording: str) -> str:
        """A hash of all but the weights that decides an encoder's features of a recording."""
        videos = self.recordings[recording].videos
        inputs = [videos[s].key if s in VIDEO_STREAMS else self.tables[s][recording] for s in encoder.reads]
        return digest(
            CACHE_VERSION, encoder.name, encoder.settings, self.method.frame_size, self.steps[recording], inputs
        )
