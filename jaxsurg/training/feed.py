"""Getting the rows of a batch to the devices."""

import math
from collections.abc import Mapping
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurg.data.store import Store
from jaxsurg.training.layout import Layout
from jaxsurg.training.stage import Batch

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


class Feed:
    """Stores that fit in `budget` bytes stay on every device, and only row numbers travel. The rest are streamed."""

    def __init__(self, stores: Mapping[str, Store], layout: Layout, budget: int) -> None:
        self.stores, self._layout = stores, layout
        self.resident_shapes: dict[str, jax.ShapeDtypeStruct] = {}
        """Those of `resident`, which are known before anything is uploaded."""
        for name, store in sorted(stores.items(), key=lambda item: item[1].nbytes):
            if resident_bytes(store) <= budget:
                budget -= resident_bytes(store)
                shape = jax.ShapeDtypeStruct(_flat_shape(store), store.dtype, sharding=layout.common)
                self.resident_shapes[name] = shape

    @cached_property
    def resident(self) -> dict[str, jax.Array]:
        """The stores that stay on the devices. They are uploaded at first use."""
        return {name: _upload(self.stores[name], self._layout) for name in self.resident_shapes}

    def on_host(self, batch: Batch) -> Batch:
        """Replaces the row numbers of the streamed stores by their rows."""
        streamed = [name for name in self.stores if name not in self.resident_shapes]
        return batch | {name: self.stores[name].take(batch[name]) for name in streamed}

    def on_device(self, batch: Batch, resident: Mapping[str, jax.Array]) -> Batch:
        """Replaces the row numbers of the resident stores by their rows."""
        rows = {
            name: array[batch[name]].reshape(*batch[name].shape, *self.stores[name].shape[1:])
            for name, array in resident.items()
        }
        return batch | rows
