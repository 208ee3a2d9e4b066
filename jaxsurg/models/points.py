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
from jaxsurg.ops.fusion import relu
from jaxsurg.ops.precision import broadcast_like
from jaxsurg.ops.softmax import Attended, softmax_sum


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
        return self.score_out(relu(sender + receiver + edge), False).astype(jnp.float32)


def _nested(
    graphs: int, inputs: tuple[EdgeLayers, Terms, Array, Array], present: Array, known: Attended | None
) -> tuple[Array, Attended]:
    """The nodes of each graph after attention, and the costly sum behind them, which a second call takes as `known`."""
    layers, senders, receivers, places = inputs
    edge, begun = layers.along(places[None] - places[:, None]), jnp.tri(len(present), dtype=bool)[-graphs:]

    def pairs(senders: Terms, receivers: Array) -> tuple[Array, Array]:
        """Axes are the sender, the receiver and the channel. A sum over the first adds whole blocks."""
        scores = layers.score(senders.hidden[:, None], receivers[None], edge.hidden)
        return scores, senders.message[:, None] + edge.message

    def whole(graph: tuple[Terms, Array, Array, Attended | None]) -> Attended:
        return softmax_sum(*pairs(*graph[:2]), *graph[2:])

    if receivers.ndim == 3:
        inside = (begun[..., None] & present[None]).reshape(graphs, -1, 1, 1)
        one_by_one = partial(jax.lax.map, jax.checkpoint(whole, prevent_cse=False))
        each = jax.lax.platform_dependent((senders, receivers, inside, known), cpu=one_by_one, default=jax.vmap(whole))
        return each.mean, each
    # All graphs have the same scores, so each frame's people are summed once, and then each graph's frames.
    scores, messages = (x.reshape(*present.shape, *x.shape[1:]).swapaxes(0, 1) for x in pairs(senders, receivers))
    frames = softmax_sum(scores, messages, present.T[..., None, None], known)
    counted = (begun & present.any(1)[None]).T[..., None, None]
    return softmax_sum(frames.log_total[:, None], frames.mean[:, None], counted).mean, frames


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
