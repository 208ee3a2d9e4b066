"""LSTM, bidirectional LSTM and GRU."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurg.models.baselines.base import Baseline, register
from jaxsurg.models.layers import Classifier, dropout
from jaxsurg.models.temporal import LSTM


@register("lstm")
class Forward(Baseline):
    causal = True

    def _layer(self, x: Array, valid: Array) -> Array:
        return LSTM(self.config.width)(x)

    @nn.compact
    def __call__(self, x: Array, valid: Array, known: Array) -> list[Array]:
        for _ in range(self.config.layers):
            x = dropout(self, self.config.dropout, self._layer(x, valid))
        return [Classifier()(x, known)]


@register("bilstm")
class Bidirectional(Forward):
    causal = False

    def _layer(self, x: Array, valid: Array) -> Array:
        backwards = (valid.sum() - 1 - jnp.arange(len(x))) % len(x)  # The padding stays at the end.
        return jnp.hstack([LSTM(self.config.width)(x), LSTM(self.config.width)(x[backwards])[backwards]])


@register("gru")
class Gated(Forward):
    def _layer(self, x: Array, valid: Array) -> Array:
        return jnp.asarray(nn.RNN(nn.GRUCell(self.config.width), unroll=4)(x.astype(jnp.float32)))
