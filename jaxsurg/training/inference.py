"""Running a trained function over many batches, shared among this host's devices."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from operator import itemgetter
from typing import Any, Self

import jax
import numpy as np

from jaxsurg.data.store import Store, prefetched
from jaxsurg.progress import Log
from jaxsurg.training.devices import Devices, inference_compiler_options
from jaxsurg.training.feed import Feed
from jaxsurg.training.layout import AXIS, DataParallel
from jaxsurg.training.memory import resident_budget
from jaxsurg.training.stage import Batch
from jaxsurg.training.variables import Variables

IN_FLIGHT = 3


def row_count(rows: Batch) -> int:
    return len(next(iter(rows.values())))


class Predictor:
    """Compiles `function(weights, batch)` once for each shape of weights. It must treat rows independently.

    A small program of its own fetches the rows of stores that are on the devices. So the function's program does not
    depend on the length of a store, and the compilation cache serves it for any recording.
    """

    def __init__(
        self, function: Callable, stores: Mapping[str, Store], per_device: int, log: Log, target: Devices | None = None
    ) -> None:
        self._target, self._log, self.stores = target or jax.local_devices(), log, stores
        self.size = per_device * len(self._target)
        self.layout = DataParallel(self.size, self._target)
        self._jitted = self._on_each_device(function)
        self.lowered: Any = None
        self._compiled: Any = None
        self._shapes: Any = None

    def _on_each_device(self, function: Callable) -> Any:
        """`function(common, batch)`, where each device has all of `common` and its own part of `batch`."""
        specs = jax.P(), jax.P(AXIS)
        return jax.jit(
            jax.shard_map(function, mesh=self.layout.mesh, in_specs=specs, out_specs=specs[1], check_vma=False)
        )

    @cached_property
    def _feed(self) -> Feed:
        return Feed(self.stores, self.layout, resident_budget(self._target))

    @cached_property
    def _fetch(self) -> Any:
        feed = self._feed  # Referring to `self` would make a cycle, and keep the stores on the devices after their use.
        return self._on_each_device(lambda resident, batch: feed.on_device(batch, resident))

    def trace(self, weights: Variables, rows: Batch) -> Any:
        """The program that it runs on these weights and rows. Only their shapes are used, and no device is."""
        first_row = Feed(self.stores, self.layout, 0).on_host({name: x[:1] for name, x in rows.items()})
        batch = {name: np.broadcast_to(x, (self.size, *x.shape[1:])) for name, x in first_row.items()}
        layout = self.layout
        return self._jitted.trace(layout.abstract(weights, layout.common), layout.abstract(batch, layout.batch))

    def reading(self, stores: Mapping[str, Store]) -> Self:
        """From now on it streams these stores, through the same program."""
        self.stores, self._feed = stores, Feed(stores, self.layout, 0)
        return self

    def place(self, weights: Variables) -> Variables:
        """The weights on the devices. A caller that keeps them saves copying them again at each call."""
        return jax.device_put(weights, self.layout.common)

    def batch(self, rows: Batch, number: int) -> Batch:
        """The batch `number` of all `rows`, on the devices. The last one is filled by repeating the last row."""
        at = np.arange(number * self.size, (number + 1) * self.size)
        batch = {name: x.take(at, 0, mode="clip") for name, x in rows.items()}
        return jax.device_put(self._feed.on_host(batch), self.layout.batch)

    def apply(self, weights: Variables, batch: Batch) -> Any:
        if self._compiled is None:
            with self._log.timing("compiling"):
                self.lowered = self._jitted.lower(weights, batch)
                self._compiled = self.lowered.compile(inference_compiler_options(self._target))
        return self._compiled(weights, batch)

    def __call__(
        self, weights: Variables, rows: Batch, change: Callable[[Batch], Batch] | None = None
    ) -> Iterator[Any]:
        """The outputs for `rows` as host arrays, a batch at a time. `change` is done to a batch on the devices."""
        weights, count = self.place(weights), row_count(rows)
        # Members that separate commands trained may be padded to different numbers of classes.
        shapes = jax.tree.map(np.shape, weights), {name: store.dtype for name, store in self.stores.items()}
        if shapes != self._shapes:
            self._compiled, self._shapes = None, shapes
        resident = self._feed.resident
        numbers, running = math.ceil(count / self.size), deque[tuple[int, Any]]()
        with prefetched(lambda number: self.batch(rows, number), 0, numbers) as batches:
            for number in range(numbers):
                with self._log.timing("waiting for input"):
                    batch = next(batches)
                with self._log.timing("computing"):
                    if resident:
                        batch = self._fetch(resident, batch)
                    if change:
                        batch = jax.device_put(change(batch), self.layout.batch)
                    outputs = self.apply(weights, batch)
                    running.append((count - number * self.size, jax.copy_to_host_async(outputs)))
                while len(running) > (IN_FLIGHT if number < numbers - 1 else 0):
                    real, outputs = running.popleft()
                    with self._log.timing("computing"):
                        outputs = jax.device_get(outputs)
                    yield jax.tree.map(itemgetter(slice(real)), outputs)
