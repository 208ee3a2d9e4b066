"""What lets one causal module run on a whole sequence, or a step at a time: the "stream" collection of variables."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

STREAM = "stream"


def is_streaming(module: nn.Module) -> bool:
    return module.is_mutable_collection(STREAM) and not module.is_initializing()


def with_past(module: nn.Module, name: str, x: Array, steps: int) -> Array:
    """`x` after the `steps` before it. Those are zeros at first, and in a stream what the earlier calls left."""
    if not is_streaming(module):
        return jnp.pad(x, [(steps, 0)] + [(0, 0)] * (x.ndim - 1))
    kept = module.variable(STREAM, name, jnp.zeros, (steps, *x.shape[1:]), x.dtype)
    joined = jnp.concatenate([kept.value, x])
    kept.value = joined[len(x) :]
    return joined


def _stacked_shifts(padded: Array, length: int) -> Array:
    return jnp.stack([padded[shift : shift + length] for shift in range(len(padded) - length + 1)], 1)


def recent(x: Array, steps: int, after: int = 0) -> Array:
    """(time, step, ...): at each time, the `steps` up to it and then `after` more, with zeros outside the sequence."""
    return _stacked_shifts(jnp.pad(x, [(steps - 1, after)] + [(0, 0)] * (x.ndim - 1)), len(x))


def remembered(module: nn.Module, name: str, x: Array, steps: int) -> Array:
    """As `recent`. In a stream, `module` keeps the earlier steps under `name`."""
    return _stacked_shifts(with_past(module, name, x, steps - 1), len(x))
