"""What lets one causal module run on a whole sequence, or a step at a time: the "stream" collection of variables."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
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


def recent_mean(module: nn.Module, name: str, x: Array, counted: Array, steps: int) -> tuple[Array, Array]:
    """The mean over the `counted` steps among each time's last `steps`, and how many those are."""
    marked = jnp.concatenate([jnp.where(counted[:, None], x, 0), counted[:, None].astype(x.dtype)], 1)
    sums = jax.lax.reduce_window(
        with_past(module, name, marked, steps - 1), 0.0, jax.lax.add, (steps, 1), (1, 1), "VALID"
    )
    return sums[:, :-1] / jnp.maximum(sums[:, -1:], 1), sums[:, -1]


def local_mean(module: nn.Module, name: str, x: Array, counted: Array, steps: int | None) -> Array:
    """The `recent_mean` or, if `steps` is None, one row with the mean over the whole sequence."""
    if steps:
        return recent_mean(module, name, x, counted, steps)[0]
    return x.sum(0, keepdims=True, where=counted[:, None]) / jnp.maximum(counted.sum(), 1)


def local_change(module: nn.Module, name: str, x: Array, present: Array, causal: bool) -> Array:
    """The change since two steps ago if `causal`, and otherwise between the steps either side. Beside a gap it is 0."""
    if causal:
        x, present = with_past(module, name, x, 2), with_past(module, f"{name}_present", present, 2)
    else:
        x, present = jnp.pad(x, [(1, 1), (0, 0)]), jnp.pad(present, 1)
    return jnp.where((present[2:] & present[:-2])[:, None], x[2:] - x[:-2], 0)


def steps_since(module: nn.Module, name: str, is_event: Array) -> Array:
    """How many steps ago the last event was, which is 0 at an event. Before any, it counts from the start."""
    kept = module.variable(STREAM, name, jnp.zeros, (), jnp.int32) if is_streaming(module) else None
    steps = jnp.arange(1, len(is_event) + 1)
    counts = steps - jax.lax.cummax(jnp.where(is_event, steps, 0 if kept is None else -kept.value))
    if kept is not None:
        kept.value = counts[-1]
    return counts


def run_lengths(module: nn.Module, is_true: Array, causal: bool) -> Array:
    """At each step that is true, how many in a row are. If `causal`, only those so far count."""
    so_far = steps_since(module, "run_length", ~is_true)
    if causal:
        return so_far
    return jnp.where(is_true, so_far + steps_since(module, "steps_to_come", ~is_true[::-1])[::-1] - 1, 0)


def longest_run(is_true: np.ndarray) -> int:
    """The largest of the `run_lengths`, on the host."""
    breaks = np.flatnonzero(~np.concatenate([[False], is_true, [False]]))
    return int(np.diff(breaks).max()) - 1


def last_usable(module: nn.Module, name: str, x: Array, is_usable: Array) -> Array:
    """At each step, the latest row of `x` that is usable. Before the first, that is zeros."""
    rows = with_past(module, name, x, 1)
    held = rows[jax.lax.cummax(jnp.where(is_usable, jnp.arange(1, len(x) + 1), 0))]
    if is_streaming(module):
        module.put_variable(STREAM, name, held[-1:])
    return held


def _stacked_shifts(padded: Array, length: int, spacing: int = 1) -> Array:
    return jnp.stack([padded[shift : shift + length] for shift in range(0, len(padded) - length + 1, spacing)], 1)


def recent(x: Array, steps: int, after: int = 0) -> Array:
    """(time, step, ...): at each time, the `steps` up to it and then `after` more, with zeros outside the sequence."""
    return _stacked_shifts(jnp.pad(x, [(steps - 1, after)] + [(0, 0)] * (x.ndim - 1)), len(x))


def remembered(module: nn.Module, name: str, x: Array, steps: int, spacing: int = 1) -> Array:
    """As `recent`, of every `spacing`th step. In a stream, `module` keeps the earlier steps under `name`."""
    return _stacked_shifts(with_past(module, name, x, (steps - 1) * spacing), len(x), spacing)
