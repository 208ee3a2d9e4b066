"""Training windows cover what a model predicts with."""

import jax
import numpy as np
import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.methods.grad.windows import baseline_model, receptive_field, training_window_s
from jaxsurg.models.baselines import BASELINES
from jaxsurg.models.network import DataSpec, Inputs
from jaxsurg.options import changed
from tests.helpers import normal, tiny


@pytest.mark.parametrize("name", [*BASELINES, "mrg_net"])
def test_a_baseline_trains_on_whole_recordings(name):
    assert training_window_s(jaxsurg.load_config(name)) is None


@pytest.mark.parametrize(("name", "steps"), [("grad", 253), ("grad_online", 381), ("tecno", 1021)])
def test_windows_grow_at_low_rates_and_are_as_they_were_at_5_hz(name, steps):
    config = changed(jaxsurg.load_config(name), {"temporal.window_s": "auto"})
    assert receptive_field(config) == steps and training_window_s(changed(config, {"data.hz": 1.0})) > steps
    assert name == "tecno" or training_window_s(config) == 102.4
    assert training_window_s(changed(config, {"temporal.window_s": 8.0})) == (steps / 5 if config.online else 8)


@pytest.mark.parametrize("name", ["kinematics", "tecno", "ed_tcn"])
def test_no_step_beyond_the_receptive_field_reaches_an_output(name):
    changes = {"data.streams": ("kinematics",), "data.hz": 2.0, "relative_kinematics": False, "model.kinematics": "tcn"}
    config = changed(tiny("", name), changes | {"baseline.layers": 2, "baseline.width": 8})
    network, rows = config.build(DataSpec(("kinematics",), ("a", "b"))), normal(256, 2)

    def logit(rows):
        inputs = Inputs.without_gaps({"kinematics": rows})
        return network.init_with_output(jax.random.key(0), inputs, train=False)[0].logits[128, 0]

    reached = np.flatnonzero(np.abs(jax.jit(jax.grad(logit))(rows)).sum(1))
    assert receptive_field(config) / 2 < np.ptp(reached) + 1 <= receptive_field(config)


@pytest.mark.parametrize("hz", [0.5, 1.0, 2.5, 5.0, 25.0])
def test_a_papers_span_is_the_same_seconds_at_any_rate(hz):
    for name in ("trans_svnet", "ai_endo", "tmrnet"):
        model = baseline_model(changed(jaxsurg.load_config(name), {"data.hz": hz}))
        assert model.span * model.spacing / hz == pytest.approx(30, abs=0.5) and model.span < 60
    assert baseline_model(changed(jaxsurg.load_config("ed_tcn"), {"data.hz": hz})).span == max(round(3 * hz), 3)


def test_a_memory_reaches_back_thirty_seconds():
    config = changed(jaxsurg.load_config("trans_svnet"), {"data.streams": ("kinematics",), "baseline.layers": 1})
    network, rows = config.build(DataSpec(("kinematics",), ("a", "b"))), normal(2, 256, 2)
    rows[1, 1:] = rows[0, 1:]

    def logits(rows):
        inputs = Inputs.without_gaps({"kinematics": rows})
        return network.init_with_output(jax.random.key(0), inputs, train=False)[0].logits

    differs = np.ptp(jax.jit(jax.vmap(logits))(rows), axis=0).any(1)
    assert np.flatnonzero(differs)[-1] + 1 == receptive_field(config) == 29 * 5 + 4 + 1


def test_taps_that_reach_past_every_training_recording_end_as_zeros(simulated, tmp_path):
    config = tiny("--data.streams kinematics --data.hz 1 --baseline.width 4 --baseline.stages 1", "tecno")
    jaxsurg.cross_validate(config, simulated, tmp_path / "run", folds=["A"], quiet=True, report=False)
    (variables,) = jaxsurg.load(tmp_path / "run").variables.values()
    is_used = np.abs(variables["params"]["baseline"]["DilatedTCN_0"]["dilated"]).any((2, 3))
    steps_back = 2 ** np.arange(8)[:, None] * np.array([[2, 1, 0]])
    assert not is_used[steps_back > 24].any() and is_used[steps_back < 16].all()


def test_a_causal_model_is_not_trained_jointly_on_short_windows(simulated, tmp_path):
    with pytest.raises(InputError, match=r"joint\.window_s must be as long"):
        jaxsurg.cross_validate(tiny("--joint.enabled True --model.refine_layers 6", "grad_online"), simulated, tmp_path)
