"""Small layers that the models share."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxsurg.ops.dropout import dropout_scale
from jaxsurg.ops.precision import broadcast_like

ABSENT_LOGIT = -1e4


def dropout_factors(module: nn.Module, rate: float, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Dropout's factors if `module` was given a "dropout" key, and otherwise ones. Outside training, pass 0."""
    if rate and module.has_rng("dropout"):
        return dropout_scale(module.make_rng("dropout"), rate, shape, dtype)
    return jnp.ones(shape, dtype)


def dropout(module: nn.Module, rate: float, x: Array) -> Array:
    """Drops values of `x` in training."""
    return x * dropout_factors(module, rate, x.shape, x.dtype)


def uniform(fan_in: int) -> nn.initializers.Initializer:
    """PyTorch's default for weights, which the published recipes assume."""
    return lambda key, shape, dtype=jnp.float32: (
        nn.initializers.uniform(2 / fan_in**0.5)(key, shape, dtype) - 1 / fan_in**0.5
    )


class _Dense(nn.Module):
    """As `nn.Dense`, which in half precision would also sum its bias's gradient in half precision."""

    width: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", uniform(x.shape[-1]), (x.shape[-1], self.width))
        y = x.astype(self.dtype) @ kernel.astype(self.dtype)
        return y + broadcast_like(self.param("bias", nn.initializers.zeros, (self.width,)), y)


class Linear(nn.Module):
    """A dense layer."""

    width: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return _Dense(self.width, self.dtype, name="dense")(x)


class Classifier(nn.Module):
    """A linear classifier in float32 with more logits than a member has classes.

    Folds may know different numbers of classes and still share a program. Spare logits are masked, and the kernel
    has the class first so that its initial values do not depend on the padding.
    """

    @nn.compact
    def __call__(self, x: Float[Array, "t c"], class_mask: Array) -> Float[Array, "t classes"]:
        kernel = self.param("kernel", uniform(x.shape[-1]), (len(class_mask), x.shape[-1]))
        bias = self.param("bias", nn.initializers.zeros, (len(class_mask),))
        return jnp.where(class_mask[None], x.astype(jnp.float32) @ kernel.T + bias[None], ABSENT_LOGIT)


class Head(nn.Module):
    """A classifier after any hidden layers, with dropout before each."""

    rate: float
    hidden: tuple[int, ...] = ()

    @nn.compact
    def __call__(self, x: Float[Array, "b c"], class_mask: Array) -> Float[Array, "b classes"]:
        for width in self.hidden:
            x = nn.relu(Linear(width)(dropout(self, self.rate, x)))
        return Classifier()(dropout(self, self.rate, x), class_mask)


class FromClasses(nn.Module):
    """A linear layer on the probabilities of some logits. As in `Classifier`, spare classes change nothing."""

    width: int

    @nn.compact
    def __call__(self, logits: Float[Array, "t classes"]) -> Float[Array, "t width"]:
        return nn.softmax(logits) @ self.param("kernel", uniform(1), (logits.shape[1], self.width))


def attention(query: Array, key: Array, value: Array, allowed: Array | None = None) -> Array:
    """One head, on arrays of (batch, token, channel). `allowed` is (batch, query or 1, key)."""
    scores = jnp.einsum("bqc,bkc->bqk", query, key).astype(jnp.float32) / key.shape[2] ** 0.5
    weights = nn.softmax(scores if allowed is None else jnp.where(allowed, scores, -1e30))
    return jnp.einsum("bqk,bkc->bqc", weights.astype(value.dtype), value)
