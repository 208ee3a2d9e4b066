"""LSTM, bidirectional LSTM and GRU."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurg.models.baselines.base import Baseline, register
from jaxsurg.models.layers import Classifier, dropout
from jaxsurg.models.streaming import STREAM, is_streaming
from jaxsurg.models.temporal import LSTM


@register("lstm")
class Forward(Baseline):
    causal = keeps_state = True
    sizes, has_one_stage = ("width", "layers", "dropout"), True

    def _layer(self, x: Array, valid: Array) -> Array:
        return LSTM(self.config.width)(x)

    @nn.compact
    def __call__(self, x: Array, valid: Array, class_mask: Array) -> list[Array]:
        for _ in range(self.config.layers):
            x = dropout(self, self.config.dropout, self._layer(x, valid))
        return [Classifier()(x, class_mask)]


@register("bilstm")
class Bidirectional(Forward):
    causal = False
    sizes, has_one_stage = Forward.sizes, True

    def _layer(self, x: Array, valid: Array) -> Array:
        backwards = (valid.sum() - 1 - jnp.arange(len(x))) % len(x)  # The padding stays at the end.
        return jnp.hstack([LSTM(self.config.width)(x), LSTM(self.config.width)(x[backwards])[backwards]])


@register("gru")
class Gated(Forward):
    keeps_state = True
    sizes, has_one_stage = Forward.sizes, True

    def _layer(self, x: Array, valid: Array) -> Array:
        cell = nn.GRUCell(self.config.width)
        layer, x = nn.RNN(cell, return_carry=True, unroll=4), x.astype(jnp.float32)
        if not is_streaming(self):
            return jnp.asarray(layer(x)[1])
        state = self.variable(STREAM, f"state of {cell.name}", jnp.zeros, self.config.width)
        state.value, outputs = layer(x, initial_carry=state.value)
        return jnp.asarray(outputs)
