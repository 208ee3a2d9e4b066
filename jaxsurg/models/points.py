"""The point transformer layer (Zhao et al. 2021), as PyG's PointTransformerConv with an MLP for position and score.

jraph defines it on any graph. The dense form serves complete graphs, and several nested ones at once.
"""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from jaxsurg.models.graph import Edges, attend
from jaxsurg.models.layers import uniform


class Terms(NamedTuple):
    """What a node or an edge adds to the message, and to the hidden layer of the score, which is linear in both."""

    message: Array
    hidden: Array


def _softmax_sum(scores: Array, values: Array, counted: Array) -> tuple[Array, Array]:
    """Over the first axis: the values weighted by a softmax of the scores, and the log of its denominator."""
    scores = jnp.where(counted, scores, -1e30)
    most = jax.lax.stop_gradient(scores.max(0))
    total = (weights := jnp.exp(scores - most[None])).sum(0)
    return (weights * values).sum(0) / total, most + jnp.log(total)


class PointTransformer(nn.Module):
    width: int
    hidden: int
    dtype: DTypeLike = jnp.float32

    def _dense(self, name: str, inputs: int, outputs: int, bias: bool = True) -> Callable[..., Array]:
        kernel = self.param(f"{name}_kernel", uniform(inputs), (inputs, outputs)).astype(self.dtype)
        offset = self.param(f"{name}_bias", uniform(inputs), (outputs,)).astype(self.dtype) if bias else None

        def apply(x: Array, biased: bool = True) -> Array:
            y = (x.reshape(-1, inputs).astype(self.dtype) @ kernel).reshape(*x.shape[:-1], outputs)
            return y + jnp.broadcast_to(offset, y.shape) if biased and offset is not None else y

        return apply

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
        place_in, place_out = self._dense("place1", 3, self.hidden), self._dense("place2", self.hidden, self.width)
        score_in = self._dense("score1", self.width, self.hidden)
        score_out = self._dense("score2", self.hidden, self.width)
        senders, receivers = Terms(value, -score_in(key, False)), score_in(query, False)

        def along(offsets: Array) -> Terms:
            """Equation 4, of the receiver's place less the sender's."""
            return Terms(delta := place_out(nn.relu(place_in(offsets))), score_in(delta))

        def score(sender: Array, receiver: Array, edge: Array) -> Array:
            """Equation 3's gamma, for each channel."""
            return score_out(nn.relu(sender + receiver + edge)).astype(jnp.float32)

        if edges is not None:
            return attend(
                (senders, receivers),
                along(places[edges[1]] - places[edges[0]]),
                edges,
                lambda edge, sender, receiver: score(sender[0].hidden, receiver[1], edge.hidden),
                lambda edge, sender, weight: (sender[0].message + edge.message) * weight.astype(self.dtype),
            )[0]
        assert present is not None
        # Axes are the sender, the graph, the receiver and the channel. A sum over the first adds whole blocks.
        edge = Terms(*(x[:, None] for x in along(places[None] - places[:, None])))
        senders, receivers = jax.tree.map(lambda x: x.reshape(-1, *x.shape[-2:]), (senders, receivers))
        senders = Terms(*(x.swapaxes(0, 1)[:, :, None] for x in senders))
        scores, messages = score(senders.hidden, receivers[None], edge.hidden), senders.message + edge.message
        begun = jnp.tri(len(present), dtype=bool)[-graphs:].T
        if nodes.ndim == 3:
            inside = (begun[:, None] & present[..., None]).reshape(-1, graphs)
            return _softmax_sum(scores, messages, inside[..., None, None])[0].astype(self.dtype)
        # All graphs have the same scores, so each frame's people are summed once, and then each graph's frames.
        scores, messages = (x.reshape(*present.shape, *x.shape[2:]).swapaxes(0, 1) for x in (scores, messages))
        means, logs = _softmax_sum(scores, messages, present.T[..., None, None])
        return _softmax_sum(logs[:, None], means[:, None], (begun & present.any(1)[:, None])[..., None, None])[
            0
        ].astype(self.dtype)
