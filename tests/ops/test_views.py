import jax
import numpy as np
import pytest
import pywt

from jaxsurg.ops import views
from tests.helpers import assert_close, normal


def standardised(x):
    return (x - x.mean((1, 2, 3), keepdims=True)) / x.std((1, 2, 3), keepdims=True)


@pytest.mark.parametrize("family", ["haar", "db2", "sym5", "coif2", "bior2.2", "rbio3.1", "db20"])
def test_wavelet_matches_pywavelets(family):
    images = normal(2, 16, 24, 3)
    low, details = pywt.dwt2(images, family, "periodization", axes=(1, 2))
    assert_close(jax.jit(lambda x: views.dwt2(x, family))(images), [low, *details], 1e-5)


def test_wavelet_view_tiles_standardised_bands():
    images = normal(2, 8, 12, 3)
    low, (horizontal, vertical, diagonal) = pywt.dwt2(images, "haar", axes=(1, 2))
    view = jax.jit(views.wavelet_view)(images)
    tiles = [view[:, :4, :6], view[:, :4, 6:], view[:, 4:, :6], view[:, 4:, 6:]]
    assert_close(tiles, [standardised(band) for band in (low, horizontal, vertical, diagonal)])


@pytest.mark.parametrize("log", [True, False])
def test_fourier_view_matches_a_full_transform(log):
    images = normal(2, 8, 12, 3)
    amplitude = np.fft.fftshift(np.abs(np.fft.fft2(images, axes=(1, 2))), (1, 2))
    expected = standardised(np.log1p(amplitude) if log else amplitude)
    assert_close(jax.jit(lambda x: views.fourier_view(x, log))(images), expected)


@pytest.mark.parametrize("amplitude", [views.amplitude_by_fft, views.amplitude_by_products])
def test_each_form_of_the_transform_keeps_weak_frequencies_beside_a_bright_mean(amplitude):
    planes = 0.8 + 0.01 * normal(2, 3, 48, 64)
    expected = np.log1p(np.abs(np.fft.rfft2(planes.astype(np.float64))))
    assert_close(np.log1p(jax.jit(amplitude)(planes)), expected, 1e-5)


@pytest.mark.parametrize("view", [views.wavelet_view, views.fourier_view])
def test_a_black_frame_stays_finite(view):
    assert np.isfinite(jax.jit(view)(np.zeros((1, 8, 8, 3), np.float32))).all()


def test_crops_are_centred_or_reach_every_corner():
    frames = jax.numpy.broadcast_to(np.arange(24, dtype=np.uint8).reshape(1, 4, 6, 1), (200, 4, 6, 1))
    assert views.crop(frames, 2)[0].ravel().tolist() == [8, 9, 14, 15]
    corners = views.crop(frames, 2, jax.random.key(0))[:, 0, 0, 0]
    assert set(corners.tolist()) == {6 * y + x for y in range(3) for x in range(5)}
