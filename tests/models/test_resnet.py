import jax
import numpy as np
import pytest

from jaxsurg.errors import InputError
from jaxsurg.methods.pretrained import PretrainedFile
from jaxsurg.models.backbones.resnet import ResNet18
from jaxsurg.training.weights import load_tensors
from tests.helpers import ROOT


@pytest.mark.parametrize("mode", ["inference", "training"])
@pytest.mark.long
def test_real_weights_match_pytorch(mode):
    try:
        variables = ResNet18.from_torch(load_tensors(PretrainedFile.fetch("timm/resnet18.a1_in1k").path))
    except InputError as error:
        pytest.skip(str(error))
    images = np.random.RandomState(0).standard_normal((2, 3, 224, 224)).astype(np.float32).transpose(0, 2, 3, 1)
    # Copies change no batch statistic. With this many, every stage takes Winograd's form, and the early ones chunks.
    images, expected = np.tile(images, (3, 1, 1, 1)), np.load(ROOT / "tests/fixtures/resnet18.npz")[mode]
    features, _ = jax.jit(lambda v, x: ResNet18().apply(v, x, train=mode == "training", mutable=True))(
        variables, images
    )
    np.testing.assert_allclose(features, np.tile(expected, (3, 1)), rtol=0, atol=1e-4)
