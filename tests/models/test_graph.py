import jax
import jax.numpy as jnp
import jraph
import numpy as np

from jaxsurg.models.graph import GraphAttention, complete_edges
from tests.helpers import assert_close, assert_same_function, normal

# Four 8-bit draws fill one random word per edge, so both forms drop the same edges.
LAYER = GraphAttention(width=12, heads=4, dropout=0.25)
NODES = normal(5, 4, 7)


def test_dense_and_jraph_forms_agree_with_dropout():
    variables, rngs = LAYER.init(jax.random.key(0), NODES), {"dropout": jax.random.key(1)}
    assert_same_function(
        lambda v, x: LAYER.apply(v, x, rngs=rngs)[0].reshape(20, 12),
        lambda v, x: LAYER.apply(v, x.reshape(20, 7), complete_edges(5, 4), rngs=rngs)[0],
        variables,
        NODES,
    )


def test_any_graph_matches_jraphs_own_gat():
    nodes, senders, receivers = NODES[0], jnp.array([0, 1, 2, 3, 0, 0, 2]), jnp.array([0, 1, 2, 3, 1, 3, 3])
    variables = LAYER.init(jax.random.key(0), nodes, (senders, receivers))
    p = variables["params"]

    def logits(sender, receiver, _):
        return jax.nn.leaky_relu((sender * p["attend"][:1] + receiver * p["attend"][1:]).sum(-1, keepdims=True), 0.2)

    gat = jraph.GAT(lambda x: (x @ p["kernel"]).reshape(4, 4, 3), logits, lambda x: x.reshape(4, 12))
    expected = gat(jraph.GraphsTuple(nodes, None, receivers, senders, None, np.array([4]), np.array([7]))).nodes
    assert_close(LAYER.apply(variables, nodes, (senders, receivers))[0], expected)
