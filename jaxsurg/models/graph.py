"""Graph layers on jraph: attention (Velickovic et al. 2018), GCN and RGCN.

A sequence has the same small graph at every time step. So jraph is given that one graph, and time is an axis of each
node's features.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxsurg.models.layers import Linear, dropout_factors
from jaxsurg.ops.precision import broadcast_like


class Graph(NamedTuple):
    """The edges of a graph, which are known when a program is compiled."""

    senders: np.ndarray
    receivers: np.ndarray
    node_count: int

    @classmethod
    def of_links(cls, links: np.ndarray) -> "Graph":
        """From a matrix that marks each (receiver, sender). The edges are sorted by receiver."""
        receivers, senders = links.nonzero()
        return cls(senders, receivers, len(links))

    @classmethod
    def complete(cls, node_count: int) -> "Graph":
        """Every node sends to every node, itself included."""
        return cls.of_links(np.ones((node_count, node_count), bool))

    @property
    def is_regular(self) -> bool:
        """Whether all nodes receive equally many edges, which are sorted by receiver."""
        degree = len(self.receivers) // self.node_count
        return np.array_equal(self.receivers, np.arange(self.node_count).repeat(degree))

    def holding(self, nodes: Any, edges: Any = None) -> jraph.GraphsTuple:
        sizes = np.array([self.node_count]), np.array([len(self.senders)])
        return jraph.GraphsTuple(nodes, edges, self.receivers, self.senders, None, *sizes)


def attend(graph: Graph, nodes: Any, edges: Any, score: Callable, message: Callable) -> tuple[Array, Array]:
    """The sum of the messages that each node receives, and their weights: a softmax of the scores of its edges.

    `nodes` and `edges` are trees of what each holds. The functions are `score(edge, sender, receiver)` and
    `message(edge, sender, weight)`.
    """

    def by_receiver(x: Array) -> Array:
        return x.reshape(graph.node_count, -1, *x.shape[1:])

    # In a regular graph a node's edges are one row of a reshaped array, which is faster than jraph's scatters.
    reshaped_segments = {
        "attention_normalize_fn": lambda scores, *_, **__: nn.softmax(by_receiver(scores), 1).reshape(scores.shape),
        "aggregate_edges_for_nodes_fn": lambda messages, *_: by_receiver(messages).sum(1),
    }
    network = jraph.GraphNetwork(
        update_edge_fn=lambda edge, sender, *_: (edge, sender),
        attention_logit_fn=lambda held, sender, receiver, _: score(held[0], sender, receiver),
        attention_reduce_fn=lambda held, weight: (message(*held, weight), weight),
        update_node_fn=lambda _, __, received, ___: received[0],
        **(reshaped_segments if graph.is_regular else {}),
    )
    result = network(graph.holding(nodes, edges))
    return result.nodes, result.edges[1]


class GraphAttention(nn.Module):
    """GRAD's equation 7 with the standard update, since its equation 6 feeds one node into all four terms."""

    width: int
    heads: int
    dropout: float
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, nodes: Float[Array, "node time channel"], graph: Graph
    ) -> tuple[Float[Array, "node time width"], Float[Array, "edge time head"]]:
        """The new nodes, and each head's attention along each edge."""
        chex.assert_shape(nodes, (graph.node_count, None, None))
        count, steps, channels = nodes.shape
        glorot = nn.initializers.glorot_uniform()
        kernel = self.param("kernel", glorot, (channels, self.width))
        score_vectors = self.param("attend", glorot, (2, self.heads, self.width // self.heads))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))

        nodes = nodes.astype(self.dtype)
        values = (nodes @ kernel.astype(self.dtype)).reshape(count, steps, self.heads, -1)
        # a.(Wx) is taken as (aW).x, which turns a reduction over each head's few channels into a matrix product.
        score_kernel = jnp.einsum("chd,shd->csh", kernel.reshape(channels, self.heads, -1), score_vectors)
        scores = jnp.einsum("ntc,csh->snth", nodes, score_kernel.astype(self.dtype)).astype(jnp.float32)
        # The factors are drawn with time first, so that padding a sequence changes none of them.
        kept = dropout_factors(self, self.dropout, (steps, len(graph.senders), self.heads), jnp.float32)
        values, weights = attend(
            graph,
            nodes={"value": values, "as_sender": scores[0], "as_receiver": scores[1]},
            edges=kept.swapaxes(0, 1),
            score=lambda _, sender, receiver: nn.leaky_relu(sender["as_sender"] + receiver["as_receiver"], 0.2),
            message=lambda keep, sender, weight: sender["value"] * (weight * keep)[..., None].astype(self.dtype),
        )
        values = values.reshape(count, steps, self.width)
        return values + broadcast_like(bias, values), weights


class GraphConvolution(nn.Module):
    """GCN (Kipf and Welling 2017) on a complete graph or, given each node's kind, RGCN (Schlichtkrull et al. 2018).

    The kinds are 0 and 1, and each ordered pair of them is a relation. A node also has a weight for itself.
    """

    width: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, nodes: Float[Array, "node time channel"], kinds: Sequence[int] | None = None) -> Array:
        chex.assert_rank(nodes, 3)
        count = len(nodes)
        if kinds is None:
            relations = np.zeros((count, count))
        else:
            relations = np.where(np.eye(count, dtype=bool), -1, np.add.outer(2 * np.array(kinds), kinds))
        # Every node of a complete graph has the same degree, so GCN's symmetric normalisation is a mean as well.
        terms = []
        for relation in np.unique(relations):
            layer = jraph.GraphConvolution(Linear(self.width, self.dtype), jraph.segment_mean, False, False)
            terms.append(layer(Graph.of_links(relations == relation).holding(nodes)).nodes)
        return jax.tree.reduce(jnp.add, terms).astype(self.dtype)
