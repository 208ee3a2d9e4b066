"""Cropping and augmenting single frames on the device.

A box is the top, left, height and width of a part of a frame, in pixels. A negative width runs from right to left.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from jaxsurg.ops.modalities import relight, spread

DARK = 24
"""A pixel whose colours are all below this, out of 255, may be part of a border. Compression leaves it above 0."""
LIT_SHARE = 0.2
"""A row or column with fewer lit pixels than this is border, though it may hold a logo or some text."""
SMALLEST_IMAGE = 0.4
"""Of a frame's side. A smaller lit part is taken for a dark scene, and that side is left whole."""


def whole_boxes(frames: UInt8[Array, "b h w c"]) -> Float[Array, "b 4"]:
    return jnp.tile(np.array([[0, 0, *frames.shape[1:3]]], np.float32), (len(frames), 1))


def _lit_span(is_lit: Array) -> tuple[Array, Array]:
    """The start and the length of each frame's span from its first lit line to its last."""
    side, start = is_lit.shape[1], is_lit.argmax(1)
    length = side - is_lit[:, ::-1].argmax(1) - start
    is_image = length >= SMALLEST_IMAGE * side
    return jnp.where(is_image, start, 0), jnp.where(is_image, length, side)


def lit_boxes(frames: UInt8[Array, "b h w c"]) -> Float[Array, "b 4"]:
    """Each frame without its black borders. A frame's box depends on no other frame, so it can be found online."""
    is_lit = (frames.max(3) >= DARK).astype(jnp.float32)
    (top, height), (left, width) = (_lit_span(is_lit.mean(axis) > LIT_SHARE) for axis in (2, 1))
    return jnp.stack([top, left, height, width], 1).astype(jnp.float32)


def random_parts(key: PRNGKeyArray, boxes: Float[Array, "b 4"], zoom: float, flip: bool) -> Float[Array, "b 4"]:
    """A part of each box, anywhere in it, with sides shorter by up to the share `zoom`. `flip` mirrors half of them."""
    cut, down, across, coin = (spread(key, [1.0] * 4, len(boxes)) + 1) / 2
    (top, left, height, width), cut = boxes.T, cut * zoom
    top, left = top + down * cut * height, left + across * cut * width
    height, width, is_mirrored = (1 - cut) * height, (1 - cut) * width, (coin < 0.5) & flip
    return jnp.stack(
        [top, jnp.where(is_mirrored, left + width, left), height, jnp.where(is_mirrored, -width, width)], 1
    )


def _interpolation(start: Array, length: Array, side: int) -> Float[Array, "b new old"]:
    """The linear weights that stretch a span of each frame over the whole side. No pixel outside the span counts."""
    start, length, pixels = start[:, None], length[:, None], jnp.arange(side, dtype=jnp.float32)
    centres = start + length * (pixels[None] + 0.5) / side
    centres = centres.clip(jnp.minimum(start, start + length) + 0.5, jnp.maximum(start, start + length) - 0.5)
    return jnp.maximum(1 - jnp.abs(centres[:, :, None] - 0.5 - pixels[None, None]), 0)


def stretched(frames: UInt8[Array, "b h w c"], boxes: Float[Array, "b 4"]) -> Float[Array, "b h w c"]:
    """Each frame's box at the size of the whole frame. It is two matrix products, where a gather would be slow."""
    top, left, height, width = jax.lax.optimization_barrier(boxes).T
    rows, columns = _interpolation(top, height, frames.shape[1]), _interpolation(left, width, frames.shape[2])
    taller = jnp.einsum("byh,bhwc->bywc", rows, frames.astype(jnp.float32))
    return jnp.einsum("bxw,bywc->byxc", columns, taller)


def recoloured(key: PRNGKeyArray, images: Float[Array, "b h w 3"], strength: float) -> Float[Array, "b h w 3"]:
    """Images in [0, 1], each with its saturation, contrast and brightness changed by up to the share `strength`."""
    saturation_key, light_key = jax.random.split(key)
    saturation, grey = 1 + spread(saturation_key, [strength], len(images))[0], images.mean(3, keepdims=True)
    images = grey + saturation[:, None, None, None] * (images - grey)
    return relight(light_key, images[:, None], strength, strength)[:, 0]
