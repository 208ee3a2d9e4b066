"""Graph layers on jraph. Attention (Velickovic et al. 2018) also has a dense form for complete graphs."""

from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from jaxsurg.models.layers import Linear, dropout_factors
from jaxsurg.ops.precision import broadcast_like

Edges = tuple[Int[Array, "edges"], Int[Array, "edges"]]
"""Senders and receivers."""


def complete_edges(graphs: int, nodes: int) -> Edges:
    """The edges of `graphs` complete graphs with self loops, in the order that the dense form has them."""
    graph, receiver, sender = np.indices((graphs, nodes, nodes)).reshape(3, -1)
    return jnp.asarray(graph * nodes + sender), jnp.asarray(graph * nodes + receiver)


def _score(sender: Array, receiver: Array) -> Array:
    return nn.leaky_relu(sender + receiver, 0.2)


def attend(nodes: Any, along: Any, edges: Edges, score: Callable, message: Callable) -> tuple[Array, Array]:
    """The sum of the messages that each node receives, and their weights: a softmax of the scores of its edges.

    `nodes` and `along` are trees of what each node and edge holds. The functions are `score(edge, sender, receiver)`
    and `message(edge, sender, weight)`.
    """
    network = jraph.GraphNetwork(
        update_edge_fn=lambda edge, sender, *_: (edge, sender),
        attention_logit_fn=lambda held, sender, receiver, _: score(held[0], sender, receiver),
        attention_reduce_fn=lambda held, weight: (message(*held, weight), weight),
        update_node_fn=lambda _, __, received, ___: received[0],
    )
    sizes = jnp.array([len(jax.tree.leaves(nodes)[0])]), jnp.array([len(edges[0])])
    graph = network(jraph.GraphsTuple(nodes, along, edges[1], edges[0], None, *sizes))
    return graph.nodes, graph.edges[1]


def _aggregate_edges(values: Array, halves: Array, keep: Array, edges: Edges) -> tuple[Array, Array]:
    return attend(
        (values, halves),
        keep,
        edges,
        lambda _, sender, receiver: _score(sender[1][:, 0], receiver[1][:, 1]),
        lambda kept, sender, weight: sender[0] * (weight * kept)[..., None].astype(values.dtype),
    )


def _aggregate_dense(values: Array, halves: Array, keep: Array) -> tuple[Array, Array]:
    weights = nn.softmax(_score(halves[:, None, :, 0], halves[:, :, None, 1]), 2)
    return jnp.einsum("grsh,gshd->grhd", (weights * keep).astype(values.dtype), values), weights


class GraphAttention(nn.Module):
    """GRAD's equation 7 with the standard update, since its equation 6 feeds one node into all four terms."""

    width: int
    heads: int
    dropout: float
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, nodes: Float[Array, "*nodes c"], edges: Edges | None = None) -> tuple[Array, Array]:
        """New nodes, and each head's attention.

        With `edges`, nodes are (node, channel) and attention is (edge, head). Without, they are (graph, node,
        channel) of complete graphs, and attention is (graph, receiver, sender, head).
        """
        lead, glorot = nodes.shape[:-1], nn.initializers.glorot_uniform()
        kernel = self.param("kernel", glorot, (nodes.shape[-1], self.width))
        vectors = self.param("attend", glorot, (2, self.heads, self.width // self.heads))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        nodes = nodes.astype(self.dtype)
        values = (nodes @ kernel.astype(self.dtype)).reshape(*lead, self.heads, -1)
        # a.(Wx) is taken as (aW).x, which turns a reduction over each head's few channels into a matrix product.
        probe = jnp.einsum("chd,shd->csh", kernel.reshape(-1, *vectors.shape[1:]), vectors).astype(self.dtype)
        halves = jnp.einsum("...c,csh->...sh", nodes, probe).astype(jnp.float32)
        pairs = (*lead, lead[-1]) if edges is None else (len(edges[0]),)
        keep = dropout_factors(self, self.dropout, (*pairs, self.heads), jnp.float32)
        if edges is None:
            values, weights = _aggregate_dense(values, halves, keep)
        else:
            values, weights = _aggregate_edges(values, halves, keep, edges)
        values = values.reshape(*lead, self.width)
        return values + broadcast_like(bias, values), weights


class GraphConvolution(nn.Module):
    """GCN (Kipf and Welling 2017) on complete graphs or, given each node's kind, RGCN (Schlichtkrull et al. 2018).

    The kinds are 0 and 1, and each ordered pair of them is a relation. A node also has a weight for itself.
    """

    width: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, nodes: Float[Array, "graph node c"], kinds: Sequence[int] | None = None) -> Array:
        (graphs, count, _), flat = nodes.shape, nodes.reshape(-1, nodes.shape[2])

        def convolve(links: np.ndarray, normalise: bool) -> Array:
            receivers, senders = (
                jnp.asarray((np.arange(graphs)[:, None] * count + ends).ravel()) for ends in links.nonzero()
            )
            graph = jraph.GraphsTuple(
                flat, None, receivers, senders, None, jnp.array([len(flat)]), jnp.array([len(senders)])
            )
            total = jraph.segment_sum if normalise else jraph.segment_mean
            return jraph.GraphConvolution(Linear(self.width, self.dtype), total, False, normalise)(graph).nodes

        if kinds is None:
            return convolve(np.ones((count, count), bool), True).reshape(graphs, count, -1).astype(self.dtype)
        relations = np.where(np.eye(count, dtype=bool), -1, np.add.outer(2 * np.array(kinds), kinds))
        terms = [convolve(relations == relation, False) for relation in np.unique(relations)]
        return sum(terms[1:], terms[0]).reshape(graphs, count, -1).astype(self.dtype)
