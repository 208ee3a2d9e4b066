"""RoIAlign (He et al. 2017), as torchvision computes it. It is separable, so it is two small matrix products."""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float


def _weights(start: Array, end: Array, length: int, bins: int, aligned: bool) -> Float[Array, "box bin pixel"]:
    """How much each pixel along one axis counts in each bin: the mean of bilinear samples, one or so to a pixel."""
    size = (end - start if aligned else jnp.maximum(end - start, 1))[:, None, None] / bins
    count, sample = jnp.ceil(size), jnp.arange(math.ceil(length / bins) + 1)[None, None]
    at = (
        start[:, None, None]
        - aligned / 2
        + size * (jnp.arange(bins)[None, :, None] + (sample + 0.5) / jnp.maximum(count, 1))
    )
    counted = (sample < count) & (at >= -1) & (at <= length)
    tent = jnp.maximum(1 - jnp.abs(at.clip(0, length - 1)[..., None] - jnp.arange(length)[None, None, None]), 0)
    return (tent * counted[..., None]).sum(2) / jnp.maximum(count, 1)


def roi_align(maps: Float[Array, "h w c"], boxes: Float[Array, "box 4"], bins: int, aligned: bool = True) -> Array:
    """(box, bins, bins, c), for boxes of left, top, right and bottom in the map's pixels and no larger than it."""
    rows, columns = (_weights(boxes[:, 1 - i], boxes[:, 3 - i], maps.shape[i], bins, aligned) for i in (0, 1))
    return jnp.einsum("pyh,pxw,hwc->pyxc", rows, columns, maps.astype(jnp.float32), precision="highest")
