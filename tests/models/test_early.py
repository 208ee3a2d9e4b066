import json
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsurg.methods.early import EarlyConfig, EarlyModelConfig
from jaxsurg.models.backbones import vgg
from jaxsurg.models.graph import Graph
from jaxsurg.models.network import DataSpec, Inputs
from jaxsurg.models.points import PointTransformer
from jaxsurg.ops.roi import roi_align
from tests.fixtures.seeded import BOXES, EDGES, noise, state_dict
from tests.helpers import ROOT, assert_close, assert_same_function, normal

STORED = np.load(ROOT / "tests/fixtures/early.npz")
LAYER = PointTransformer(8, 6)
PYG = {"value": "lin", "key": "lin_src", "query": "lin_dst"}
PYG |= {"place1": "pos_nn.0", "place2": "pos_nn.2", "score1": "attn_nn.0", "score2": "attn_nn.2"}


def seeded(name):
    return {key: x * np.float32(2**0.5) for key, x in state_dict(json.loads(str(STORED[f"{name} shapes"]))).items()}


def layer_variables():
    tensors, kinds = seeded("layer"), {"kernel": "weight", "bias": "bias"}
    names = {f"{ours}_{a}": f"{theirs}.{b}" for ours, theirs in PYG.items() for a, b in kinds.items()}
    return {"params": {ours: tensors[theirs].T for ours, theirs in names.items() if theirs in tensors}}


def on_graph(variables, nodes, places, graph):
    return LAYER.apply(variables, nodes, places, graph, jnp.ones((1, len(nodes)), bool), method="on_graph")[0]


def test_the_layer_matches_pyg():
    edges = np.hstack([EDGES, np.tile(np.arange(7), (2, 1))])  # PyG adds the self loops itself.
    output = on_graph(layer_variables(), noise((7, 5)), jnp.asarray(noise((7, 3))), Graph(*edges, 7))
    np.testing.assert_allclose(output, STORED["layer"], rtol=0, atol=1e-4)


@pytest.mark.parametrize("aligned", [False, True])
def test_roi_align_matches_torchvision(aligned):
    pooled = roi_align(jnp.asarray(noise((12, 16, 3))), jnp.asarray(BOXES), 5, aligned)
    np.testing.assert_allclose(pooled, STORED[f"roi {aligned}"], rtol=0, atol=1e-4)


def test_vgg_matches_torchvision():
    maps = jax.jit(partial(vgg.VGG16().apply, train=False, pool=False))(
        vgg.VGG16.from_torch(seeded("vgg16")), noise((1, 64, 96, 3))
    )
    np.testing.assert_allclose(maps, STORED["vgg16"], rtol=0, atol=1e-4)


@pytest.mark.parametrize("accelerator", [False, True])
@pytest.mark.parametrize("shared", [True, False])
def test_the_dense_form_is_jraphs_on_each_prefix(shared, accelerator, monkeypatch):
    if accelerator:
        monkeypatch.setattr(jax.lax, "platform_dependent", lambda *given, cpu, default: default(*given))
    present = np.array([[1, 0, 1], [0, 0, 0], [1, 1, 1], [0, 1, 0]], bool)
    kept = [np.flatnonzero(present[:frames].ravel()) for frames in (2, 3, 4)]

    def dense(variables, nodes, places):
        outputs = LAYER.apply(variables, nodes, places, jnp.asarray(present), 3)
        return jnp.concatenate([outputs[i, rows] for i, rows in enumerate(kept)])

    def by_edges(variables, nodes, places):
        graphs = [((nodes if shared else nodes[i])[rows], places[rows]) for i, rows in enumerate(kept)]
        return jnp.concatenate([on_graph(variables, *g, Graph.complete(len(g[0]))) for g in graphs])

    variables = layer_variables()
    del variables["params"]["score2_bias"]  # A softmax gives it no gradient, so there is only rounding to compare.

    def batched(form):
        return jax.vmap(
            lambda v, *rest: form({"params": v["params"] | {"score2_bias": jnp.ones(8)}}, *rest), (None, 0, 0)
        )

    nodes = normal(2, *[3] * (not shared), 12, 5)
    assert_same_function(batched(dense), batched(by_edges), variables, nodes, normal(2, 12, 3))


def logits_function(features, boxes, **options):
    config = EarlyConfig(observed_s=6, model=EarlyModelConfig(width=8, hidden=8, segments=2, **options))
    network = config.network(DataSpec(("video", "boxes")))

    def inputs(features, boxes):
        return Inputs.without_gaps({"features": features, "boxes": boxes})

    variables = jax.jit(partial(network.init, train=False))(jax.random.key(0), inputs(features, boxes))
    return jax.jit(lambda *arrays: network.apply(variables, inputs(*arrays), train=False).logits)


def people():
    """Features and boxes of up to three people in six frames, of which the fourth is empty."""
    rng = np.random.default_rng(0)
    present = (rng.random((6, 3, 1)) < 0.7) & (np.arange(6) != 3)[:, None, None]
    return normal(6, 3, 5), rng.random((6, 3, 4), np.float32) * present


def test_the_model_gives_the_same_logits_on_jraph():
    assert_close(logits_function(*people(), jraph=True)(*people()), logits_function(*people())(*people()))


@pytest.mark.parametrize("kind", ["points", "group_residual"])
def test_order_padding_and_the_future_change_nothing(kind):
    inputs = people()
    logits = logits_function(*inputs, kind=kind)
    expected = logits(*inputs)
    assert np.isfinite(expected).all() and np.ptp(expected, axis=0).min() > 1e-4
    assert_close(logits(*(x[:, ::-1] for x in inputs)), expected)
    spare = 9 * normal(6, 2, 5), 9 * normal(6, 2, 4) * np.array([[[1, 1, 0, 1]]], np.float32)  # No right edge: nobody.
    assert_close(logits(*(np.concatenate(pair, 1) for pair in zip(inputs, spare))), expected)
    for seen in (2, 3, 5):
        later = [np.concatenate([x[:seen], np.abs(normal(*x[seen:].shape, seed=1))]) for x in inputs]
        np.testing.assert_array_equal(logits(*later)[:seen], expected[:seen])
        assert np.abs(logits(*later)[seen] - expected[seen]).max() > 1e-4
