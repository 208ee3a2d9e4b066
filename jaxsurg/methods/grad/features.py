"""The backbones' features of every frame, computed once into the cache."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurg.data.cache import Cache, write_rows
from jaxsurg.data.frames import Video
from jaxsurg.data.pipeline import Store
from jaxsurg.methods.grad.frames import Backbones
from jaxsurg.progress import Log
from jaxsurg.storage import digest
from jaxsurg.training import devices, sharing
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.inference import Predictor
from jaxsurg.training.stage import Batch, Weights

ACCELERATOR_BATCH = 256
CPU_PIXELS = 4 * 224 * 224
"""Per core and batch. More would push the activations out of the processor's cache."""


def frame_store(videos: Mapping[str, Video], backbones: Backbones, cache: Cache) -> Store:
    return Store({name: video.entry(backbones.config.size, cache) for name, video in videos.items()})


def feature_predictor(backbones: Backbones, frames: Store, log: Log) -> Predictor:
    def features(weights: Weights, batch: Batch) -> Array:
        limit = jnp.finfo(jnp.float16).max
        return backbones.apply(weights, batch["frames"])[0].clip(-limit, limit).astype(jnp.float16)

    size = min(max(CPU_PIXELS // backbones.config.pixels, 1), 64) if devices.on_cpu() else ACCELERATOR_BATCH
    return Predictor(features, {"frames": frames}, size, log)


class Extractor:
    """Writes float16 arrays of (time, view, channel), with one compiled program for any number of trained backbones."""

    def __init__(self, backbones: Backbones, videos: Mapping[str, Video], cache: Cache, hosts: Hosts, log: Log) -> None:
        self._backbones, self._videos, self._cache, self._hosts, self._log = backbones, videos, cache, hosts, log
        self._predictor: Predictor | None = None

    def release(self) -> None:
        """Frees any frames that are held on the devices."""
        self._predictor = None

    def fill(self, weights: Weights, owner: str = "all folds") -> dict[str, Path]:
        """The cache's file for each video, computed if it is not there. The frames must be."""
        needed = {"params": {"backbones": weights["params"]["backbones"]}, "batch_stats": weights["batch_stats"]}
        key = digest(self._backbones.key, needed)
        entries = {name: self._cache.entry("features", digest(key, video.key)) for name, video in self._videos.items()}
        names = {path: name for name, path in entries.items()}
        costs = {path: self._videos[name].steps for path, name in names.items()}
        sharing.fill(
            costs, lambda mine: self._write({p: names[p] for p in mine}, needed, owner), self._cache, self._hosts
        )
        return entries

    def _write(self, missing: Mapping[Path, str], weights: Weights, owner: str) -> None:
        frames = frame_store(self._videos, self._backbones, self._cache)
        self._predictor = self._predictor or feature_predictor(self._backbones, frames, self._log)
        rows = [frames.rows(name) for name in missing.values()]
        outputs, held = self._predictor(weights, {"frames": np.concatenate(rows)}), np.empty(0)

        # Batches run across the ends of recordings, so that none but the last is padded.
        def take(count: int) -> Iterator[np.ndarray]:
            nonlocal held
            while count:
                block, held = np.split(held if len(held) else next(outputs), [count])
                count -= len(block)
                advance(len(block))
                yield block

        with self._log.bar(f"Features for {owner}", sum(map(len, rows)), "frames") as advance:
            for path, count in zip(missing, map(len, rows)):
                write_rows(path, (count, *self._backbones.feature_shape), np.float16, take(count))
        next(outputs, None)
