"""What every baseline, fusion and graph must do, on one compiled step and one compiled prediction each."""

from functools import partial
from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import check_dataset
from jaxsurg.data.readers import open_dataset
from jaxsurg.models.baselines import BASELINES
from jaxsurg.models.fusion import Kind
from jaxsurg.models.network import Inputs
from jaxsurg.pipeline import streaming
from jaxsurg.training import optimiser
from tests.helpers import assert_close, normal, tiny
from tests.methods.grad_model import STREAMS, TemporalModel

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
    constants |= {"class_mask": np.arange(8) < len(classes)}
    return constants, {
        "features": features.astype(np.float32),
        "kinematics": kinematics,
        "labels": labels,
        "valid": labels >= 0,
    }


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "tecno" else pytest.mark.long) for name in CASES]
)
def test_it_learns_and_ignores_padding_its_neighbours_and_if_online_the_future(task, name):
    config = tiny(f"{SMALL} {CASES[name][1]}", CASES[name][0])
    constants, batch = task
    model = TemporalModel(config, jax.tree.map(jnp.asarray, constants))
    groups = [
        optimiser.ParameterGroup(config.temporal.adversary, ("discriminator",)),
        optimiser.ParameterGroup(config.temporal.optimiser),
    ]

    def init(key):
        return optimiser.start(groups, model.init(key))

    def update(state, step):
        loss = partial(model.loss, batch=batch, key=jax.random.key(step))
        return optimiser.minimise(loss, groups, state, (step + 0.5) / 150)[0]

    quick = {"xla_backend_optimization_level": 1}
    state, stepped = jax.jit(init, compiler_options=quick)(jax.random.key(0)), jax.jit(update, compiler_options=quick)
    untrained = state.variables
    for step in range(150):
        state = stepped(state, step)
    predict = model.predict
    expected = (alone := jax.jit(predict, compiler_options=quick))(state.variables, batch)
    assert (expected.argmax(2) == batch["labels"]).mean() > 0.6  # The largest class has a fifth of the steps.

    # Stacked beside another member, and followed by rubbish.
    padded = {
        key: np.concatenate([x, 9 * x[:, :32] if x.dtype == np.float32 else 0 * x[:, :32]], 1).astype(x.dtype)
        for key, x in batch.items()
    }
    stack = jax.tree.map(lambda *x: np.stack(x), untrained, state.variables)
    assert_close(
        jax.jit(jax.vmap(predict, (0, None)), compiler_options=quick)(stack, padded)[1, :, :LENGTH], expected, 1e-3
    )

    other = batch | {
        key: np.concatenate([batch[key][:, :50], batch[key][::-1, 50:]], 1) for key in ("features", "kinematics")
    }
    assert np.array_equal(alone(state.variables, other)[:, :50], expected[:, :50]) == config.online

    # A causal model that is given a few steps at a time, and keeps its state between them, answers as it does at once.
    if config.online:
        assert model.network.keeps_state
        parts = [
            Inputs.without_gaps({key: batch[key][0, at : at + 2] for key in STREAMS}, batch["valid"][0, at : at + 2])
            for at in range(0, LENGTH, 2)
        ]
        advance = jax.jit(partial(streaming.advance, model.network), compiler_options=quick)
        memory, streamed = streaming.initial_state(model.network, state.variables, parts[0]), []
        for part in parts:
            outputs, memory = advance(state.variables, memory, part)
            streamed.append(outputs.probabilities)
        assert_close(np.concatenate(streamed), expected[0], 1e-3)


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
    constants, batch = task
    model = TemporalModel(config, constants)
    weights = jax.eval_shape(model.init, jax.random.key(0))
    statistics = jax.tree.map(lambda x: np.ones(x.shape, x.dtype), weights["statistics"])

    def loss(params):
        return model.loss({"params": params, "statistics": statistics}, batch, jax.random.key(0)).value

    assert max(half_precision_sums(jax.make_jaxpr(jax.grad(loss))(weights["params"]).jaxpr), default=0) < LENGTH
