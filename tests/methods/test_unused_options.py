"""An option has an effect, or it is refused."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.cli import main
from jaxsurg.methods.configs import load_config, load_file, own_code, shipped
from jaxsurg.methods.grad import ModelConfig
from jaxsurg.methods.grad.config import HYPERPARAMETER_OPTIONS
from jaxsurg.methods.sweep import Search, Sweep
from jaxsurg.models.network import DataSpec, Inputs
from jaxsurg.options import changed
from jaxsurg.pipeline import sweep_batches
from jaxsurg.pipeline.cross_validation import Experiment
from jaxsurg.pipeline.unused_options import require_used
from tests.helpers import tiny


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --config tecno --model.width 64", "model.width has no effect here, since tecno takes the place"),
        ("train --config lstm --baseline.stages=2", "lstm has no such size"),
        ("train --config kinematics --frames.optimiser.learning-rate 0.1", "no video is read"),
        ("train --config grad --frames.finetune False --frames.epochs 9", "backbones are frozen"),
        ("train --config grad --model.kernel 9", "model.encoder is not ed_tcn"),
        ("train --config grad --data.k 3", "data.protocol is not k-fold"),
        ("train --config grad --data.camera right", "has no such choice"),
        ("train --config grad_online --temporal.window_s 20", "no less than it sees, which is 76.2 s"),
        ("train --config sensors --data.streams video --late.steps 9", "no late fusion"),
        ("train --config sensors --weights.i3d None", "clips.backbone is x3d_m"),
        ("train --config early_zhai --model.segments 2", "group_residual"),
        ("sweep --config grad_table10 --baseline.width 8", "no baseline.name is given"),
        ("sweep --config grad_table10 --loss.calibration 0.5", "every variant sets its own"),
        ("sweep --config grad_table8 --base kinematics", "loss.target has no effect"),
    ],
)
def test_a_command_that_names_an_unused_option_is_refused(simulated, tmp_path, capsys, command, message):
    assert main([*command.split(), "--data", str(simulated), "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_config_or_a_search_that_sets_an_unused_option_is_refused(simulated, tmp_path):
    with pytest.raises(InputError, match=r"model\.width has no effect"):
        jaxsurg.cross_validate(replace(load_config("lstm"), model=ModelConfig(width=48)), simulated, tmp_path / "a")
    with pytest.raises(InputError, match=r"model\.causal has no effect"):
        jaxsurg.cross_validate(changed(load_config("ms_tcn"), {"model.causal": True}), simulated, tmp_path / "a")
    with pytest.raises(InputError, match=r"model\.dropout has no effect"):
        jaxsurg.sweep(Search("lstm", {"model.dropout": [0.1, 0.2]}), simulated, tmp_path / "b")


def test_shipped_configs_and_sweeps_pass_and_a_config_may_be_narrowed_by_a_command(simulated, cache):
    for config in map(load_config, shipped()):
        for written in (config, config.demo()):
            assert require_used(written, (), [({}, written)], simulated, cache) is None
    for plan in (load_file(name, "sweeps", "get_sweep", Sweep) for name in shipped("sweeps")):
        variants = [(each, plan.config(each, False, ())) for each in plan.variants.values() if each is not None]
        assert require_used(load_config(plan.base), (), variants, simulated, cache) is None
    narrowed = changed(tiny(), {"data.streams": ("kinematics",)})
    assert require_used(tiny(), ["--data.streams", "kinematics"], [({}, narrowed)], simulated, cache) is None


@pytest.fixture
def training_of(simulated, tmp_path):
    """All that decides how the last of some configs trains and predicts, when it is in one job with the others."""

    def describe(configs):
        experiment = Experiment(simulated, ["A"], quiet=True)
        job = experiment.plan(configs, experiment.engine(tmp_path)).job
        (member,) = (member for member in job.members if member.run == "second")
        job.decode()
        stage = job.prepared(job.stages[-1], [member])
        inputs, batch = stage.init_inputs(member), stage.sample(member, 0)
        rows = batch | {name: job.data.stores[name].take(batch[name]) for name in stage.reads}
        variables = jax.eval_shape(lambda key: stage.init(key) | inputs, jax.random.key(0))
        program = jax.make_jaxpr(stage.loss)(variables, rows, jax.random.key(0))
        return str(program), inputs, batch, stage.steps(member), job.method.optional_streams(job.data.spec.streams)

    return describe


@pytest.mark.long
@pytest.mark.parametrize("option", HYPERPARAMETER_OPTIONS)
@pytest.mark.mostly_compiles
def test_a_variant_does_not_depend_on_the_one_before_it(training_of, option):
    base = tiny("--frames.finetune False")
    lowest = 1e-6 if option.endswith("learning_rate") else 0.0
    for values in ((lowest, 0.2), (0.2, lowest), (0.3, 0.2)):
        configs = {name: changed(base, {option: value}) for name, value in zip(("first", "second"), values)}
        (group,) = (group for group in sweep_batches._alike(configs) if "second" in group)
        if len(group) > 1:
            np.testing.assert_equal(training_of(group), training_of({"second": configs["second"]}))
    assert len(group) == 2


def test_a_baseline_on_two_streams_is_trained_without_one_if_asked():
    config = tiny("--data.streams video kinematics --augment.hide_video 0.4", "lstm")
    assert config.optional_streams(config.data.streams) == ["video"]
    network = config.build(DataSpec(("features", "kinematics"), ("a",), (1, 2)))
    inputs = Inputs.without_gaps({"features": jax.numpy.ones((8, 1, 2)), "kinematics": jax.numpy.ones((8, 1))})
    variables = dict(network.init(jax.random.key(0), inputs, train=False))

    def video_gradient(share):
        def logits(streams):
            own = variables | {"hyperparameters": {"augment.hide_video": share}}
            return network.apply(own, inputs.replace(streams=streams), train=True, rngs=jax.random.key(0)).logits.sum()

        return np.abs(jax.grad(logits)(inputs.streams)["features"]).sum()

    assert video_gradient(1.0) == 0 < video_gradient(0.0)


def test_a_comment_in_a_users_file_keeps_its_cache_key_and_a_change_does_not(tmp_path):
    code = "from jaxsurg.methods.grad import GradConfig\nclass Mine(GradConfig):\n    size = 1\nget_config = Mine\n"
    keys = []
    for text in (code, "# A comment.\n" + code, code.replace("size = 1", "size = 2")):
        (tmp_path / "mine.py").write_text(text)
        keys.append(own_code(load_config(tmp_path / "mine.py")))
    assert keys[0] == keys[1] != keys[2]
