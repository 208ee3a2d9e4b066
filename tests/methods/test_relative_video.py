"""The parts of `grad_cpu`: features on a grid, their deviation and change, and the loss that tolerates noisy labels."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.methods.configs import load_config, require_valid
from jaxsurg.methods.grad.losses import calibrated_cross_entropy
from jaxsurg.models.network import DataSpec, Inputs
from jaxsurg.models.streaming import STREAM
from jaxsurg.models.video_gate import VideoQualityGate, video_quality_statistics
from jaxsurg.ops.pool import grid_features
from jaxsurg.options import changed
from tests.helpers import assert_close, normal, tiny


def test_a_grid_says_where_a_feature_is():
    maps = np.zeros((2, 12, 16, 1), np.float32)
    maps[0, 1, 1] = maps[1, 10, 14] = 1
    assert grid_features(jnp.asarray(maps), (3, 4)).argmax(1).tolist() == [0, 11]


def test_a_causal_model_streams_what_it_predicts_across_a_gap():
    network = tiny("--model.causal True", "grad_cpu").build(DataSpec(("features", "kinematics"), ("a", "b"), (1, 6)))
    has_data = ~np.isin(np.arange(24), [9, 10])
    streams = {"features": normal(24, 1, 6), "kinematics": normal(24, 2)}
    inputs = Inputs(streams, {"features": has_data, "kinematics": has_data[::-1]}, np.ones(24, bool))
    variables = dict(jax.jit(lambda: network.init(jax.random.key(0), inputs, train=False))())
    predict = jax.jit(lambda state, x: network.apply(variables | state, x, train=False, mutable=STREAM))
    early, state = predict({}, jax.tree.map(lambda x: x[:10], inputs))
    late, _ = predict(state, jax.tree.map(lambda x: x[10:], inputs))
    whole = jax.jit(lambda x: network.apply(variables, x, train=False))(inputs)
    assert_close(np.concatenate([early.logits, late.logits]), whole.logits)


@pytest.mark.parametrize("causal", [False, True])
def test_a_moved_camera_is_familiar_only_to_a_model_of_relative_features(causal):
    waves = np.sin(np.arange(400)[:, None] / 9 + 7 * normal(1, 32)).astype(np.float32)[:, None]

    def marked_share(features, relative):
        statistics = video_quality_statistics([waves], 5.0, relative)
        return VideoQualityGate(5.0, causal, relative).apply({}, features, np.ones(400, bool), statistics).mean()

    assert marked_share(waves + 3, relative=False) == 1 and marked_share(waves + 3, relative=True) == 0
    assert marked_share(5 * waves, relative=True) > 0.9 and marked_share(0 * waves + 3, relative=True) > 0.9


@pytest.mark.long
def test_phases_that_outlast_a_window_are_told_apart_by_their_looks_alone(tmp_path):
    rows = []
    for number in range(6):
        phases = np.random.default_rng(number).permutation(3)
        looks = np.repeat(normal(3, 16)[phases], 400, axis=0)
        drift = np.sin(np.arange(1200)[:, None] / 5 + 7 * normal(1, 16, seed=number))
        np.save(tmp_path / f"{number}.npy", (looks + 0.3 * drift).astype(np.float32))
        spans = {"start_s": [0, 80, 160], "end_s": [80, 160, 240], "label": [f"phase {phase}" for phase in phases]}
        pd.DataFrame(spans).to_csv(tmp_path / f"{number}.csv", index=False)
        files = {"features": f"{number}.npy", "hz": 5, "labels": f"{number}.csv"}
        rows.append({"id": number, "group": "ABC"[number // 2], **files})
    pd.DataFrame(rows).to_csv(tmp_path / "manifest.csv", index=False)
    options = {"data.streams": ("video",), "data.calibrate": 0.0, "temporal.window_s": 12.8, "temporal.steps": 300}
    config = changed(load_config("grad_cpu"), options)
    results = jaxsurg.cross_validate(config, tmp_path, tmp_path / "run", folds=["A"], quiet=True, report=False)
    assert results["metrics"]["accuracy"]["mean"] > 95


def test_noise_tolerance_bounds_the_loss_of_an_unlikely_label():
    log_p = jnp.log(jnp.array([[0.64, 0.36], [1.0, 1e-30]]))
    assert_close(calibrated_cross_entropy(log_p, jnp.array([0, 1]), 0.0, noise_tolerance=0.5), np.array([0.4, 2.0]))


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("grad", {"frames.last_stage": 5}, "at most 4"),
        ("grad", {"frames.last_stage": 2, "frames.frozen_stages": 2}, "at most 1"),
        ("surgformer", {"frames.grid": (2, 2)}, "frames.clip goes with none"),
    ],
)
def test_features_that_a_backbone_cannot_give_are_refused(name, changes, message):
    with pytest.raises(InputError, match=message):
        require_valid(changed(load_config(name), changes))
