"""Running a function on the examples of a batch: on each device's own, or on one at a time."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array


def padded_to_multiple(x: Array, multiple: int) -> Array:
    """With examples of zeros added, up to a multiple."""
    return jnp.pad(x, [(0, -len(x) % multiple)] + [(0, 0)] * (x.ndim - 1))


def _sharing_devices() -> int:
    """How many devices share the batch."""
    mesh = jax.sharding.get_abstract_mesh()
    return math.prod(mesh.shape[axis] for axis in mesh.auto_axes)


def _mapped(function: Callable, in_specs: Any, out_specs: Any) -> Callable:
    axes = set(jax.sharding.get_abstract_mesh().auto_axes)
    return jax.shard_map(function, axis_names=axes, in_specs=in_specs, out_specs=out_specs, check_vma=False)


def by_example(function: Callable[..., Array]) -> Callable[..., Array]:
    """Runs `function(batch, *shared)` on each device's own examples, where XLA would gather the whole batch.

    The function must treat each example alone.
    """
    mesh = jax.sharding.get_abstract_mesh()
    if not mesh.auto_axes:
        return function

    def on_each_device(batch: Any, *shared: Any) -> Array:
        split, count = jax.P(mesh.auto_axes), len(jax.tree.leaves(batch)[0])
        mapped = _mapped(function, (split, *[jax.P()] * len(shared)), split)
        return mapped(jax.tree.map(lambda x: padded_to_multiple(x, _sharing_devices()), batch), *shared)[:count]

    return on_each_device


def summed_over_examples(function: Callable[..., Array]) -> Callable[..., Array]:
    """For a sum over examples, to which one of zeros adds nothing."""
    if not (axes := jax.sharding.get_abstract_mesh().auto_axes):
        return function
    mapped, count = _mapped(lambda *xs: jax.lax.psum(function(*xs), axes), jax.P(axes), jax.P()), _sharing_devices()
    return lambda *xs: mapped(*(padded_to_multiple(x, count) for x in xs))


def each(function: Any, *batched: Any) -> Any:
    """`jax.vmap`, but for a batch of one, whose matrix products a CPU runs faster without the extra axis."""
    if len(jax.tree.leaves(batched)[0]) > 1:
        return jax.vmap(function)(*batched)
    return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], batched)))


def in_turn(function: Callable[[Any, Any, Any], tuple[Array, Any]], inputs: Any, fixed: Any) -> Array:
    """The output of `function(inputs, fixed, None)`, with a gradient for `inputs`.

    Under `jax.vmap`, a CPU takes the examples one by one and computes each again for its gradient, so that large
    intermediate arrays stay in its cache. Beside its output the function returns any small arrays that would save it
    work that second time, when it gets them in place of None.
    """

    def output(inputs: Any, fixed: Any, kept: Any = None) -> Array:
        return function(inputs, fixed, kept)[0]

    def forward(inputs: Any, fixed: Any) -> tuple[Array, tuple]:
        result, kept = sequential_vmap(lambda inputs, fixed: function(inputs, fixed, None))(inputs, fixed)
        return result, (inputs, fixed, kept)

    def backward(saved: tuple, gradient: Array) -> Any:
        inputs, fixed, kept = saved
        return jax.vjp(lambda x: output(x, fixed, kept), inputs)[1](gradient)[0]

    looped = jax.custom_vjp(lambda inputs, fixed: forward(inputs, fixed)[0])
    looped.defvjp(forward, lambda saved, gradient: (sequential_vmap(backward)(saved, gradient), None))
    return jax.lax.platform_dependent(inputs, fixed, cpu=looped, default=output)
