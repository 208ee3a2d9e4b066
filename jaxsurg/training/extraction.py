"""A frozen network's features of whole recordings, computed once into the cache and shared out among the hosts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurg.data.cache import Cache, write_rows
from jaxsurg.data.store import Store
from jaxsurg.ops.corruptions import CORRUPTIONS, corrupt
from jaxsurg.progress import Log
from jaxsurg.storage import digest
from jaxsurg.training import sharing
from jaxsurg.training.devices import Devices, inference_batch
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.inference import Predictor
from jaxsurg.training.perturbations import BLACK, Damage
from jaxsurg.training.stage import Batch, Weights


class Encoder(Protocol):
    """A network with the recordings that it reads. Each gives rows, such as frames or clips."""

    unit: str
    shape: tuple[int, ...]
    """Of a row's features."""
    colour: str
    """The name of its store of colour frames, if it has one."""
    pixels: int
    """How many the network sees of one row, which decides the size of a batch."""

    @property
    def stores(self) -> Mapping[str, Store]: ...

    def key(self, recording: str) -> str:
        """A hash of all but the weights that decides a recording's features."""

    def rows(self, recording: str) -> Batch: ...

    def encode(self, weights: Weights, batch: Batch) -> Array: ...


def as_cached(features: Array) -> Array:
    limit = jnp.finfo(jnp.float16).max
    return features.clip(-limit, limit).astype(jnp.float16)


def _joined(batches: Sequence[Batch]) -> Batch:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


@dataclass
class Extractor:
    """Writes float16 arrays, with one compiled program for any number of sets of weights."""

    encoder: Encoder
    cache: Cache
    hosts: Hosts
    log: Log
    target: Devices | None = None
    """The devices that it compiles for, if not this host's."""
    _last: tuple[Weights | None, str] = None, ""
    """Weights and their hash."""
    _damaged: tuple[Weights | None, Damage | None, dict[str, np.ndarray]] = (None, None, {})
    """The features that `of` last computed, for members that share a backbone and test recordings."""

    @cached_property
    def predictor(self) -> Predictor:
        def features(weights: Weights, batch: Batch) -> Array:
            return as_cached(self.encoder.encode(weights, batch))

        per_device = inference_batch(self.encoder.pixels, self.target)
        return Predictor(features, self.encoder.stores, per_device, self.log, self.target)

    def fill(self, weights: Weights, recordings: Iterable[str], owner: str = "all folds") -> dict[str, Path]:
        """The cache's file for each recording, computed if it is not there."""
        if weights is not self._last[0]:
            self._last = weights, digest(weights)
        entries = {
            name: self.cache.entry("features", digest(self._last[1], self.encoder.key(name))) for name in recordings
        }
        rows = {path: self.encoder.rows(name) for name, path in entries.items()}
        costs = {path: len(next(iter(each.values()))) for path, each in rows.items()}

        def write(mine: list[Path]) -> None:
            outputs = self.predictor(weights, _joined([rows[path] for path in mine]))
            self._write(outputs, {path: costs[path] for path in mine}, owner)

        sharing.fill(costs, write, self.cache, self.hosts)
        return entries

    def of(
        self, weights: Weights, recordings: Sequence[str], damage: Damage | None, hz: float, owner: str = "all folds"
    ) -> Mapping[str, Path | np.ndarray]:
        """As `fill`. The features of damaged video are many and soon done with, so they stay in memory."""
        if not damage or damage.stream != "video" or self.encoder.colour not in self.encoder.stores:
            return self.fill(weights, recordings, owner)
        if weights is not self._damaged[0] or damage != self._damaged[1]:
            self._damaged = weights, damage, {}
        known = self._damaged[2]
        if new := [name for name in recordings if name not in known]:
            known |= self._under(weights, new, damage, hz)
        return {name: known[name] for name in recordings}

    def _under(self, weights: Weights, recordings: Sequence[str], damage: Damage, hz: float) -> dict[str, np.ndarray]:
        batches, colour = [], self.encoder.colour
        for name in recordings:
            rows, own = self.encoder.rows(name), self.encoder.stores[colour].rows(name)
            steps = rows[colour] - own[0]
            shown, seeds = damage.shown(name, len(own), hz)[steps], damage.seeds(name, len(own))[steps]
            batches.append(rows | {colour: own[shown], "lit": shown != BLACK, "seeds": seeds})

        # Frames are damaged before the network's program sees them, so that it serves every kind of damage.
        def change(batch: Batch) -> Batch:
            frames, lit, seeds = (batch.pop(name) for name in (colour, "lit", "seeds"))
            if damage.name in CORRUPTIONS:
                return batch | {colour: corrupt(frames, seeds, damage.name, damage.severity)}
            return batch | {colour: frames * lit[..., None, None, None]}

        features = np.concatenate(list(self.predictor(weights, _joined(batches), change)))
        return dict(zip(recordings, np.split(features, np.cumsum([len(each[colour]) for each in batches]))))

    def _write(self, outputs: Iterator[np.ndarray], counts: Mapping[Path, int], owner: str) -> None:
        held = np.empty(0)

        # Batches run across the ends of recordings, so that none but the last is padded.
        def take(count: int) -> Iterator[np.ndarray]:
            nonlocal held
            while count:
                block, held = np.split(held if len(held) else next(outputs), [count])
                count -= len(block)
                advance(len(block))
                yield block

        with self.log.bar(f"Features for {owner}", sum(counts.values()), self.encoder.unit) as advance:
            for path, count in counts.items():
                write_rows(path, (count, *self.encoder.shape), np.float16, take(count))
        next(outputs, None)
