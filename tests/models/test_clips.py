import json

import jax
import numpy as np
import pytest

from jaxsurg.errors import InputError
from jaxsurg.methods.backbones import BackboneSetup
from jaxsurg.methods.configs import load_config
from jaxsurg.methods.pretrained import PretrainedFile
from jaxsurg.models.backbones import BACKBONES
from jaxsurg.models.backbones.clip_weights import from_torch, layout
from jaxsurg.models.network import DataSpec
from jaxsurg.options import override
from jaxsurg.pipeline.convert import write_converted
from jaxsurg.training.weights import load_tensors
from tests.fixtures.seeded import CLIPS, noise, state_dict
from tests.helpers import ROOT, assert_close

STORED = np.load(ROOT / "tests/fixtures/clip_backbones.npz")


def seeded(name):
    return state_dict(json.loads(str(STORED[f"{name} shapes"])))


@pytest.mark.parametrize("name", CLIPS)
def test_backbones_match_pytorch(name, tmp_path):
    if name == "resnet50":
        try:
            file = PretrainedFile.fetch("timm/resnet50.a1_in1k").path
        except InputError as error:
            pytest.skip(str(error))
    else:
        file = tmp_path / "converted.safetensors"
        assert write_converted(seeded(name), "seeded.pyth", file) == name
    variables, network = from_torch(name, load_tensors(file)), BACKBONES[name]()
    images = noise(CLIPS[name]) if network.takes_clips else noise(CLIPS[name])[:, 0]
    for mode, train in (("inference", False), ("training", True)):
        apply = jax.jit(lambda v, x, train=train: network.apply(v, x, train=train, mutable=True)[0])
        np.testing.assert_allclose(apply(variables, images), STORED[f"{name} {mode}"], rtol=0, atol=1e-4)


def test_x3d_has_the_published_number_of_parameters():
    sizes = [np.prod(shape) for path, shape in layout("x3d_m").values() if path[0] == "params"]
    assert sum(sizes) + 400 * (2048 + 1) == 3_794_274


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"blocks.9.extra": np.zeros(3)}, "nothing matches blocks.9.extra"),
        ({"blocks.0.norm.bias": None}, "it lacks blocks.0.norm.bias"),
        ({"blocks.0.norm.bias": np.zeros(32)}, r"blocks.0.norm.bias has the shape \(32,\)"),
    ],
)
def test_unmatched_tensors_are_refused(tmp_path, change, cause):
    tensors = {name: x for name, x in (seeded("x3d_m") | change).items() if x is not None}
    with pytest.raises(InputError, match=f"a.pyth.*{cause}"):
        write_converted(tensors, "a.pyth", tmp_path / "out.safetensors")
    assert not list(tmp_path.iterdir())


def test_a_fourth_channel_starts_as_the_mean_of_the_colours(tmp_path):
    write_converted(seeded("x3d_m"), "seeded.pyth", file := tmp_path / "x3d_m.safetensors")
    choice = override(load_config("sensors"), ["--weights.x3d_m", str(file)]).backbone_choice
    setup = BackboneSetup(choice.create(), ["backbone"], choice, (32, 32), input_channels=4)
    stem = setup.pretrained["params"]["backbone"]["stem_space"]
    assert_close(stem[:, :, :, 3], stem[:, :, :, :3].mean(3))


@pytest.mark.parametrize("name", list(BACKBONES))
def test_a_narrowing_that_divides_no_width_gives_the_stated_features(name):
    network = BACKBONES[name](narrowing=3, most_blocks=1)
    images = jax.numpy.zeros((1, 2, 32, 32, 3) if network.takes_clips else (1, 32, 32, 3))
    features, _ = jax.eval_shape(lambda: network.init_with_output(jax.random.key(0), images, train=False))
    assert features.shape == (1, network.features)


@pytest.mark.parametrize(("backbone", "published"), [("x3d_m", 4.73), ("resnet50", 4.09)])
def test_the_cost_is_that_of_direct_convolutions(backbone, published):
    """The published figures are billions of multiply-adds, which count padding and not the layers between."""
    config = override(load_config("sensors"), ["--clips.backbone", backbone])
    assert config.network(DataSpec(("video",))).backbone_cost(3)[1] / 2e9 == pytest.approx(published, rel=0.05)
