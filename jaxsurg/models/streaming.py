"""What lets one causal module run on a whole sequence, or a step at a time: the "stream" collection of variables."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

STREAM = "stream"


def streams(module: nn.Module) -> bool:
    return module.is_mutable_collection(STREAM) and not module.is_initializing()


def with_past(module: nn.Module, name: str, x: Array, steps: int) -> Array:
    """`x` after the `steps` before it. Those are zeros at first, and in a stream what the earlier calls left."""
    if not streams(module):
        return jnp.pad(x, [(steps, 0)] + [(0, 0)] * (x.ndim - 1))
    kept = module.variable(STREAM, name, jnp.zeros, (steps, *x.shape[1:]), x.dtype)
    joined = jnp.concatenate([kept.value, x])
    kept.value = joined[len(x) :]
    return joined


def recent(x: Array, steps: int, after: int = 0) -> Array:
    """(time, step, ...): at each time, the `steps` up to it and then `after` more, with zeros outside the sequence."""
    padded = jnp.pad(x, [(steps - 1, after)] + [(0, 0)] * (x.ndim - 1))
    return jnp.stack([padded[i : i + len(x)] for i in range(steps + after)], 1)
