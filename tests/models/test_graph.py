import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

from jaxsurg.models.graph import Graph, GraphAttention
from tests.helpers import assert_close, assert_same_function, normal

LAYER = GraphAttention(width=12, heads=4, dropout=0.25)
NODES = normal(4, 5, 7)


def test_reshaped_segments_agree_with_jraphs_own_with_dropout(monkeypatch):
    graph, rngs = Graph.complete(4), {"dropout": jax.random.key(1)}
    variables = LAYER.init(jax.random.key(0), NODES, graph)

    def attention(is_regular):
        def apply(variables, nodes):
            monkeypatch.setattr(Graph, "is_regular", is_regular)
            return LAYER.apply(variables, nodes, graph, rngs=rngs)[0]

        return apply

    assert graph.is_regular
    assert_same_function(attention(True), attention(False), variables, NODES)


@pytest.mark.parametrize(
    "graph", [Graph(np.array([0, 1, 2, 3, 0, 0, 2]), np.array([0, 1, 2, 3, 1, 3, 3]), 4), Graph.complete(4)]
)
def test_any_graph_matches_jraphs_own_gat(graph):
    variables = LAYER.init(jax.random.key(0), NODES, graph)
    p = variables["params"]

    def logits(sender, receiver, _):
        return jax.nn.leaky_relu((sender * p["attend"][:1] + receiver * p["attend"][1:]).sum(-1, keepdims=True), 0.2)

    gat = jraph.GAT(lambda x: (x @ p["kernel"]).reshape(4, 4, 3), logits, lambda x: x.reshape(4, 12))
    expected = gat(graph.holding(jnp.asarray(NODES[:, 2]))).nodes
    assert_close(LAYER.apply(variables, NODES, graph)[0][:, 2], expected)
