"""The choice of precision for each kind of device, and training in float16."""

import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsurg
from jaxsurg.ops.precision import broadcast_like
from jaxsurg.training import devices, optimiser
from jaxsurg.training.weights import load_curves
from tests.helpers import tiny

GROUPS = [optimiser.ParameterGroup(optimiser.Optimiser(1.0, momentum=0.0))]


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        (SimpleNamespace(platform="cpu"), jnp.float32),
        (SimpleNamespace(platform="tpu"), jnp.bfloat16),
        (SimpleNamespace(platform="gpu", compute_capability="7.5"), jnp.float16),
        (SimpleNamespace(platform="gpu", compute_capability="8.0"), jnp.bfloat16),
        (SimpleNamespace(platform="gpu", compute_capability="12.0"), jnp.bfloat16),
    ],
)
def test_auto_is_the_best_type_that_the_device_has(device, expected):
    assert devices.compute_dtype("auto", [device]) == expected
    assert devices.compute_dtype("float32", [device]) == jnp.float32


@pytest.mark.parametrize(("given", "expected"), [({}, "false"), ({"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}, "true")])
def test_a_gpus_memory_is_not_preallocated_unless_the_user_asks(tmp_path, given, expected):
    code = "import os; from jaxsurg.training import devices; devices.configure('compiled')"
    code += "; print(os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'])"
    others = {name: value for name, value in os.environ.items() if name != "XLA_PYTHON_CLIENT_PREALLOCATE"}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=others | given, text=True)
    assert printed.strip() == expected


def test_a_bias_gradient_is_summed_in_float32():
    x = jnp.zeros((1001, 1), jnp.bfloat16)
    _, pull_back = jax.vjp(lambda bias: x + broadcast_like(bias, x), jnp.zeros(1))
    assert pull_back(jnp.ones_like(x))[0] == 1001  # bfloat16 cannot hold this number.


def train(slope, steps):
    """Gradient descent from 0 on `slope * weight`, whose gradient passes through float16."""

    def objective(weights):
        return optimiser.Loss(weights["params"]["weight"].astype(jnp.float16).astype(jnp.float32) * slope, {})

    params = {"weight": jnp.zeros(())}
    state = optimiser.start(GROUPS, {"params": params})._replace(loss_scale=optimiser.initial_loss_scale())
    for _ in range(steps):
        state, _ = optimiser.minimise(objective, GROUPS, state, 0.5)
    return float(state.variables["params"]["weight"]), float(state.loss_scale.scale)


def test_a_gradient_too_small_for_float16_is_kept():
    assert np.float16(2e-8) == 0
    assert train(2e-8, steps=1)[0] == pytest.approx(-2e-8, rel=1e-2)


def test_steps_that_overflow_are_skipped_until_the_scale_is_small_enough():
    # 100 times 4096, 2048 and 1024 is more than float16's largest number, 65504.
    assert train(100.0, steps=3) == (0, 512)
    assert train(100.0, steps=4) == (-100, 512)


def test_a_gradient_that_no_scale_mends_is_not_skipped_for_ever():
    assert not np.isfinite(train(np.inf, steps=20)[0])


@pytest.mark.long
def test_float16_learns_the_simulated_task_as_float32_does(simulated, tmp_path):
    accuracy = {}
    for precision in ("float16", "float32"):
        options = f"--precision {precision} --frames.epochs 8 --frames.optimiser.learning_rate 5e-3"
        config = tiny(f"{options} --temporal.steps 200 --temporal.optimiser.learning_rate 1e-2")
        results = jaxsurg.cross_validate(config, simulated, tmp_path / precision, folds=["A"], quiet=True, report=False)
        accuracy[precision] = results["metrics"]["accuracy"]["mean"]
        frame_losses = load_curves(tmp_path / precision / "fold-A/seed-0/frames.safetensors")["loss"]
        assert np.mean(frame_losses[-5:]) < 0.9 * np.mean(frame_losses[:5])
    assert accuracy["float16"] > max(accuracy["float32"] - 10, 55)  # The largest class has a fifth of the steps.
