"""A frozen network's features of whole recordings, computed once into the cache and shared out among the hosts."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurg.data.cache import Cache, write_rows
from jaxsurg.data.pipeline import Store
from jaxsurg.progress import Log
from jaxsurg.storage import digest
from jaxsurg.training import sharing
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.inference import Predictor
from jaxsurg.training.stage import Batch, Weights


class Encoder(Protocol):
    """A network with the recordings that it reads. Each gives rows, such as frames or clips."""

    unit: str
    shape: tuple[int, ...]
    """Of a row's features."""
    per_device: int
    """Rows in a batch."""

    @property
    def stores(self) -> Mapping[str, Store]: ...

    def key(self, recording: str) -> str:
        """A hash of all but the weights that decides a recording's features."""

    def rows(self, recording: str) -> Batch: ...

    def encode(self, weights: Weights, batch: Batch) -> Array: ...


@dataclass
class Extractor:
    """Writes float16 arrays, with one compiled program for any number of sets of weights."""

    encoder: Encoder
    cache: Cache
    hosts: Hosts
    log: Log

    @cached_property
    def predictor(self) -> Predictor:
        def features(weights: Weights, batch: Batch) -> Array:
            limit = jnp.finfo(jnp.float16).max
            return encoder.encode(weights, batch).clip(-limit, limit).astype(jnp.float16)

        encoder = self.encoder
        return Predictor(features, encoder.stores, encoder.per_device, self.log)

    def fill(self, weights: Weights, recordings: Iterable[str], owner: str = "all folds") -> dict[str, Path]:
        """The cache's file for each recording, computed if it is not there."""
        key = digest(weights)
        entries = {name: self.cache.entry("features", digest(key, self.encoder.key(name))) for name in recordings}
        rows = {path: self.encoder.rows(name) for name, path in entries.items()}
        costs = {path: len(next(iter(each.values()))) for path, each in rows.items()}

        def write(mine: list[Path]) -> None:
            joined = {name: np.concatenate([rows[path][name] for path in mine]) for name in rows[mine[0]]}
            self._write(self.predictor(weights, joined), {path: costs[path] for path in mine}, owner)

        sharing.fill(costs, write, self.cache, self.hosts)
        return entries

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
