"""Batch norm in training, in the fewest passes over the activations."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array


def _channel_mean(x: Array) -> Array:
    return x.mean(tuple(range(x.ndim - 1)))


def _per_channel(values: Array, like: Array) -> Array:
    return jnp.broadcast_to(values, like.shape)


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def batch_norm(x: Array, scale: Array, bias: Array, epsilon: float) -> tuple[Array, Array, Array]:
    """Normalises over all but the last axis. Also returns the mean and variance, which carry no gradient."""
    return _forward(x, scale, bias, epsilon)[0]


def _forward(x: Array, scale: Array, bias: Array, epsilon: float) -> tuple[tuple[Array, Array, Array], tuple]:
    wide = x.astype(jnp.float32)
    mean = _channel_mean(wide)
    var = jnp.maximum(_channel_mean(wide * wide) - mean * mean, 0)
    inverse = jax.lax.rsqrt(var + epsilon)
    gain = scale * inverse
    y = wide * _per_channel(gain, x) + _per_channel(bias - mean * gain, x)
    return (y.astype(x.dtype), mean, var), (x, mean, inverse, gain)


def _backward(epsilon: float, saved: tuple, gradients: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    x, mean, inverse, gain = saved
    wide, dy, count = x.astype(jnp.float32), gradients[0].astype(jnp.float32), x.size // x.shape[-1]
    mean_dy = _channel_mean(dy)
    along = (_channel_mean(dy * wide) - mean * mean_dy) * inverse
    slope = gain * along * inverse
    dx = dy * _per_channel(gain, x) - wide * _per_channel(slope, x) + _per_channel(mean * slope - gain * mean_dy, x)
    return dx.astype(x.dtype), along * count, mean_dy * count


batch_norm.defvjp(_forward, _backward)
