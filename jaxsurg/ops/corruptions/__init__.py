"""GRAD's 18 image corruptions at 5 severities, after ImageNet-C (Hendrycks and Dietterich 2019).

Each is a function of one image in [0, 1], a key, and the settings of a severity. Sizes are in pixels.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, UInt8, UInt32

from jaxsurg.ops.corruptions import blur, digital, noise, occlusion

SEVERITIES = 5
FAMILIES: dict[str, dict[str, tuple[Any, tuple]]] = {
    "noise": {
        "gaussian_noise": (noise.gaussian, (0.08, 0.12, 0.18, 0.26, 0.38)),
        "shot_noise": (noise.shot, (60, 25, 12, 5, 3)),
        "impulse_noise": (noise.impulse, (0.03, 0.06, 0.09, 0.17, 0.27)),
        "speckle_noise": (noise.speckle, (0.15, 0.2, 0.35, 0.45, 0.6)),
    },
    "blur": {
        "defocus_blur": (blur.defocus, ((3, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5))),
        "motion_blur": (blur.motion, ((10, 3), (15, 5), (15, 8), (15, 12), (20, 15))),
        "glass_blur": (blur.glass, ((0.7, 1, 2), (0.9, 2, 1), (1, 2, 3), (1.1, 3, 2), (1.5, 4, 2))),
        "gaussian_blur": (blur.gaussian, (1, 2, 3, 4, 6)),
        "zoom_blur": (blur.zoom, ((0.01, 12), (0.01, 16), (0.02, 11), (0.02, 13), (0.03, 11))),
    },
    "occlusion": {
        "brightness": (occlusion.brightness, (0.1, 0.2, 0.3, 0.4, 0.5)),
        "spatter": (occlusion.spatter, occlusion.SPATTERS),
        "smoke": (occlusion.smoke, ((1.5, 2), (2, 2), (2.5, 1.7), (2.5, 1.5), (3, 1.4))),
        "contrast": (occlusion.contrast, (0.4, 0.3, 0.2, 0.1, 0.05)),
    },
    "digital": {
        "elastic_transform": (digital.elastic, (12.5, 16.25, 21.25, 25, 30)),
        "gamma": (digital.gamma, (1.25, 1.5, 2, 2.5, 3)),
        "jpeg_compression": (digital.jpeg, (25, 18, 15, 10, 7)),
        "pixelate": (digital.pixelate, (0.6, 0.5, 0.4, 0.3, 0.25)),
        "saturate": (digital.saturate, ((0.3, 0), (0.1, 0), (2, 0), (5, 0.1), (20, 0.2))),
    },
}
CORRUPTIONS = {name: entry for family in FAMILIES.values() for name, entry in family.items()}


@partial(jax.jit, static_argnames=("name", "severity"))
def corrupt(frames: UInt8[Array, "*lead h w 3"], seeds: UInt32[Array, "*lead 2"], name: str, severity: int) -> Array:
    """Severities count from 1. A frame's randomness depends on its own seed alone."""
    function, settings = CORRUPTIONS[name]

    def one(frame: Array, seed: Array) -> Array:
        key = jax.random.wrap_key_data(seed, impl="threefry2x32")
        # Levels are cut off and not rounded, as in ImageNet-C. The margin keeps a whole level whole in float32.
        return (function(frame / jnp.float32(255), key, settings[severity - 1]).clip(0, 1) * 255 + 1e-3).astype(
            jnp.uint8
        )

    with jax.numpy_rank_promotion("allow"), jax.default_matmul_precision("highest"):
        return jax.vmap(one)(frames.reshape(-1, *frames.shape[-3:]), seeds.reshape(-1, 2)).reshape(frames.shape)
