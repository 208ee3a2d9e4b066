"""The point transformer layer (Zhao et al. 2021), as PyG's PointTransformerConv with an MLP for position and score.

jraph defines it on any graph. The dense form serves complete graphs, and several nested ones at once.
"""

from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from jaxsurg.models.graph import Edges, attend
from jaxsurg.models.layers import uniform
from jaxsurg.ops.examples import in_turn
from jaxsurg.ops.precision import broadcast_like


class Terms(NamedTuple):
    """What a node or an edge adds to the message, and to the hidden layer of the score, which is linear in both."""

    message: Array
    hidden: Array


class Dense(NamedTuple):
    kernel: Array
    offset: Array | None

    def __call__(self, x: Array, biased: bool = True) -> Array:
        y = (x.reshape(-1, x.shape[-1]).astype(self.kernel.dtype) @ self.kernel).reshape(*x.shape[:-1], -1)
        return y + broadcast_like(self.offset, y) if biased and self.offset is not None else y


class EdgeLayers(NamedTuple):
    place_in: Dense
    place_out: Dense
    score_in: Dense
    score_out: Dense

    def along(self, offsets: Array) -> Terms:
        """Equation 4, of the receiver's place less the sender's."""
        return Terms(delta := self.place_out(nn.relu(self.place_in(offsets))), self.score_in(delta))

    def score(self, sender: Array, receiver: Array, edge: Array) -> Array:
        """Equation 3's gamma, for each channel. Its last bias is left out, since a softmax would take it away."""
        return self.score_out(nn.relu(sender + receiver + edge), False).astype(jnp.float32)


def _softmax_sum(scores: Array, values: Array, counted: Array) -> tuple[Array, Array]:
    """Over the first axis: the values weighted by a softmax of the scores, and the log of its denominator."""
    scores = scores + jnp.where(counted, 0, -1e30)
    most = jax.lax.stop_gradient(scores.max(0))
    total = (weights := jnp.exp(scores - most[None])).sum(0)
    return (weights * values).sum(0) / total, most + jnp.log(total)


def _nested(graphs: int, inputs: tuple[EdgeLayers, Terms, Array, Array], present: Array) -> Array:
    layers, senders, receivers, places = inputs
    edge, begun = layers.along(places[None] - places[:, None]), jnp.tri(len(present), dtype=bool)[-graphs:]

    def pairs(senders: Terms, receivers: Array) -> tuple[Array, Array]:
        """Axes are the sender, the receiver and the channel. A sum over the first adds whole blocks."""
        scores = layers.score(senders.hidden[:, None], receivers[None], edge.hidden)
        return scores, senders.message[:, None] + edge.message

    def whole(graph: tuple[Terms, Array, Array]) -> Array:
        scores, messages = pairs(*graph[:2])
        return _softmax_sum(scores, messages, graph[2])[0]

    if receivers.ndim == 3:
        inside = (begun[..., None] & present[None]).reshape(graphs, -1, 1, 1)
        return jax.lax.platform_dependent(
            (senders, receivers, inside), cpu=partial(jax.lax.map, whole), default=jax.vmap(whole)
        )
    # All graphs have the same scores, so each frame's people are summed once, and then each graph's frames.
    scores, messages = (x.reshape(*present.shape, *x.shape[1:]).swapaxes(0, 1) for x in pairs(senders, receivers))
    means, logs = _softmax_sum(scores, messages, present.T[..., None, None])
    return _softmax_sum(logs[:, None], means[:, None], (begun & present.any(1)[None]).T[..., None, None])[0]


class PointTransformer(nn.Module):
    width: int
    hidden: int
    dtype: DTypeLike = jnp.float32

    def _dense(self, name: str, inputs: int, outputs: int, bias: bool = True) -> Dense:
        kernel = self.param(f"{name}_kernel", uniform(inputs), (inputs, outputs)).astype(self.dtype)
        return Dense(kernel, self.param(f"{name}_bias", uniform(inputs), (outputs,)) if bias else None)

    @nn.compact
    def __call__(
        self,
        nodes: Float[Array, "*graphs n c"],
        places: Float[Array, "n 3"],
        present: Bool[Array, "frame person"] | None = None,
        graphs: int = 1,
        edges: Edges | None = None,
    ) -> Float[Array, "*graphs n width"]:
        """Give `edges`, or else which nodes are `present`, frame after frame.

        Then there are `graphs` complete graphs, each with a frame more than the one before, and the last with all.
        They share the work on places and, if `nodes` have no axis for the graph, on scores too.
        """
        value, key, query = (
            self._dense(n, nodes.shape[-1], self.width, False)(nodes) for n in ("value", "key", "query")
        )
        layers = EdgeLayers(
            self._dense("place1", 3, self.hidden),
            self._dense("place2", self.hidden, self.width),
            self._dense("score1", self.width, self.hidden),
            self._dense("score2", self.hidden, self.width),
        )
        senders, receivers = Terms(value, -layers.score_in(key, False)), layers.score_in(query, False)
        if edges is None:
            return in_turn(partial(_nested, graphs), (layers, senders, receivers, places), present).astype(self.dtype)
        return attend(
            (senders, receivers),
            layers.along(places[edges[1]] - places[edges[0]]),
            edges,
            lambda edge, sender, receiver: layers.score(sender[0].hidden, receiver[1], edge.hidden),
            lambda edge, sender, weight: (sender[0].message + edge.message) * weight.astype(self.dtype),
        )[0]
