"""The corruptions against stored outputs of the imagecorruptions package."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxsurg.ops.corruptions import CORRUPTIONS, SEVERITIES, corrupt, trace_corruption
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


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_the_severities_share_one_program(name):
    frames, seeds = jax.ShapeDtypeStruct((2, 24, 40, 3), np.uint8), jax.ShapeDtypeStruct((2, 2), np.uint32)
    programs = {trace_corruption(frames, seeds, name, n + 1).lower().as_text() for n in range(SEVERITIES)}
    assert len(programs) == 1


def test_only_the_first_severity_is_compiled(caplog):
    frames, seeds = np.zeros((1, 9, 11, 3), np.uint8), np.zeros((1, 2), np.uint32)
    with jax.log_compiles():
        for n in range(SEVERITIES):
            corrupt(frames, seeds, "zoom_blur", n + 1)
    assert sum(message.startswith("Compiling") for message in caplog.messages) == 1


@pytest.mark.parametrize("name", ["zoom_blur", "spatter"])
def test_sharded_frames_stay_on_their_devices(name):
    sharding = NamedSharding(Mesh(jax.devices("cpu"), "batch"), PartitionSpec("batch"))
    frames, seeds = np.stack([picture()] * 2), np.array([[1, 1], [2, 2]], np.uint32)
    result = corrupt(*jax.device_put((frames, seeds), sharding), name, 2)
    assert result.sharding.is_equivalent_to(sharding, result.ndim)
    np.testing.assert_allclose(np.asarray(result, int), corrupted(name, 2, [1, 2]), atol=1)

    shapes = (jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding) for x in (frames, seeds))
    assert "all-gather" not in trace_corruption(*shapes, name).lower().compile().as_text()
