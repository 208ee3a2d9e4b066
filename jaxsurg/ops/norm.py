"""Batch norm in training, in the fewest passes over the activations."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurg.ops.examples import summed_over_examples
from jaxsurg.ops.pool import max_pool_with_argmax, unpool


class _Saved(NamedTuple):
    """What the gradient needs of the forward pass."""

    x: Array
    mean: Array
    inverse_deviation: Array
    gain: Array
    pooled: Array | None
    argmax: Array | None


def _channel_sums(first: Array, second: Array) -> tuple[Array, Array]:
    """The sums of two arrays over all but their last axis."""
    axes = tuple(range(first.ndim - 1))

    def separately(first: Array, second: Array) -> Any:
        return first.sum(axes), second.sum(axes)

    def together(first: Array, second: Array) -> Any:
        # A GPU takes a long sum in two kernels, and in one reduction the two sums share both.
        return jax.lax.reduce((first, second), (0.0, 0.0), lambda a, b: (a[0] + b[0], a[1] + b[1]), axes)

    return jax.lax.platform_dependent(first, second, cuda=summed_over_examples(together), default=separately)


def _per_channel(values: Array, like: Array) -> Array:
    return jnp.broadcast_to(values, like.shape)


@partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def _batch_norm(x: Array, scale: Array, bias: Array, epsilon: float, pool: bool) -> tuple[Array, Array, Array]:
    return _forward(x, scale, bias, epsilon, pool)[0]


@partial(jax.jit, static_argnames=("epsilon", "pool"))
def batch_norm(x: Array, scale: Array, bias: Array, epsilon: float, pool: bool = False) -> tuple[Array, Array, Array]:
    """Normalises over all but the last axis. Also returns the mean and variance, which carry no gradient.

    With `pool`, ResNet's max pool follows. Normalising keeps or reverses the order of a channel's values, so the pool
    can come first, and then only a quarter of the values need to be normalised.
    """
    return _batch_norm(x, scale, bias, epsilon, pool)


def _forward(x: Array, scale: Array, bias: Array, epsilon: float, pool: bool) -> tuple[tuple, _Saved]:
    wide, count = x.astype(jnp.float32), x.size // x.shape[-1]
    total, squares = _channel_sums(wide, wide * wide)
    mean = total / count
    var = jnp.maximum(squares / count - mean * mean, 0)
    inverse_deviation = jax.lax.rsqrt(var + epsilon)
    gain = scale * inverse_deviation
    pooled = argmax = None
    if pool:
        signs = jnp.where(scale < 0, -1, 1).astype(x.dtype)
        pooled, argmax = max_pool_with_argmax((x * _per_channel(signs, x)).reshape(-1, *x.shape[-3:]))
        pooled = (pooled * _per_channel(signs, pooled)).reshape(*x.shape[:-3], *pooled.shape[1:])
        wide = pooled.astype(jnp.float32)
    y = wide * _per_channel(gain, wide) + _per_channel(bias - mean * gain, wide)
    return (y.astype(x.dtype), mean, var), _Saved(x, mean, inverse_deviation, gain, pooled, argmax)


def _backward(epsilon: float, pool: bool, saved: _Saved, gradients: tuple) -> tuple[Array, Array, Array]:
    x, mean, inverse_deviation, gain, pooled, argmax = saved
    dy, count = gradients[0].astype(jnp.float32), x.size // x.shape[-1]
    normalised_input = x if pooled is None else pooled
    d_bias, products = _channel_sums(dy, dy * normalised_input.astype(jnp.float32))
    d_scale = (products - mean * d_bias) * inverse_deviation
    if argmax is not None:
        dy = unpool(argmax, gradients[0].reshape(argmax.shape)).astype(jnp.float32)
    # Each value also moves the mean and the variance, which gives a constant term and one in proportion to the value.
    slope = gain * inverse_deviation * d_scale / count
    constant = mean * slope - gain * d_bias / count
    wide = x.reshape(dy.shape).astype(jnp.float32)
    dx = dy * _per_channel(gain, dy) - wide * _per_channel(slope, dy) + _per_channel(constant, dy)
    return dx.astype(x.dtype).reshape(x.shape), d_scale, d_bias


_batch_norm.defvjp(_forward, _backward)
