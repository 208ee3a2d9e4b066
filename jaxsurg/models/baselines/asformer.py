"""ASFormer (Yi et al. 2021): dilated convolutions and attention in windows that double, with refining decoders."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array

from jaxsurg.models.baselines.base import Baseline, register
from jaxsurg.models.layers import Classifier, FromClasses, Linear, attention, dropout, uniform
from jaxsurg.models.temporal import dilated_reach
from jaxsurg.ops.conv import conv1d
from jaxsurg.ops.fusion import stored_both_ways


def _in_blocks(query: Array, key: Array, value: Array, valid: Array, size: int) -> Array:
    """Each block of `size` steps attends to itself and to half a block on either side."""
    spare, half = -len(query) % size, size // 2

    def blocks(x: Array, margin: int) -> Array:
        x = jnp.pad(x, [(size, size + spare)] + [(0, 0)] * (x.ndim - 1)).reshape(-1, size, *x.shape[1:])
        return jnp.concatenate([x[:-2, size - margin :], x[1:-1], x[2:, :margin]], 1)

    found = attention(blocks(query, 0), blocks(key, half), blocks(value, half), blocks(valid, half)[:, None])
    return found.reshape(-1, value.shape[1])[: len(query)]


class Layer(nn.Module):
    size: int
    weight: float
    dropout: float
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, encoded: Array | None, valid: Array) -> Array:
        width, inside = x.shape[1], valid[:, None]
        kernel = self.param("kernel", uniform(3 * width), (3, width, 1, width)).astype(x.dtype)
        y = nn.relu(conv1d(jnp.where(inside, x, 0), kernel, self.size))
        normed = jax.nn.standardize(y.astype(jnp.float32), 0, where=inside)
        query, key, value = (
            Linear(width // 2, self.dtype)(z) for z in (normed, normed, normed if encoded is None else encoded)
        )
        y += self.weight * Linear(width, self.dtype)(nn.relu(_in_blocks(query, key, value, valid, self.size)))
        return stored_both_ways(x + dropout(self, self.dropout, Linear(width, self.dtype)(y)))


@register("asformer")
class ASFormer(Baseline):
    sizes = ("width", "layers", "stages", "dropout")

    @property
    def reach(self) -> int:
        return 2 * self.config.stages * dilated_reach(self.config.layers)  # Attention sees as far as a convolution.

    @nn.compact
    def __call__(self, x: Array, valid: Array, class_mask: Array) -> list[Array]:
        c, stages, encoded = self.config, list[Array](), None
        for stage in range(c.stages):
            x = (FromClasses(c.width)(stages[-1]) if stages else Linear(c.width)(x)).astype(self.dtype)
            for layer in range(c.layers):
                x = Layer(2**layer, math.exp(-3 * max(stage - 1, 0)), c.dropout, self.dtype)(x, encoded, valid)
            encoded = x
            stages.append(Classifier()(x, class_mask))
        return stages
