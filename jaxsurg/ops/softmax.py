"""Attention's weighted sum, for scores that differ from channel to channel, so that it is no matrix product."""

from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurg.ops.fusion import stored_on_cpu

LEFT_OUT = -1e30
MOST_SLICES = 64


class Attended(NamedTuple):
    mean: Array
    """Of the values, weighted by a softmax of the scores."""
    log_total: Array
    """The log of that softmax's denominator."""


def _masked(scores: Array, counted: Array) -> Array:
    return scores + jnp.where(counted, 0, LEFT_OUT)


def _reduced(operation: Any, x: Array) -> Array:
    """By `jnp.add` or `jnp.maximum`, over the first axis.

    A CPU combines slices several times as fast as it runs XLA's reduction.
    """

    def by_slices(x: Array) -> Array:
        return jax.lax.optimization_barrier(reduce(operation, [x[i] for i in range(len(x))]))

    if len(x) > MOST_SLICES:
        return operation.reduce(x, 0)
    return jax.lax.platform_dependent(x, cpu=by_slices, default=lambda x: operation.reduce(x, 0))


@jax.jit
def _attend(scores: Array, values: Array, counted: Array) -> Attended:
    scores = _masked(scores, counted)
    most = _reduced(jnp.maximum, scores)
    weights = stored_on_cpu(jnp.exp(scores - most[None]))
    total = _reduced(jnp.add, weights)
    return Attended(_reduced(jnp.add, weights * values) / total, most + jnp.log(total))


@jax.custom_vjp
def _with_gradient(scores: Array, values: Array, counted: Array, result: Attended) -> Attended:
    return result


def _backward(saved: tuple, gradient: Attended) -> tuple[Array, Array, None, None]:
    """With the result at hand, the weights take one pass, and the gradient needs no sum."""
    scores, values, counted, result = saved
    weights = stored_on_cpu(jnp.exp(_masked(scores, counted) - result.log_total[None]))
    d_scores = weights * (values * gradient.mean[None] + (gradient.log_total - result.mean * gradient.mean)[None])
    return stored_on_cpu(d_scores), weights * gradient.mean[None], None, None


_with_gradient.defvjp(lambda *arguments: (arguments[-1], arguments), _backward)


def softmax_sum(scores: Array, values: Array, counted: Array, known: Attended | None = None) -> Attended:
    """Over the first axis, of which only the `counted` places take part. The three are broadcast together.

    If the result is `known` from an earlier call, it is not computed again, and still has its gradient.
    """
    shape = jnp.broadcast_shapes(scores.shape, values.shape, counted.shape)
    scores, values = (jnp.broadcast_to(x.astype(jnp.float32), shape) for x in (scores, values))
    if known is None:
        known = _attend(*jax.lax.stop_gradient((scores, values)), counted)
    return _with_gradient(scores, values, counted, known)
