import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsurg.methods.grad import losses
from jaxsurg.methods.grad.network import Discriminator
from tests.helpers import assert_close, normal, tiny
from tests.methods.grad_model import TemporalModel

LENGTH = 37
THREE = "--frames.views rgb wavelet fourier "
RELATIVE = "--model.relative_video True --kinematics_change True --augment.drop_columns 0.25"
PAPER = "--model.encoder ed_tcn --model.kernel 9 --model.projection 8 "


def constants(classes=8):
    inputs = {"features": (3, 6), "kinematics": (5,)}
    scaling = {name: {"mean": jnp.zeros(shape), "scale": jnp.ones(shape)} for name, shape in inputs.items()}
    return scaling | {"class_mask": jnp.arange(classes) < 4}


def batch(window):
    """One recording of LENGTH steps, followed by rubbish that depends on the window."""
    valid = np.arange(window) < LENGTH

    def padded(*shape):
        return np.concatenate([normal(LENGTH, *shape), 9 * normal(window - LENGTH, *shape)])[None]

    labels = np.where(valid, np.arange(window) // 10, -1)
    return {"features": padded(3, 6), "kinematics": padded(5), "valid": valid[None], "labels": labels[None]}


def step(config, window, classes=8):
    model = TemporalModel(config, constants(classes))

    @jax.jit
    def run(data):
        weights = model.init(jax.random.key(0))
        objective = lambda params: model.loss(weights | {"params": params}, data, jax.random.key(1))[0]  # noqa: E731
        return model.predict(weights, data)[0], *jax.value_and_grad(objective)(weights["params"])

    return run(batch(window))


@pytest.mark.parametrize(
    "options",
    ["", RELATIVE, *(pytest.param(PAPER + more, marks=pytest.mark.long) for more in ("", "--model.norm recording"))],
)
@pytest.mark.mostly_compiles
def test_padding_in_time_and_classes_changes_no_output_loss_or_gradient(options):
    config = tiny(options)
    (p, loss, gradients), (padded_p, padded_loss, padded_gradients) = step(config, 40), step(config, 96, 16)
    assert_close((padded_p[:LENGTH, :8], padded_loss), (p[:LENGTH], loss))
    assert_close(jax.tree.map(lambda wide, g: wide[: len(g)], padded_gradients, gradients), gradients, 1e-3)
    assert not p[:, 4:].any()


def parts(options):
    model = jax.eval_shape(TemporalModel(tiny(THREE + options), constants()).init, jax.random.key(0))["params"]
    return {*model, *(f"kinematics.{name}" for name in model["kinematics"])}


@pytest.mark.parametrize(
    ("options", "gone"),
    [
        ("--loss.delta 0", {"discriminator"}),
        ("--model.graph.layers 0", {"graph0", "readout"}),
        ("--model.refine_layers 0", {"refine"}),
        ("--model.kinematics tcn", {"kinematics.lstm"}),
        ("--model.kinematics lstm", {"kinematics.tcn"}),
        ("--frames.views rgb fourier", {"view2"}),
    ],
)
def test_each_switch_removes_its_part(options, gone):
    assert parts("") - parts(options) == gone


def test_bfloat16_stays_near_float32():
    half, full = (step(tiny(f"--precision {name}"), 40) for name in ("bfloat16", "float32"))
    assert_close(half[:2], full[:2], 0.05)
    assert {g.dtype for g in jax.tree.leaves(half[2])} == {np.dtype("float32")}


def test_the_players_of_the_adversary_each_move_only_their_own_side():
    nodes, net = normal(9, 4, 6), Discriminator()
    params = net.init(jax.random.key(0), nodes)

    def gradients(player):
        return jax.jit(
            jax.grad(lambda p, x: losses.adversarial(net.apply, p, x[:, :-1], x[:, -1:])[player].sum(), (0, 1))
        )(params, nodes)

    (fool_params, fool_nodes), (judge_params, judge_nodes) = gradients(0), gradients(1)
    assert not any(g.any() for g in jax.tree.leaves((fool_params, fool_nodes[:, -1], judge_nodes)))
    assert (net.apply(params, nodes - 0.1 * fool_nodes)[:, :-1] > net.apply(params, nodes)[:, :-1]).all()
    learned = jax.tree.map(lambda p, g: p - 0.01 * g, params, judge_params)
    assert net.apply(learned, nodes)[:, :-1].mean() < net.apply(params, nodes)[:, :-1].mean()


def test_calibrated_loss_is_equation_15():
    loss = losses.calibrated_cross_entropy(jnp.log(jnp.array([[0.8, 0.2]] * 2)), jnp.array([0, 1]), 0.02)
    assert_close(loss, np.array([-1.016 * np.log(0.8), -1.004 * np.log(0.2)]), 1e-6)
