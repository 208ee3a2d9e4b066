"""The point transformer layer (Zhao et al. 2021), as PyG's PointTransformerConv with an MLP for position and score.

`on_graph` runs it through jraph, on any graph. The dense form serves the complete graphs of all prefixes of a segment
at once, and shares their scores, which a list of edges cannot do.
"""

from functools import partial
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from jaxsurg.models.graph import Graph, attend
from jaxsurg.models.layers import uniform
from jaxsurg.ops.examples import in_turn
from jaxsurg.ops.fusion import relu
from jaxsurg.ops.precision import broadcast_like
from jaxsurg.ops.softmax import LEFT_OUT, Attended, softmax_sum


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


def prefix_masks(present: Bool[Array, "frame person"], prefixes: int) -> Bool[Array, "prefix node"]:
    """The nodes of each of the last `prefixes` prefixes. Each has one frame more than the one before."""
    has_frame = jnp.tri(len(present), dtype=bool)[-prefixes:]
    return (has_frame[..., None] & present[None]).reshape(prefixes, -1)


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
        inside = prefix_masks(present, graphs)[..., None, None]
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
    def _terms(self, nodes: Array) -> tuple[EdgeLayers, Terms, Array]:
        """The layers that act on edges, and what each node adds as a sender and as a receiver."""
        value, key, query = (
            self._dense(n, nodes.shape[-1], self.width, False)(nodes) for n in ("value", "key", "query")
        )
        layers = EdgeLayers(
            self._dense("place1", 3, self.hidden),
            self._dense("place2", self.hidden, self.width),
            self._dense("score1", self.width, self.hidden),
            self._dense("score2", self.hidden, self.width),
        )
        return layers, Terms(value, -layers.score_in(key, False)), layers.score_in(query, False)

    def __call__(
        self, nodes: Float[Array, "*prefix node c"], places: Float[Array, "node 3"], present: Array, prefixes: int
    ) -> Float[Array, "prefix node width"]:
        """The dense form, on the complete graphs of `prefix_masks(present, prefixes)`.

        They share the work on places and, if `nodes` have no axis for the prefix, on scores too.
        """
        chex.assert_shape(places, (present.size, 3))
        return in_turn(partial(_nested, prefixes), (*self._terms(nodes), places), present).astype(self.dtype)

    def on_graph(
        self, nodes: Float[Array, "*prefix node c"], places: Float[Array, "node 3"], graph: Graph, masks: Array
    ) -> Float[Array, "prefix node width"]:
        """The same through jraph. Each row of `masks` marks the nodes that send in one prefix."""
        chex.assert_shape(masks, (None, graph.node_count))
        layers, senders, receivers = self._terms(
            jnp.broadcast_to(nodes, (*masks.shape, nodes.shape[-1])).swapaxes(0, 1)
        )

        def score(edge: Terms, sender: dict, receiver: dict) -> Array:
            scores = layers.score(sender["terms"].hidden, receiver["query"], edge.hidden)
            return jnp.where(sender["sends"][..., None], scores, LEFT_OUT)

        outputs, _ = attend(
            graph,
            nodes={"terms": senders, "query": receivers, "sends": masks.T},
            edges=layers.along((places[graph.receivers] - places[graph.senders])[:, None]),
            score=score,
            message=lambda edge, sender, weight: (sender["terms"].message + edge.message) * weight.astype(self.dtype),
        )
        return outputs.swapaxes(0, 1)
