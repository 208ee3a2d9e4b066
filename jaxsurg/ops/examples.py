"""Under a mesh, running a function on each device's share of the batch, where XLA would gather the whole batch."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array


def _filled(x: Array, multiple: int) -> Array:
    return jnp.pad(x, [(0, -len(x) % multiple)] + [(0, 0)] * (x.ndim - 1))


def by_example(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """For a function that treats each example alone."""
    if not (axes := (mesh := jax.sharding.get_abstract_mesh()).auto_axes):
        return function
    mapped = jax.shard_map(function, in_specs=jax.P(axes), out_specs=jax.P(axes))
    return lambda x: mapped(_filled(x, mesh.size))[: len(x)]


def summed_over_examples(function: Callable[..., Array]) -> Callable[..., Array]:
    """For a sum over examples, to which one of zeros adds nothing."""
    if not (axes := (mesh := jax.sharding.get_abstract_mesh()).auto_axes):
        return function
    mapped = jax.shard_map(
        lambda *xs: jax.lax.psum(function(*xs), axes), in_specs=jax.P(axes), out_specs=jax.P(), check_vma=False
    )
    return lambda *xs: mapped(*(_filled(x, mesh.size) for x in xs))
