"""What comes between the camera and the scene: glare, drops, smoke and haze."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.ops.corruptions.filters import filter_matrix, gaussian_filter, neighbours, separable, smoothed

SPATTERS = (
    (0.65, 0.3, 4, 0.69, 0.6),
    (0.65, 0.3, 3, 0.68, 0.6),
    (0.65, 0.3, 2, 0.68, 0.5),
    (0.65, 0.3, 1, 0.65, 0),
    (0.67, 0.4, 1, 0.65, 0),
)
"""A noise's mean, deviation and blur, the level above which it is wet, and water's strength or 0 for mud."""
WATER, MUD = np.array([175, 238, 238], np.float32) / 255, np.array([63, 42, 20], np.float32) / 255
FARTHEST = 20


def brightness(x: Array, _: PRNGKeyArray, lift: Array) -> Array:
    """Raises HSV's value, which scales a pixel's colours alike."""
    value = x.max(2, keepdims=True)
    return jnp.where(value > 0, x / jnp.maximum(value, 1e-6), 1) * jnp.minimum(value + lift, 1)


def contrast(x: Array, _: PRNGKeyArray, share: Array) -> Array:
    """Keeps this share of each colour's distance from its mean over the image."""
    mean = x.mean((0, 1))
    return mean + share * (x - mean)


def smoke(x: Array, key: PRNGKeyArray, settings: tuple[Array, Array]) -> Array:
    """ImageNet-C's fog: a diamond-square field that wraps round, built by doubling a grid."""
    (density, decay), field, levels = settings, jnp.zeros((1, 1)), (max(x.shape[:2]) - 1).bit_length()
    noise = jax.random.uniform(key, (4**levels,), minval=-1)
    for level in range(levels):
        rough = noise[field.size : 4 * field.size].reshape(3, *field.shape) / decay ** (2 * level)
        along, down = (field + jnp.roll(field, -1, axis) for axis in (1, 0))
        centres = (along + jnp.roll(along, -1, 0)) / 4 + rough[0]
        tops = (along + centres + jnp.roll(centres, 1, 0)) / 4 + rough[1]
        sides = (down + centres + jnp.roll(centres, 1, 1)) / 4 + rough[2]
        field = jnp.stack([jnp.stack([field, tops], 2), jnp.stack([sides, centres], 2)], 1).reshape(2 * len(field), -1)
    field = (field - field.min()) / jnp.ptp(field)
    return (x + density * field[: x.shape[0], : x.shape[1], None]) * x.max() / (x.max() + density)


def _water(layer: Array) -> Array:
    """Drops that are lit from one side: the distance to a drop's rim, equalised and embossed."""
    wet = layer > 0
    around = neighbours(wet)
    distance = jnp.where(wet & ~(around[0][1] & around[1][0] & around[1][2] & around[2][1]), 0.0, FARTHEST)

    def spread(_: Array, distance: Array) -> Array:
        near = neighbours(distance)
        return jnp.stack([near[i][j] + np.float32(np.hypot(i - 1, j - 1)) for i, j in np.ndindex(3, 3)]).min(0)

    box = [filter_matrix(np.full(3, 1 / 3), n, "reflect") for n in layer.shape]
    steps = jnp.floor(separable(jax.lax.fori_loop(0, FARTHEST, spread, distance), *box) + 1e-3).astype(jnp.int32)
    below = (steps.ravel() <= jnp.arange(FARTHEST + 1)[:, None]).mean(1)
    least = below[steps.min()]
    near = neighbours(((below - least) / jnp.maximum(1 - least, 1e-6))[steps], "reflect")
    embossed = near[1][1] + near[1][2] + near[2][1] + 2 * near[2][2] - near[0][1] - near[1][0] - 2 * near[0][0]
    lit = layer * separable(embossed.clip(0, 1), *box)
    return lit / jnp.maximum(lit.max(), 1e-6)


def prepare_spatter(parameters: tuple[float, ...], size: tuple[int, int]) -> tuple:
    """Replaces the blur's sigma with its matrices."""
    mean, deviation, sigma, level, strength = parameters
    return mean, deviation, gaussian_filter(sigma, size), level, strength


def spatter(x: Array, key: PRNGKeyArray, settings: tuple) -> Array:
    """Adds drops of water at the lower severities, and mud at the higher ones."""
    mean, deviation, blur, level, strength = settings
    layer = separable(mean + deviation * jax.random.normal(key, x.shape[:2]), *blur)

    def with_water() -> Array:
        return x + strength * _water(jnp.where(layer < level, 0, layer))[..., None] * WATER

    def with_mud() -> Array:
        cover = smoothed((layer > level).astype(jnp.float32), 1.5)[..., None]
        return jnp.where(cover < 0.8, x, x + cover * (MUD - x))

    return jax.lax.cond(strength > 0, with_water, with_mud)
