"""Colour, depth and infrared clips, augmented and brought to [0, 1]. All frames of a clip are treated alike."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Integer, PRNGKeyArray


def spread(key: PRNGKeyArray, limits: list[float], count: int) -> Array:
    """For each limit, `count` numbers drawn evenly between it and its negative."""
    draws = jax.random.uniform(key, (len(limits), count), minval=-1) * np.array(limits, np.float32)[:, None]
    # Without the barrier, XLA would draw them again for every pixel.
    return jax.lax.optimization_barrier(draws)


def affine_places(
    key: PRNGKeyArray, count: int, size: tuple[int, int], crop: int, degrees: float, zoom: float, shift: float
) -> Int[Array, "b s s"]:
    """For each pixel of a central square, the nearest one of a turned, zoomed and shifted frame, or -1 outside it.

    Nearest neighbours never blend a valid depth with an invalid one, or a near one with a far one.
    """
    (height, width), offsets = size, jnp.arange(crop) - (crop - 1) / 2
    angle, log_scale, down, across = spread(key, [np.radians(degrees), zoom, shift, shift], count)[..., None, None]
    y, x = offsets[None, :, None] * jnp.exp(log_scale), offsets[None, None] * jnp.exp(log_scale)
    rows = jnp.floor(y * jnp.cos(angle) - x * jnp.sin(angle) + height * (0.5 + down)).astype(jnp.int32)
    columns = jnp.floor(y * jnp.sin(angle) + x * jnp.cos(angle) + width * (0.5 + across)).astype(jnp.int32)
    return jnp.where((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width), rows * width + columns, -1)


def resample(clips: Integer[Array, "b t h w c"], places: Int[Array, "b s s"]) -> Array:
    """Gathers a pixel's values in all frames at once. Pixels from outside the frame are 0."""
    count, steps, _, _, channels = clips.shape
    columns = clips.transpose(0, 2, 3, 1, 4).reshape(count, -1, steps * channels)
    taken = jnp.where(places[..., None] >= 0, jax.vmap(lambda values, at: values[at])(columns, places), 0)
    return taken.reshape(*places.shape, steps, channels).transpose(0, 3, 1, 2, 4)


def relight(key: PRNGKeyArray, clips: Float[Array, "b t h w c"], brightness: float, contrast: float) -> Array:
    gain, stretch = 1 + spread(key, [brightness, contrast], len(clips))[..., None, None, None, None]
    mean = clips.mean((1, 2, 3, 4), keepdims=True)
    return (gain * (mean + stretch * (clips - mean))).clip(0, 1)


def range_noise(key: PRNGKeyArray, depth: Float[Array, "b t h w 1"], share: float) -> Array:
    """Gaussian noise in proportion to the range, which leaves invalid zeros as they are."""
    return depth * (1 + share * jax.random.normal(key, depth.shape))


def colour_mapped(depth: Float[Array, "b t h w 1"]) -> Float[Array, "b t h w 3"]:
    """The jet map of depth in [0, 1], with invalid zeros black."""
    peaks = np.array([3, 2, 1], np.float32).reshape(1, 1, 1, 1, 3)
    return jnp.where(depth > 0, (1.5 - jnp.abs(4 * depth - peaks)).clip(0, 1), 0)
