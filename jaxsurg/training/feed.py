"""Getting the rows of a batch to the devices."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurg.data.store import Store
from jaxsurg.training.layout import Layout
from jaxsurg.training.stage import Batch
from jaxsurg.training.variables import blank

UPLOAD_BYTES = 2**27
LANES = 128
"""A TPU pads an array's last axis to a multiple of this."""


def _flat_shape(store: Store) -> tuple[int, int]:
    """Rows are kept flat on a device, where a last axis of three colours would be padded to many times its size."""
    return store.shape[0], math.prod(store.shape[1:])


def resident_bytes(store: Store) -> int:
    """The most memory that a store takes on a device."""
    rows, values = _flat_shape(store)
    return rows * math.ceil(values / LANES) * LANES * store.dtype.itemsize


@partial(jax.jit, donate_argnums=0)
def _insert(array: jax.Array, block: jax.Array, at: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(array, block, at, 0)


def _upload(store: Store, layout: Layout) -> jax.Array:
    """Copies a store in blocks of one shape, so that the host never holds it whole."""
    array = jax.jit(partial(jnp.zeros, _flat_shape(store), store.dtype), out_shardings=layout.common)()
    count = len(array)
    size = min(max(UPLOAD_BYTES * count // store.nbytes, 1), count)
    for start in range(0, count, size):
        at = min(start, count - size)
        rows = store.take(np.arange(at, at + size)).reshape(size, -1)
        array = _insert(array.block_until_ready(), *layout.put((rows, np.int32(at)), layout.common))
    return array


class Uploads:
    """The stores of files that are on the devices, so that training and then extracting features upload frames once."""

    def __init__(self) -> None:
        self._arrays: dict[tuple, jax.Array] = {}

    def holds(self, store: Store, layout: Layout) -> bool:
        return (store.files, layout.common) in self._arrays

    def get(self, store: Store, layout: Layout) -> jax.Array:
        if store.files is None:
            return _upload(store, layout)
        if not self.holds(store, layout):
            # Another layout may use the same devices, and then nothing is copied from the host.
            held = [self._arrays.pop(key) for key in list(self._arrays) if key[0] == store.files]
            array = jax.device_put(held[0], layout.common) if held and held[0].is_fully_addressable else None
            self._arrays[store.files, layout.common] = _upload(store, layout) if array is None else array
        return self._arrays[store.files, layout.common]

    def keep_only(self, stores: Iterable[Store]) -> None:
        kept = {store.files for store in stores}
        self._arrays = {key: array for key, array in self._arrays.items() if key[0] in kept}

    def bytes_of(self, stores: Iterable[Store]) -> int:
        """The memory that these stores take on a device already."""
        held = {files for files, _ in self._arrays}
        return sum(resident_bytes(store) for store in stores if store.files in held)


def fetch_rows(row_shapes: Mapping[str, tuple[int, ...]], batch: Batch, resident: Mapping[str, jax.Array]) -> Batch:
    """Replaces the row numbers of the resident stores by their rows."""
    return batch | {name: x[batch[name]].reshape(*batch[name].shape, *row_shapes[name]) for name, x in resident.items()}


class Feed:
    """Stores that fit in `budget` bytes stay on every device, and only row numbers travel. The rest are streamed."""

    def __init__(
        self, stores: Mapping[str, Store], layout: Layout, budget: int, uploads: Uploads | None = None
    ) -> None:
        self.stores, self._layout, self._uploads = stores, layout, uploads or Uploads()
        self.resident_shapes: dict[str, jax.ShapeDtypeStruct] = {}
        """Those of `resident`, which are known before anything is uploaded."""
        for name, store in sorted(stores.items(), key=lambda item: item[1].nbytes):
            if resident_bytes(store) <= budget:
                budget -= resident_bytes(store)
                shape = jax.ShapeDtypeStruct(_flat_shape(store), store.dtype, sharding=layout.common)
                self.resident_shapes[name] = shape
        self.streamed = {name: store for name, store in stores.items() if name not in self.resident_shapes}
        self.on_device = partial(fetch_rows, {name: store.shape[1:] for name, store in stores.items()})
        """It does not refer to the feed, so a program that holds it keeps nothing on the devices."""

    @cached_property
    def resident(self) -> dict[str, jax.Array]:
        """The stores that stay on the devices. They are uploaded at first use."""
        return {name: self._uploads.get(self.stores[name], self._layout) for name in self.resident_shapes}

    def on_host(self, batch: Batch) -> Batch:
        """Replaces the row numbers of the streamed stores by their rows."""
        return batch | {name: store.take(batch[name]) for name, store in self.streamed.items()}

    def blank_on_host(self, batch: Batch) -> Batch:
        """The shapes that `on_host` gives, without reading a row."""
        return batch | {
            name: blank(jax.ShapeDtypeStruct((*batch[name].shape, *store.shape[1:]), store.dtype))
            for name, store in self.streamed.items()
        }
