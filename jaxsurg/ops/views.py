"""GRAD's crop of a frame, and its wavelet (equation 3) and Fourier (equation 4) views."""

import jax
import jax.numpy as jnp
import numpy as np
import pywt
from jaxtyping import Array, Float, Num, PRNGKeyArray

from jaxsurg.ops.examples import by_example


def crop(frames: Num[Array, "b h w c"], size: int, key: PRNGKeyArray | None = None) -> Num[Array, "b s s c"]:
    """Cuts a square from each frame: at a random place with a key, otherwise at the centre."""
    count, height, width, channels = frames.shape
    if key is None:
        top, left = (height - size) // 2, (width - size) // 2
        return frames[:, top : top + size, left : left + size]
    corners = jax.random.randint(key, (count, 2), 0, np.array([[height - size + 1, width - size + 1]]))
    # Without the barrier, XLA would draw the random numbers again for every pixel.
    corners = jax.lax.optimization_barrier(corners)
    return jax.vmap(lambda frame, at: jax.lax.dynamic_slice(frame, (at[0], at[1], 0), (size, size, channels)))(
        frames, corners
    )


def _halve(x: Array, taps: list[float], axis: int) -> Array:
    """Filters one axis periodically and keeps every second sample."""
    margin, length = len(taps) // 2 - 1, x.shape[axis]
    x = jnp.pad(x, [(margin, margin) if a == axis else (0, 0) for a in range(x.ndim)], mode="wrap")
    terms = [tap * jax.lax.slice_in_dim(x, i, i + length - 1, 2, axis) for i, tap in enumerate(reversed(taps))]
    return sum(terms[1:], terms[0])


def dwt2(images: Float[Array, "b h w c"], family: str) -> list[Float[Array, "b h/2 w/2 c"]]:
    """One level of `pywt.dwt2(mode="periodization")`: approximation, horizontal, vertical and diagonal bands."""
    wavelet = pywt.Wavelet(family)
    filters = (wavelet.dec_lo, wavelet.dec_hi)
    rows = [_halve(images, taps, 1) for taps in filters]
    return [_halve(row, taps, 2) for taps in filters for row in rows]


def _standardise(images: Array) -> Array:
    centred = images - images.mean((1, 2, 3), keepdims=True)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean((1, 2, 3), keepdims=True) + 1e-8)


def wavelet_view(images: Float[Array, "b h w c"], family: str = "haar") -> Float[Array, "b h w c"]:
    """The four bands, each standardised, tiled two by two into an image of the input's size."""
    low, horizontal, vertical, diagonal = map(_standardise, dwt2(images, family))
    return jnp.concatenate([jnp.concatenate([low, horizontal], 2), jnp.concatenate([vertical, diagonal], 2)], 1)


def _amplitude(real: Array, imaginary: Array) -> Array:
    return jnp.sqrt(jnp.square(real) + jnp.square(imaginary))


def amplitude_by_fft(planes: Float[Array, "b c h w"]) -> Float[Array, "b c h half"]:
    """`abs(rfft2(planes))`."""
    spectrum = by_example(jnp.fft.rfft2)(planes)
    return _amplitude(spectrum.real, spectrum.imag)


def _cosines_and_sines(length: int, frequencies: int) -> np.ndarray:
    angles = 2 * np.pi * np.outer(np.arange(length), np.arange(frequencies)) / length
    return np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32)


def amplitude_by_products(planes: Float[Array, "b c h w"]) -> Float[Array, "b c h half"]:
    """The same, as two matrix products. On a CPU with a device for each core, XLA's FFT can wait for ever."""
    count, channels, height, width = planes.shape
    half = width // 2 + 1
    # Without its mean, a plane's rounding errors are small beside its weakest frequencies.
    mean = planes.mean((2, 3), keepdims=True)
    along_rows = (planes - mean).reshape(-1, width) @ _cosines_and_sines(width, half)
    columns = along_rows.reshape(-1, height, 2 * half).swapaxes(1, 2).reshape(-1, height)
    parts = (columns @ _cosines_and_sines(height, height)).reshape(count, channels, 2, half, 2, height)
    real = parts[:, :, 0, :, 0] - parts[:, :, 1, :, 1]
    imaginary = parts[:, :, 0, :, 1] + parts[:, :, 1, :, 0]
    is_constant_term = (np.arange(half)[:, None] + np.arange(height) == 0)[None, None]
    return _amplitude(jnp.where(is_constant_term, mean * height * width, real), imaginary).swapaxes(2, 3)


def fourier_view(images: Float[Array, "b h w c"], log: bool = True) -> Float[Array, "b h w c"]:
    """The centred, standardised amplitude spectrum. `log=False` is equation 4 to the letter."""
    height, width = images.shape[1:3]
    planes = images.transpose(0, 3, 1, 2)
    half = jax.lax.platform_dependent(planes, cpu=by_example(amplitude_by_products), default=amplitude_by_fft)
    half = jnp.log1p(half) if log else half
    # A real image has a point-symmetric spectrum, so the negative frequencies are copied, not computed.
    right = jnp.roll(half[..., : width // 2], height // 2, 2)
    left = jnp.roll(half[:, :, ::-1, :0:-1], height // 2 + 1, 2)
    return _standardise(jnp.concatenate([left, right], 3).transpose(0, 2, 3, 1))
