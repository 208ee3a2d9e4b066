import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsurg.models import vgg
from jaxsurg.models.early import EarlyModelConfig, GroupResidual, Points
from jaxsurg.models.graph import complete_edges
from jaxsurg.models.points import PointTransformer
from jaxsurg.ops.roi import roi_align
from tests.fixtures.seeded import BOXES, EDGES, noise, state_dict
from tests.helpers import ROOT, assert_close, assert_same_function, normal

STORED = np.load(ROOT / "tests/fixtures/early.npz")
LAYER, KNOWN = PointTransformer(8, 6), jnp.ones(8, bool)
PYG = {"value": "lin", "key": "lin_src", "query": "lin_dst"}
PYG |= {"place1": "pos_nn.0", "place2": "pos_nn.2", "score1": "attn_nn.0", "score2": "attn_nn.2"}


def seeded(name):
    return {key: x * np.float32(2**0.5) for key, x in state_dict(json.loads(str(STORED[f"{name} shapes"]))).items()}


def layer_variables():
    tensors, kinds = seeded("layer"), {"kernel": "weight", "bias": "bias"}
    names = {f"{ours}_{a}": f"{theirs}.{b}" for ours, theirs in PYG.items() for a, b in kinds.items()}
    return {"params": {ours: tensors[theirs].T for ours, theirs in names.items() if theirs in tensors}}


def test_the_layer_matches_pyg():
    edges = np.hstack([EDGES, np.tile(np.arange(7), (2, 1))])  # PyG adds the self loops itself.
    output = LAYER.apply(layer_variables(), noise((7, 5)), jnp.asarray(noise((7, 3))), edges=tuple(jnp.asarray(edges)))
    np.testing.assert_allclose(output, STORED["layer"], rtol=0, atol=1e-4)


@pytest.mark.parametrize("aligned", [False, True])
def test_roi_align_matches_torchvision(aligned):
    pooled = roi_align(jnp.asarray(noise((12, 16, 3))), jnp.asarray(BOXES), 5, aligned)
    np.testing.assert_allclose(pooled, STORED[f"roi {aligned}"], rtol=0, atol=1e-4)


def test_vgg_matches_torchvision():
    maps = jax.jit(vgg.VGG16().apply)(vgg.from_torch(seeded("vgg16")), noise((1, 64, 96, 3)))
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
        return jnp.concatenate([LAYER.apply(variables, *g, edges=complete_edges(1, len(g[0]))) for g in graphs])

    variables = layer_variables()
    del variables["params"]["score2_bias"]  # A softmax gives it no gradient, so there is only rounding to compare.

    def batched(form):
        return jax.vmap(
            lambda v, *rest: form({"params": v["params"] | {"score2_bias": jnp.ones(8)}}, *rest), (None, 0, 0)
        )

    nodes = normal(2, *[3] * (not shared), 12, 5)
    assert_same_function(batched(dense), batched(by_edges), variables, nodes, normal(2, 12, 3))


@pytest.mark.parametrize("kind", [Points, GroupResidual])
def test_order_padding_and_the_future_change_nothing(kind):
    model, rng = kind(EarlyModelConfig(width=8, hidden=8, segments=2)), np.random.default_rng(0)
    inputs = normal(6, 3, 5), normal(6, 3, 3), (rng.random((6, 3)) < 0.7) & (np.arange(6) != 3)[:, None]
    variables = jax.jit(model.init)(jax.random.key(0), *inputs, KNOWN)
    logits = jax.jit(lambda *inputs: model.apply(variables, *inputs, KNOWN))
    expected = logits(*inputs)
    assert np.isfinite(expected).all() and np.ptp(expected, axis=0).min() > 1e-4
    assert_close(logits(*(x[:, ::-1] for x in inputs)), expected)
    spare = 9 * normal(6, 2, 5), 9 * normal(6, 2, 3), np.zeros((6, 2), bool)
    assert_close(logits(*(np.concatenate(pair, 1) for pair in zip(inputs, spare))), expected)
    for seen in (2, 3, 5):
        later = [np.concatenate([x[:seen], np.ones_like(x[seen:])]) for x in inputs]
        np.testing.assert_array_equal(logits(*later)[:seen], expected[:seen])
        assert np.abs(logits(*later)[seen] - expected[seen]).max() > 1e-4
