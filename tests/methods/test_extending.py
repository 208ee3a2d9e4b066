"""A user's own model, backbone, loss and method, each from the manual's file and with no edit to the package."""

import json
import re

import jax
import numpy as np
import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.cli import main
from jaxsurg.methods.configs import require_valid
from jaxsurg.models.backbones import BACKBONES
from jaxsurg.models.baselines import BASELINES
from jaxsurg.models.network import DataSpec, Inputs
from jaxsurg.options import override
from jaxsurg.training.weights import load_tensors
from tests.helpers import ROOT, TINY, assert_close, probabilities, tiny_arguments
from tests.methods.test_export import function_of, inputs_of

EXAMPLES = re.findall("```python\n(.*?)```", (ROOT / "docs/guides/extending.md").read_text(), re.S)
SMOOTHER, BACKBONE, LOSS, METHOD = EXAMPLES[:4]


@pytest.fixture
def forget():
    """Empties the registries of what a config file added, as a new process would find them."""
    shipped = [(registry, dict(registry)) for registry in (BASELINES, BACKBONES)]

    def restore():
        for registry, entries in shipped:
            registry.clear()
            registry.update(entries)

    yield restore
    restore()


@pytest.fixture
def train(simulated, tmp_path, forget):
    """Trains fold A of the config in `text`, and gives the file, the run and its accuracy."""

    def train_file(text, options=""):
        (file := tmp_path / "mine.py").write_text(text)
        config, run = override(jaxsurg.load_config(file), options.split()), tmp_path / "run"
        results = jaxsurg.cross_validate(config, simulated, run, folds=["A"], quiet=True, report=False)
        forget()
        with pytest.raises(InputError, match="--config"):
            jaxsurg.load(run)
        return file, run, results["metrics"]["accuracy"]["mean"]

    return train_file


def assert_predicts_and_exports(file, run, **files):
    model, expected = jaxsurg.load(run, config=file), probabilities(run / "fold-A/seed-0/predictions/A1.csv")
    assert_close(model.predict(**files).probabilities, expected)
    about = model.export(run.with_name("export"), longest_s=30)
    assert_close(function_of(run.with_name("export"))(inputs_of(about, **files)), expected)
    assert type(jaxsurg.load(run.with_name("export"), config=file).config).__name__ == type(model.config).__name__


def test_a_temporal_model_with_batch_norm_trains_predicts_and_streams(train, simulated, tmp_path):
    with_norm = SMOOTHER.replace(
        "nn.relu(nn.Dense(self.config.width)(x))", "nn.BatchNorm(not self.train)(nn.relu(nn.Dense(32)(x)))"
    )
    file, run, accuracy = train(with_norm, "--temporal.steps 200")
    assert accuracy > 50
    assert load_tensors(run / "fold-A/seed-0/temporal.safetensors")["batch_stats/baseline/BatchNorm_0/mean"].min() > 0
    command = ["predict", str(run), "--kinematics", str(simulated / "A1_kinematics.csv"), "--config", str(file)]
    for options in ([], ["--online"]):
        assert main([*command, *options, "--out", str(tmp_path / "a.csv")]) == 0
        assert_close(probabilities(tmp_path / "a.csv"), probabilities(run / "fold-A/seed-0/predictions/A1.csv"))


@pytest.mark.long
@pytest.mark.mostly_compiles
def test_a_backbone_in_one_file_trains_predicts_and_exports(train, simulated):
    file, run, _ = train(
        BACKBONE, " ".join(tiny_arguments("--data.streams video --model.refine_layers 0 --loss.smoothing 0"))
    )
    assert load_tensors(run / "fold-A/seed-0/frames.safetensors")["batch_stats/backbone_rgb/BatchNorm_0/mean"].any()
    assert_predicts_and_exports(file, run, video=simulated / "A1.mp4")


@pytest.mark.parametrize(
    ("name", "options", "rows"),
    [
        ("sensors", "--clips.backbone patches --weights.other None", {"video": (2, 1, 36, 40, 3)}),
        ("early", "--appearance.backbone patches", {"video": (2, 96, 128, 3), "boxes": (2, 8, 4)}),
    ],
)
def test_that_backbone_serves_the_other_methods_too(forget, name, options, rows):
    exec(BACKBONE, {})
    require_valid(config := override(jaxsurg.load_config(name).demo(), options.split()))
    network = config.build(DataSpec(config.data.streams))
    encoder = config.encoders(network)[0]
    arrays = {stream: jax.ShapeDtypeStruct(shape, np.float32) for stream, shape in rows.items()}
    features, _ = jax.eval_shape(
        lambda x: network.init_with_output(jax.random.key(0), encoder.name, x, train=False, method="encode"), arrays
    )
    assert features.shape == (2, *encoder.shape)


def test_a_subclass_with_its_own_loss_never_loads_as_its_base(train):
    file, run, _ = train(LOSS, f"{TINY} --ignored_steps 1000 --model.kinematics tcn")
    model = jaxsurg.load(run, config=file)
    assert (type(model.config).__name__, model.config.ignored_steps) == ("WarmUpConfig", 1000)
    assert set(model.members["fold-A/seed-0"]["curves"]["temporal"]["loss"]) == {0}
    with pytest.raises(InputError, match="made with WarmUpConfig"):
        jaxsurg.load(run, config="kinematics")


def test_a_fourth_method_in_under_150_lines_trains_predicts_and_exports(train, simulated):
    file, run, accuracy = train(METHOD)
    assert len(METHOD.splitlines()) < 150 and accuracy > 40
    assert json.loads((run / "results.json").read_text())["method"] == "steps"
    assert_predicts_and_exports(file, run, kinematics=simulated / "A1_kinematics.csv")
    assert list(jaxsurg.robustness(run, config=file, only=["noisy_kinematics"], quiet=True)["accuracy"]) == [
        "noisy_kinematics"
    ]


def test_a_runs_module_and_variables_give_its_predictions(trained):
    run, data = trained
    model = jaxsurg.load(run, fold="A")
    network, variables = model.network, model.variables["fold-A/seed-0"]
    about = {
        "hz": 5,
        "inputs": {"video": {"row": model.config.frame_size}},
        "columns": list(network.spec.columns),
        "most_steps": None,
    }
    raw = inputs_of(about, data / "A1.mp4", data / "A1_kinematics.csv")

    @jax.jit
    def logits(frames, kinematics):
        features = network.apply(variables, "features", {"video": frames}, train=False, method="encode")
        inputs = Inputs.without_gaps({"features": features.astype(np.float16), "kinematics": kinematics})
        return network.apply(variables, inputs, train=False).logits

    found = np.asarray(jax.nn.softmax(logits(raw["video"], raw["kinematics"])))
    smoothed = model.config.smoother(variables).sequence(found, online=False)
    expected = probabilities(run / "fold-A/seed-0/predictions/A1.csv")
    assert_close(smoothed[:, : expected.shape[1]], expected, 1e-3)
