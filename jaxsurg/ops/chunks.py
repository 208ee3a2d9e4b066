"""Taking a batch a few examples at a time, so that a CPU core's intermediate arrays stay in its cache."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurg.ops.examples import by_example, padded_to_multiple

CHUNK_PIXELS = 2048
"""A chunk of feature maps with this many pixels fits a core's cache, and still makes matrix products worth a call."""


def chunk_count(maps: Array, pixels: int = CHUNK_PIXELS) -> int:
    """How many chunks of about so many pixels a batch of (example, ..., channel) makes."""
    per_chunk = max(pixels // math.prod(maps.shape[1:-1]), 1)
    return math.ceil(len(maps) / per_chunk)


def split(batch: Array, count: int) -> Array:
    """(chunk, example, ...). The last chunk is filled with examples of zeros."""
    return padded_to_multiple(batch, count).reshape(count, -1, *batch.shape[1:])


def join(chunks: Array, examples: int) -> Array:
    """Undoes `split`."""
    return chunks.reshape(-1, *chunks.shape[2:])[:examples]


def map_chunks(function: Callable[[Array], Array], batch: Array, count: int) -> Array:
    """`function(batch)`, computed in `count` chunks. Work that is the same for all chunks is done only once."""
    if count == 1:
        return function(batch)

    def loop(unused: Array) -> tuple[Array, Array]:
        return jax.lax.scan(lambda carry, chunk: (carry, function(chunk)), unused, split(batch, count))

    # XLA would fold and transform the kernels again for each chunk. JAX moves such work out of a loop when it
    # linearises the loop, so we ask for that, with respect to a number that nothing depends on.
    (_, outputs), _ = jax.linearize(loop, jnp.zeros(()))
    return join(outputs, len(batch))


def chunked_on_cpu(
    function: Callable[[Array, Any], Array], maps: Array, weights: Any, pixels: int = CHUNK_PIXELS
) -> Array:
    """`function(maps, weights)`, for layers that treat each example alone. A CPU takes them in chunks.

    A chunk has about so many `pixels` of `maps`.
    """
    if maps.dtype != jnp.float32 or chunk_count(maps, pixels) == 1:
        return function(maps, weights)

    def in_chunks(maps: Array, weights: Any) -> Array:
        return map_chunks(lambda chunk: function(chunk, weights), maps, chunk_count(maps, pixels))

    return jax.lax.platform_dependent(maps, weights, cpu=by_example(in_chunks), default=function)


def sum_over_chunks(function: Callable[..., Array], batches: Sequence[Array], count: int) -> Array:
    """`function(*batches)`, where that is a sum over examples to which one of zeros adds nothing."""
    if count == 1:
        return function(*batches)
    chunks = [split(batch, count) for batch in batches]
    zeros = jnp.zeros_like(jax.eval_shape(function, *(each[0] for each in chunks)))
    return jax.lax.scan(lambda total, chunk: (total + function(*chunk), None), zeros, chunks)[0]
