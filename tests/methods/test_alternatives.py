"""What every baseline, fusion and graph must do, on one compiled step and one compiled prediction each."""

from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import check_dataset
from jaxsurg.data.readers import open_dataset
from jaxsurg.methods.grad.network import Network
from jaxsurg.models.baselines import BASELINES
from jaxsurg.models.fusion import Kind
from jaxsurg.training import optimiser
from jaxsurg.training.stage import State
from tests.helpers import assert_close, normal, tiny

LENGTH = 96
SMALL = "--data.streams video kinematics --frames.views rgb fourier --temporal.optimiser.learning_rate 2e-2"
SMALL += " --model.refine_layers 0 --model.kinematics tcn --model.kinematics_layers 1 --model.kernel 3 --model.width 8"
SMALL += " --model.video_dropout 0 --model.dropout 0 --model.graph.dropout 0 --augment.gain 0 --augment.shift 0"
SIZES = "--baseline.width 16 --baseline.layers 2 --baseline.span 5 --baseline.dropout 0.1"
# With no direct path and no classifier on each node, only the fusion can carry the answer.
ALONE = "--model.alpha 0 --model.beta 1 --loss.branches 0"
ALONE += " --loss.smoothing 0 --augment.hide_video 0 --augment.hide_kinematics 0"
CASES = {name: (name, f"{SIZES} --baseline.stages {1 + (name in ('ms_tcn', 'asformer'))}") for name in BASELINES}
CASES |= {kind: ("grad", f"{ALONE} --model.fusion {kind} --loss.delta 0") for kind in get_args(Kind)[1:]}
CASES |= {
    "mrg_net": ("mrg_net", ""),
    "gcn": ("grad", f"{ALONE} --model.graph.kind gcn --loss.target video --loss.all_views False"),
    "grad_online": ("grad_online", "--model.refine_layers 2 --model.kinematics both --model.arms True"),
}


@pytest.fixture(scope="module")
def task(simulated, tmp_path_factory):
    """The simulated peg transfer, with features that show the lamp in place of its video."""
    data = check_dataset(
        open_dataset(simulated), tiny("--data.streams kinematics").data, Cache(tmp_path_factory.mktemp("c"))
    )
    classes, recordings = data.classes(list(data.recordings)), data.recordings.values()
    labels = np.array([r.labels.at(r.times[:LENGTH], classes) for r in recordings], np.int32)
    kinematics = np.array([r.kinematics[:LENGTH] for r in recordings])
    features = 0.3 * normal(*labels.shape, 2, 3) + (labels == classes.index("inspect"))[..., None, None]
    constants = {
        name: {"mean": x.mean((0, 1)), "scale": 1 / x.std((0, 1))}
        for name, x in (("features", features), ("kinematics", kinematics))
    }
    constants |= {"known": np.arange(8) < len(classes)}
    return constants, {
        "features": features.astype(np.float32),
        "kinematics": kinematics,
        "labels": labels,
        "valid": labels >= 0,
    }


@pytest.mark.parametrize("name", CASES)
def test_it_learns_and_ignores_padding_its_neighbours_and_if_online_the_future(task, name):
    config = tiny(f"{SMALL} {CASES[name][1]}", CASES[name][0])
    (constants, batch), network = task, Network(config)
    constants = constants | ({"left": np.arange(14) < 7} if config.model.arms else {})
    optimisers = network.optimisers({})

    def init(key):
        weights = network.init(jax.tree.map(jnp.asarray, constants), key)
        return State(weights, optimiser.start(optimisers, weights["params"]))

    def update(state, step):
        objective = lambda weights: (*network.objective(weights, batch, jax.random.key(step)), {})  # noqa: E731
        return optimiser.minimise(objective, optimisers, state, (step + 0.5) / 150)[0]

    quick = {"xla_backend_optimization_level": 1}
    state, stepped = jax.jit(init, compiler_options=quick)(jax.random.key(0)), jax.jit(update, compiler_options=quick)
    untrained = state.weights
    for step in range(150):
        state = stepped(state, step)
    predict = lambda weights, batch: network.predict(weights, batch)[0]  # noqa: E731
    expected = (alone := jax.jit(predict, compiler_options=quick))(state.weights, batch)
    assert (expected.argmax(2) == batch["labels"]).mean() > 0.6  # The largest class has a fifth of the steps.

    # Stacked beside another member, and followed by rubbish.
    padded = {
        key: np.concatenate([x, 9 * x[:, :32] if x.dtype == np.float32 else 0 * x[:, :32]], 1).astype(x.dtype)
        for key, x in batch.items()
    }
    stack = jax.tree.map(lambda *x: np.stack(x), untrained, state.weights)
    assert_close(
        jax.jit(jax.vmap(predict, (0, None)), compiler_options=quick)(stack, padded)[1, :, :LENGTH], expected, 1e-3
    )

    other = batch | {
        key: np.concatenate([batch[key][:, :50], batch[key][::-1, 50:]], 1) for key in ("features", "kinematics")
    }
    assert np.array_equal(alone(state.weights, other)[:, :50], expected[:, :50]) == config.online


def half_precision_sums(jaxpr):
    """The number of terms in each sum that is not taken in float32."""
    for equation in jaxpr.eqns:
        if equation.primitive.name == "reduce_sum" and equation.outvars[0].aval.dtype == jnp.float16:
            yield equation.invars[0].aval.size // equation.outvars[0].aval.size
        for inner in jaxprs_in_params(equation.params):
            yield from half_precision_sums(inner)


@pytest.mark.parametrize("name", CASES)
def test_no_gradient_is_summed_over_time_in_half_precision(task, name):
    config = tiny(f"{SMALL} {CASES[name][1]} --precision float16", CASES[name][0])
    (constants, batch), network = task, Network(config)
    constants = constants | ({"left": np.arange(14) < 7} if config.model.arms else {})
    weights = jax.eval_shape(network.init, constants, jax.random.key(0))

    def loss(params):
        return network.objective(constants | {"params": params}, batch, jax.random.key(0))[0]

    assert max(half_precision_sums(jax.make_jaxpr(jax.grad(loss))(weights["params"]).jaxpr), default=0) < LENGTH
