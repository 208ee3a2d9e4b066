"""Getting the rows of a batch to the devices."""

from collections.abc import Mapping
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurg.data.pipeline import Store
from jaxsurg.training.layout import Layout
from jaxsurg.training.stage import Batch

UPLOAD_BYTES = 2**27


@partial(jax.jit, donate_argnums=0)
def _insert(array: jax.Array, block: jax.Array, at: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(array, block, at, 0)


def _upload(store: Store, layout: Layout) -> jax.Array:
    """Copies a store in blocks of one shape, so that the host never holds it whole."""
    array, count = jax.jit(partial(jnp.zeros, store.shape, store.dtype), out_shardings=layout.common)(), store.shape[0]
    size = min(max(UPLOAD_BYTES * count // store.nbytes, 1), count)
    for start in range(0, count, size):
        at = min(start, count - size)
        block = layout.put((store.take(np.arange(at, at + size)), np.int32(at)), layout.common)
        array = _insert(array.block_until_ready(), *block)
    return array


class Feed:
    """Stores that fit in `budget` bytes stay on every device, and only row numbers travel. The rest are streamed."""

    def __init__(self, stores: Mapping[str, Store], layout: Layout, budget: int) -> None:
        self.resident: dict[str, jax.Array] = {}
        self.types = {name: store.dtype for name, store in stores.items()}
        self._streamed: dict[str, Store] = {}
        for name, store in sorted(stores.items(), key=lambda item: item[1].nbytes):
            if store.nbytes <= budget:
                self.resident[name], budget = _upload(store, layout), budget - store.nbytes
            else:
                self._streamed[name] = store

    def on_host(self, batch: Batch) -> Batch:
        return batch | {name: store.take(batch[name]) for name, store in self._streamed.items()}

    @staticmethod
    def on_device(batch: Batch, resident: Mapping[str, jax.Array]) -> Batch:
        return batch | {name: array[batch[name]] for name, array in resident.items()}
