"""Running a trained function over many batches, shared among this host's devices."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import Any, Self

import jax
import numpy as np

from jaxsurg.data.pipeline import Store, prefetched
from jaxsurg.progress import Log
from jaxsurg.training.feed import Feed
from jaxsurg.training.layout import AXIS, DataParallel
from jaxsurg.training.memory import resident_budget
from jaxsurg.training.stage import Batch, Weights

IN_FLIGHT = 3


class Predictor:
    """Compiles `function(weights, batch)` once for each shape of weights. It must treat rows independently."""

    def __init__(
        self, function: Callable, stores: Mapping[str, Store], per_device: int, log: Log, resident: bool = True
    ) -> None:
        self.size, self._log = per_device * jax.local_device_count(), log
        self.layout = layout = DataParallel(self.size)
        self._feed = Feed(stores, layout, resident_budget() * resident)
        self.jitted = jax.jit(
            jax.shard_map(
                lambda weights, batch, resident: function(weights, Feed.on_device(batch, resident)),
                mesh=layout.mesh,
                in_specs=(jax.P(), jax.P(AXIS), jax.P()),
                out_specs=jax.P(AXIS),
                check_vma=False,
            )
        )
        self.lowered: Any = None
        self._compiled: Any = None
        self._shapes: Any = None
        self._placed: tuple[Any, Any] = None, None
        """The last weights, and their copy on the devices."""

    def reading(self, stores: Mapping[str, Store]) -> Self:
        """From now on it streams these stores, through the same program. It must not have kept any on the devices."""
        self._feed = Feed(stores, self.layout, 0)
        return self

    def batch(self, rows: Batch, number: int) -> Batch:
        """The batch `number` of all `rows`, on the devices. The last one is filled by repeating the last row."""
        at = np.arange(number * self.size, (number + 1) * self.size)
        batch = {name: x.take(at, 0, mode="clip") for name, x in rows.items()}
        return jax.device_put(self._feed.on_host(batch), self.layout.batch)

    def apply(self, weights: Weights, batch: Batch) -> Any:
        if self._compiled is None:
            with self._log.timing("compiling"):
                self.lowered = self.jitted.lower(weights, batch, self._feed.resident)
                self._compiled = self.lowered.compile()
        return self._compiled(weights, batch, self._feed.resident)

    def __call__(self, weights: Weights, rows: Batch, change: Callable[[Batch], Batch] | None = None) -> Iterator[Any]:
        """The outputs for `rows` as host arrays, a batch at a time. `change` is done to a batch on the devices."""
        if weights is not self._placed[0]:
            self._placed = None, None  # The old copy goes first, so that the devices never hold two.
            self._placed = weights, jax.device_put(weights, self.layout.common)
        weights, count = self._placed[1], len(next(iter(rows.values())))
        # Members that separate commands trained may have room for different numbers of classes.
        if (shapes := (jax.tree.map(np.shape, weights), self._feed.types)) != self._shapes:
            self._compiled, self._shapes = None, shapes
        numbers, running = -(-count // self.size), deque[tuple[int, Any]]()
        with prefetched(lambda number: self.batch(rows, number), 0, numbers) as batches:
            for number in range(numbers):
                with self._log.timing("waiting for input"):
                    batch = next(batches)
                with self._log.timing("computing"):
                    outputs = self.apply(weights, jax.device_put(change(batch), self.layout.batch) if change else batch)
                    running.append((count - number * self.size, jax.copy_to_host_async(outputs)))
                while len(running) > (IN_FLIGHT if number < numbers - 1 else 0):
                    real, outputs = running.popleft()
                    with self._log.timing("computing"):
                        outputs = jax.device_get(outputs)
                    yield jax.tree.map(itemgetter(slice(real)), outputs)
