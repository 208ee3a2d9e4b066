"""The backbones' features of every frame."""

from collections.abc import Mapping
from typing import Any

from jaxtyping import Array

from jaxsurg.data.cache import Cache
from jaxsurg.data.video.frames import Video, frame_store
from jaxsurg.methods.grad.frames import Backbones
from jaxsurg.storage import digest
from jaxsurg.training.stage import Batch, Weights


class FrameEncoder:
    """Gives (view, channel) for each frame of some videos, which must be in the cache."""

    unit, colour = "frames", "frames"

    def __init__(self, backbones: Backbones, videos: Mapping[str, Video], cache: Cache) -> None:
        self.backbones, self._videos = backbones, videos
        self.stores = {"frames": frame_store(videos, backbones.config.size, cache)}
        self.shape: tuple[int, ...] = backbones.feature_shape
        self.pixels = backbones.config.pixels

    @staticmethod
    def part_of(weights: Mapping[str, Any]) -> Weights:
        """What it needs of a stage's weights."""
        return {"params": {"backbones": weights["params"]["backbones"]}, "batch_stats": weights["batch_stats"]}

    def key(self, recording: str) -> str:
        return digest(self.backbones.key, self._videos[recording].key)

    def rows(self, recording: str) -> Batch:
        return {"frames": self.stores["frames"].rows(recording)}

    def encode(self, weights: Weights, batch: Batch) -> Array:
        return self.backbones.apply(weights, batch["frames"])[0]
