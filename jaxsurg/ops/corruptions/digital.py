"""What processing does to an image."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.ops.corruptions.filters import grey_levels, linear_matrix, separable, smoothed

# The example tables of the JPEG standard, annex K.
LUMINANCE = np.array([
    [16, 11, 10, 16, 24, 40, 51, 61], [12, 12, 14, 19, 26, 58, 60, 55], [14, 13, 16, 24, 40, 57, 69, 56],
    [14, 17, 22, 29, 51, 87, 80, 62], [18, 22, 37, 56, 68, 109, 103, 77], [24, 35, 55, 64, 81, 104, 113, 92],
    [49, 64, 78, 87, 103, 121, 120, 101], [72, 92, 95, 98, 112, 100, 103, 99],
])  # fmt: skip
CHROMINANCE = np.pad(
    [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]], (0, 4), constant_values=99
)
YCBCR = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]], np.float32)


def prepare_gamma(power: float, _: tuple[int, int]) -> np.ndarray:
    """Tabulates the power of each grey level, since looking it up is faster than computing it for every pixel."""
    return (np.arange(256) / 255) ** power


def gamma(x: Array, _: PRNGKeyArray, table: Array) -> Array:
    return table[grey_levels(x)]


def saturate(x: Array, _: PRNGKeyArray, settings: tuple[Array, Array]) -> Array:
    """Changes HSV's saturation, which scales each colour's distance below the largest. Grey has the hue of red."""
    value, chroma = x.max(2, keepdims=True), jnp.ptp(x, 2, keepdims=True)
    saturation = (settings[0] * chroma / jnp.maximum(value, 1e-6) + settings[1]).clip(0, 1)
    return value * (
        1 - saturation * jnp.where(chroma > 0, (value - x) / jnp.maximum(chroma, 1e-6), jnp.array([0, 1, 1]))
    )


def prepare_pixelate(share: float, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Builds the matrices that shrink each axis to this share of its length, by averaging, and enlarge it again."""

    def blocks(length: int) -> np.ndarray:
        count, centres = max(int(length * share), 1), np.arange(length) + 0.5
        inside = np.ceil(centres * count / length) - 1 == np.arange(count)[:, None]
        return (inside / inside.sum(1, keepdims=True))[(centres * count / length).astype(int)]

    return blocks(size[0]), blocks(size[1])


def pixelate(x: Array, _: PRNGKeyArray, matrices: tuple[Array, Array]) -> Array:
    return jnp.round(255 * separable(x, *matrices)) / 255


def _quantised(plane: Array, table: np.ndarray, quality: Array) -> Array:
    from scipy.fft import dct

    steps = ((table * (5000 // quality) + 50) // 100).clip(1, 255).astype(np.float32)
    blocks, cosines = plane.reshape(len(plane) // 8, 8, -1, 8), dct(np.eye(8, dtype=np.float32), norm="ortho", axis=0)
    kept = jnp.round(jnp.einsum("ui,aibj,vj->abuv", cosines, blocks, cosines) * (1 / steps)) * steps
    return jnp.round(jnp.einsum("ui,abuv,vj->aibj", cosines, kept, cosines)).clip(-128, 127).reshape(plane.shape)


def jpeg(x: Array, _: PRNGKeyArray, quality: Array) -> Array:
    """All that JPEG loses, at a quality under 50: colour at half the resolution, and rounded cosine coefficients."""
    height, width = x.shape[:2]
    planes = jnp.round(jnp.pad(255 * x - 128, [(0, -height % 16), (0, -width % 16), (0, 0)], "edge") @ YCBCR.T)
    halved = planes[..., 1:].reshape(len(planes) // 2, 2, -1, 2, 2).mean((1, 3))
    doubling = [linear_matrix(np.arange(2 * n) / 2 - 0.25, n) for n in halved.shape[:2]]
    colours = [separable(_quantised(halved[..., i], CHROMINANCE, quality), *doubling) for i in range(2)]
    planes = jnp.stack([_quantised(planes[..., 0], LUMINANCE, quality), *colours], 2)[:height, :width]
    return jnp.round(planes @ np.linalg.inv(YCBCR).T + 128) / 255


def elastic(x: Array, key: PRNGKeyArray, strength: Array) -> Array:
    """Each pixel comes from a little way off, along a smooth random field."""
    height, width = x.shape[:2]
    field = jax.random.uniform(key, (height, width, 2), minval=-0.005 * height, maxval=0.005 * height)
    offsets = strength * smoothed(field, (0.01 * height, 0.01 * width), "symmetric", 3)
    places = list(jnp.moveaxis(offsets, 2, 0) + np.indices((height, width), np.float32))
    return jax.vmap(lambda plane: jax.scipy.ndimage.map_coordinates(plane, places, 1, "reflect"), 2, 2)(x)
