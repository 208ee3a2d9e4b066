"""GRAD's 18 image corruptions at 5 severities, after ImageNet-C (Hendrycks and Dietterich 2019).

Each is a function of one image in [0, 1], a key, and the settings of a severity. Sizes are in pixels.
The settings are passed as arrays that have the same shapes at every severity, so each corruption is compiled once for
a shape of batch, and that program serves all five severities.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt8, UInt32

from jaxsurg.ops.corruptions import blur, digital, noise, occlusion
from jaxsurg.ops.corruptions.filters import gaussian_filter


class Corruption(NamedTuple):
    """A corruption and its parameters at each severity.

    `apply(image, key, settings)` runs on the device. `prepare(parameters, (height, width))` runs on the host, and turns
    one severity's parameters into settings such as filter matrices. Without it, the parameters are the settings.
    """

    apply: Callable[[Array, Array, Any], Array]
    parameters: tuple
    prepare: Callable[[Any, tuple[int, int]], Any] | None = None


SEVERITIES = 5
FAMILIES: dict[str, dict[str, Corruption]] = {
    "noise": {
        "gaussian_noise": Corruption(noise.gaussian, (0.08, 0.12, 0.18, 0.26, 0.38)),
        "shot_noise": Corruption(noise.shot, (60, 25, 12, 5, 3), noise.prepare_shot),
        "impulse_noise": Corruption(noise.impulse, (0.03, 0.06, 0.09, 0.17, 0.27)),
        "speckle_noise": Corruption(noise.speckle, (0.15, 0.2, 0.35, 0.45, 0.6)),
    },
    "blur": {
        "defocus_blur": Corruption(
            blur.defocus, ((3, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5)), blur.prepare_defocus
        ),
        "motion_blur": Corruption(blur.motion, ((10, 3), (15, 5), (15, 8), (15, 12), (20, 15)), blur.prepare_motion),
        "glass_blur": Corruption(
            blur.glass, ((0.7, 1, 2), (0.9, 2, 1), (1, 2, 3), (1.1, 3, 2), (1.5, 4, 2)), blur.prepare_glass
        ),
        "gaussian_blur": Corruption(blur.gaussian, (1, 2, 3, 4, 6), gaussian_filter),
        "zoom_blur": Corruption(
            blur.zoom, ((0.01, 12), (0.01, 16), (0.02, 11), (0.02, 13), (0.03, 11)), blur.prepare_zoom
        ),
    },
    "occlusion": {
        "brightness": Corruption(occlusion.brightness, (0.1, 0.2, 0.3, 0.4, 0.5)),
        "spatter": Corruption(occlusion.spatter, occlusion.SPATTERS, occlusion.prepare_spatter),
        "smoke": Corruption(occlusion.smoke, ((1.5, 2), (2, 2), (2.5, 1.7), (2.5, 1.5), (3, 1.4))),
        "contrast": Corruption(occlusion.contrast, (0.4, 0.3, 0.2, 0.1, 0.05)),
    },
    "digital": {
        "elastic_transform": Corruption(digital.elastic, (12.5, 16.25, 21.25, 25, 30)),
        "gamma": Corruption(digital.gamma, (1.25, 1.5, 2, 2.5, 3), digital.prepare_gamma),
        "jpeg_compression": Corruption(digital.jpeg, (25, 18, 15, 10, 7)),
        "pixelate": Corruption(digital.pixelate, (0.6, 0.5, 0.4, 0.3, 0.25), digital.prepare_pixelate),
        "saturate": Corruption(digital.saturate, ((0.3, 0), (0.1, 0), (2, 0), (5, 0.1), (20, 0.2))),
    },
}
CORRUPTIONS = {name: entry for family in FAMILIES.values() for name, entry in family.items()}


def corrupt(frames: Array | np.ndarray, seeds: Array | np.ndarray, name: str, severity: int) -> Array:
    """Corrupts uint8 frames of shape (..., height, width, 3), given uint32 seeds of shape (..., 2).

    Severities count from 1. A frame's randomness depends on its own seed alone.
    """
    return _corrupt_batch(frames, seeds, _settings(name, severity, frames.shape), name)


def trace_corruption(
    frames: Array | jax.ShapeDtypeStruct, seeds: Array | jax.ShapeDtypeStruct, name: str, severity: int = 1
) -> jax.stages.Traced:
    """Traces the program that `corrupt` runs, without running it. Every severity gives the same program.

    The arguments may be shapes that carry a sharding. `.lower().compile()` then compiles it for those devices.
    """
    return _corrupt_batch.trace(frames, seeds, _settings(name, severity, frames.shape), name)


@partial(jax.jit, static_argnames="name")
def _corrupt_batch(
    frames: UInt8[Array, "*lead h w 3"], seeds: UInt32[Array, "*lead 2"], settings: Any, name: str
) -> Array:
    def corrupt_frame(frame: Array, seed: Array) -> Array:
        key = jax.random.wrap_key_data(seed, impl="threefry2x32")
        image = CORRUPTIONS[name].apply(frame / jnp.float32(255), key, settings)
        # Levels are cut off and not rounded, as in ImageNet-C. The margin keeps a whole level whole in float32.
        return (image.clip(0, 1) * 255 + 1e-3).astype(jnp.uint8)

    with jax.numpy_rank_promotion("allow"), jax.default_matmul_precision("highest"):
        corrupted = jax.vmap(corrupt_frame)(frames.reshape(-1, *frames.shape[-3:]), seeds.reshape(-1, 2))
    return corrupted.reshape(frames.shape)


def _settings(name: str, severity: int, frames_shape: tuple[int, ...]) -> Any:
    height, width = frames_shape[-3:-1]
    return jax.tree.map(lambda stacked: stacked[severity - 1], _stacked_settings(name, (height, width)))


@lru_cache(maxsize=len(CORRUPTIONS))
def _stacked_settings(name: str, size: tuple[int, int]) -> Any:
    """Builds a corruption's settings for frames of this size. The first axis of each array is the severity."""
    corruption = CORRUPTIONS[name]
    settings = corruption.parameters
    if corruption.prepare is not None:
        settings = tuple(corruption.prepare(parameters, size) for parameters in corruption.parameters)
    return jax.tree.map(_pad_and_stack, *settings)


def _pad_and_stack(*values: float | np.ndarray) -> np.ndarray:
    """Stacks one setting's values over the severities. Smaller arrays are padded at the end with zeros."""
    arrays = [np.asarray(value) for value in values]
    largest_shape = np.max([array.shape for array in arrays], axis=0)
    dtype = np.result_type(*arrays)
    if np.issubdtype(dtype, np.floating):
        dtype = np.dtype(np.float32)
    stacked = np.zeros((len(arrays), *largest_shape), dtype)
    for index, array in enumerate(arrays):
        unpadded = tuple(slice(length) for length in array.shape)
        stacked[index, ...][unpadded] = array
    return stacked
