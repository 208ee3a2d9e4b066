"""Telling XLA's CPU compiler what to keep in memory.

It fuses a cheap operation into each of its users, however many there are and however long the chain before it is. A
residual network's sums would be computed again in every later block.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array


@jax.jit
def stored_on_cpu(arrays: Any) -> Any:
    """The same arrays, which a CPU computes once and writes to memory."""
    return jax.lax.platform_dependent(arrays, cpu=jax.lax.optimization_barrier, default=lambda same: same)


@jax.custom_vjp
def stored_both_ways(x: Array) -> Array:
    """`stored_on_cpu` for an array and for its gradient, such as the running sum of residual layers."""
    return stored_on_cpu(x)


stored_both_ways.defvjp(lambda x: (stored_on_cpu(x), None), lambda _, gradient: (stored_on_cpu(gradient),))


@jax.custom_vjp
def relu(x: Array) -> Array:
    """A ReLU whose gradient reads only its output, which the next layer needs in any case."""
    return jnp.maximum(x, 0)


def _forward(x: Array) -> tuple[Array, Array]:
    y = stored_on_cpu(jnp.maximum(x, 0))
    return y, y


def _backward(y: Array, gradient: Array) -> tuple[Array]:
    return (stored_on_cpu(jnp.where(y > 0, gradient, 0)),)


relu.defvjp(_forward, _backward)
