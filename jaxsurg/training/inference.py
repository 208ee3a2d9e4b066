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
from jaxsurg.training.feed import Feed, Uploads
from jaxsurg.training.layout import AXIS, DataParallel
from jaxsurg.training.memory import resident_budget
from jaxsurg.training.programs import Program, Programs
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
        self,
        function: Callable,
        stores: Mapping[str, Store],
        per_device: int,
        log: Log,
        target: Devices | None = None,
        *,
        name: str = "",
        programs: Programs | None = None,
        uploads: Uploads | None = None,
    ) -> None:
        """Predictors with the same `name` and `programs` have the same function, and share its compiled forms."""
        self._target, self._log, self.stores = target or jax.local_devices(), log, stores
        self._name, self._programs, self._uploads = name, programs or Programs(), uploads or Uploads()
        self.size = per_device * len(self._target)
        self.layout = DataParallel(self.size, self._target)
        self._jitted = self._on_each_device(function)
        self.last_program: Program | None = None

    def _on_each_device(self, function: Callable) -> Any:
        """`function(common, batch)`, where each device has all of `common` and its own part of `batch`."""
        specs = jax.P(), jax.P(AXIS)
        return jax.jit(
            jax.shard_map(function, mesh=self.layout.mesh, in_specs=specs, out_specs=specs[1], check_vma=False)
        )

    @cached_property
    def _feed(self) -> Feed:
        budget = resident_budget(self._target) + self._uploads.bytes_of(self.stores.values())
        return Feed(self.stores, self.layout, budget, self._uploads)

    @cached_property
    def _fetch(self) -> Any:
        fetch = self._feed.on_device  # Referring to `self` would make a cycle, and keep the stores on the devices.
        return self._on_each_device(lambda resident, batch: fetch(batch, resident))

    def _program(self, weights: Variables, batch: Batch) -> Program:
        shapes = self.layout.abstract(weights, self.layout.common), self.layout.abstract(batch, self.layout.batch)
        return self._programs.get(self._name, self._jitted, shapes, inference_compiler_options(self._target))

    def program(self, weights: Variables, rows: Batch) -> Program:
        """The one that it runs on these weights and rows. Only their shapes are used, and no device is."""
        one_batch = {name: np.broadcast_to(x[:1], (self.size, *x.shape[1:])) for name, x in rows.items()}
        return self._program(weights, Feed(self.stores, self.layout, 0).blank_on_host(one_batch))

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
        if self.last_program is None:
            self.last_program = self._program(weights, batch)
        with self._log.timing("compiling"):
            compiled = self.last_program.compiled
        return compiled(weights, batch)

    def __call__(
        self, weights: Variables, rows: Batch, change: Callable[[Batch], Batch] | None = None
    ) -> Iterator[Any]:
        """The outputs for `rows` as host arrays, a batch at a time. `change` is done to a batch on the devices."""
        weights, count = self.place(weights), row_count(rows)
        self.last_program = None  # Members that separate commands trained may have different numbers of classes.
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
