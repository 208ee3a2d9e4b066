"""The corruptions against stored outputs of the imagecorruptions package."""

import jax.numpy as jnp
import numpy as np
import pytest

from jaxsurg.ops.corruptions import CORRUPTIONS, corrupt
from tests.fixtures.seeded import picture, statistics
from tests.helpers import ROOT

STORED = np.load(ROOT / "tests/fixtures/corruptions.npz")


def corrupted(name, severity, seeds):
    frames = jnp.broadcast_to(picture(), (len(seeds), *picture().shape))
    return np.asarray(corrupt(frames, jnp.stack([jnp.array(seeds, jnp.uint32)] * 2, 1), name, severity))


@pytest.mark.parametrize("name", STORED)
def test_each_matches_the_package_in_its_pixels_or_its_statistics(name):
    for severity, expected in enumerate(STORED[name], 1):
        if expected.ndim == 3:
            assert np.abs(corrupted(name, severity, [0])[0] - expected.astype(int)).mean() < 1, severity
        else:
            found = statistics(corrupted(name, severity, range(200 if name == "smoke" else 48)), picture())
            np.testing.assert_allclose(found, expected, rtol=0.06, atol=0.3, err_msg=f"severity {severity}")


def test_gamma_is_the_one_that_the_package_lacks():
    assert set(CORRUPTIONS) - set(STORED) == {"gamma"} and len(CORRUPTIONS) == 18
    np.testing.assert_allclose(corrupted("gamma", 3, [0])[0], picture().astype(float) ** 2 / 255, atol=1)


def test_a_frame_depends_on_its_own_seed_alone():
    first, second, again = corrupted("gaussian_noise", 1, [1, 2, 1])
    assert (first == again).all() and (first != second).any()
    np.testing.assert_array_equal(corrupted("gaussian_noise", 1, [2])[0], second)
