"""The baselines that train their backbones in a way of their own."""

from dataclasses import asdict

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

import jaxsurg
from jaxsurg import InputError
from jaxsurg.data.cache import Cache
from jaxsurg.data.recording import Source
from jaxsurg.data.video.frames import Video
from jaxsurg.methods.backbone_choice import with_backbone_found
from jaxsurg.methods.configs import require_valid
from jaxsurg.methods.format2 import former_defaults_of
from jaxsurg.methods.grad import losses
from jaxsurg.methods.grad.stages import backbone_setup
from jaxsurg.models.network import DataSpec, Inputs
from jaxsurg.options import changed
from tests.fixtures.seeded import image_backbone
from tests.helpers import assert_close, normal, probabilities

SIZE = (24, 32)
SMALL = {"frames.size": SIZE, "frames.crop": None, "frames.weights": None, "frames.optimiser.learning_rate": 3e-3}
IN_STAGES = {"frames.width": 8, "frames.batch": 20, "frames.epochs": 5.0, "temporal.steps": 150}
CHANGES = {
    "surgformer": IN_STAGES
    | {
        "frames.clip": 4,
        "frames.clip_spacing": 2,
        "frames.width": 16,
        "frames.epochs": 6.0,
        "frames.dropout": 0.0,
        "frames.optimiser.learning_rate": 1e-2,
        "frames.architecture": '{"depth": 1, "heads": 2, "patch": 8}',
    },
    "pitfall_bn": {
        "frames.architecture": '{"depths": [1, 1, 1, 1]}',
        "frames.size": (32, 40),
        "frames.width": 8,
        "frames.epochs": 8.0,
        "baseline.width": 32,
        "joint.window_s": 6.4,
        "temporal.optimiser.learning_rate": 5e-3,
    },
    "tmrnet": IN_STAGES | {"frames.lstm_clip": 2, "baseline.width": 16, "baseline.clip": 3, "baseline.span": 5},
    "ai_endo": IN_STAGES | {"baseline.layers": 2, "baseline.stages": 1, "baseline.span": 5},
}


@pytest.fixture(scope="module")
def six_surgeons(once):
    """With fewer recordings these small models hardly generalise, and rounding would decide whether a test passes."""
    options = {"surgeons": 6, "trials": 4, "seconds": 24, "size": (48, 64), "fps": 10}
    return once("six-surgeons", lambda folder: jaxsurg.simulate(folder / "pegs", **options)) / "pegs"


@pytest.mark.long
@pytest.mark.parametrize("name", CHANGES)
def test_it_learns_the_simulated_task_from_video_and_streams_the_same_answers(name, six_surgeons, tmp_path):
    config = changed(jaxsurg.load_config(name), SMALL | CHANGES[name])
    results = jaxsurg.cross_validate(config, six_surgeons, tmp_path / "run", folds=["A"], quiet=True, report=False)
    assert results["metrics"]["accuracy"]["mean"] > 40  # The largest class has a fifth of the steps.

    stream = jaxsurg.load(tmp_path / "run").stream()
    frames = Video.open(Source(six_surgeons / "A1.mp4"), stream.hz, Cache()).frames(config.frames.size)
    stored = probabilities(tmp_path / "run/fold-A/seed-0/predictions/A1.csv")
    assert_close(np.array([stream.step(frame) for frame in frames]), stored, 5e-3)


@pytest.mark.parametrize("name", ["surgformer", "pitfall_bn"])
def test_a_method_that_lies_in_its_backbone_is_refused_without_video(name, simulated, tmp_path):
    config = changed(jaxsurg.load_config(name), {"data.streams": ("kinematics",), "frames.weights": None})
    with pytest.raises(InputError, match="reads no video"):
        jaxsurg.cross_validate(config, simulated, tmp_path, quiet=True)


def pretrained_features(name, weights, images):
    config = with_backbone_found(
        changed(jaxsurg.load_config(name), {"frames.weights": str(weights), "frames.size": SIZE, "frames.crop": None})
    )
    setup = backbone_setup(config.build(DataSpec(("video",), (), (), 8)))
    variables = {"params": setup.pretrained["params"]["backbone_rgb"]}
    return jax.jit(lambda x: setup.backbone.apply(variables, x, train=False))(images)


@pytest.mark.parametrize("vit", ["dinov2", "dinov2, registers"])
def test_surgformer_starts_as_the_image_vit_on_a_still_clip(vit, tmp_path):
    save_file(image_backbone(vit), weights := tmp_path / "vit.safetensors")
    images = normal(2, *SIZE, 3)
    still = np.repeat(images[:, None], 4, axis=1)
    assert_close(pretrained_features("surgformer", weights, still), pretrained_features("linear", weights, images))


def test_two_windows_with_carried_state_are_one_long_window():
    config = changed(jaxsurg.load_config("pitfall_bn"), {"baseline.width": 8})
    network, features, key = config.build(DataSpec(("features",), (), (1, 5), 8)), normal(16, 1, 5), jax.random.key(0)
    whole, first, second = (Inputs.without_gaps({"features": x}) for x in (features, features[:8], features[8:]))
    variables = network.init(key, whole, train=False)
    _, state = losses.forward_from_state(network, variables, {}, first, key)
    carried, fresh = (losses.forward_from_state(network, variables, each, second, key)[0] for each in (state, {}))
    assert_close(carried.logits, network.apply(variables, whole, train=False).logits[8:])
    assert np.abs(carried.logits - fresh.logits).max() > 1e-3


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("linear", {"frames.clip": 4}, "needs a frames.backbone of clips"),
        ("surgformer", {"frames.clip": 65}, "from 2 to 64"),
        ("surgformer", {"frames.clip": None}, "surgformer"),
        ("pitfall_bn", {"baseline.name": "bilstm"}, "needs a causal baseline"),
    ],
)
def test_options_that_do_not_go_together_are_refused(name, changes, message):
    with pytest.raises(InputError, match=message):
        require_valid(changed(jaxsurg.load_config(name), changes))


@pytest.mark.parametrize(
    ("name", "former"),
    [
        ("tmrnet", {"baseline.clip": None, "frames.lstm_clip": None, "frames.batch": 128}),
        ("ai_endo", {"frames.contrastive": 0.0}),
    ],
)
def test_a_run_from_before_a_baseline_had_its_own_first_stage_resumes_without_it(name, former):
    config = jaxsurg.load_config(name)
    stored = asdict(config)
    assert not former.keys() & former_defaults_of(stored, config).keys()
    for option in former:
        group, field = option.split(".")
        del stored[group][field]
    assert former.items() <= former_defaults_of(stored, config).items()
