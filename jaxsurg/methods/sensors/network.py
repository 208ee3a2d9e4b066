"""One input's backbone: from cached clips, through augmentation, to features."""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxsurg.errors import InputError
from jaxsurg.methods.sensors.config import INPUTS, SensorsOptions
from jaxsurg.models import clip_weights, clips, conv_norm
from jaxsurg.ops import modalities, views
from jaxsurg.storage import as_path, digest
from jaxsurg.training.devices import compute_dtype
from jaxsurg.training.stage import Batch, Weights
from jaxsurg.training.weights import load_pretrained

KINETICS = "https://dl.fbaipublicfiles.com/pytorchvideo/model_zoo/kinetics/"
DOWNLOADS = {"x3d_m": "X3D_M.pyth", "i3d": "I3D_8x8_R50.pyth"}


def pretrained(config: SensorsOptions) -> Weights | None:
    """The backbone's variables, or None if the config asks for random ones."""
    name, option = config.clips.backbone, f"--weights.{config.clips.backbone}"
    if (given := getattr(config.weights, name)) is None:
        return None
    if name in DOWNLOADS and (
        given.endswith(".pyth") or (given.endswith(".safetensors") and not as_path(given).expanduser().is_file())
    ):
        raise InputError(
            f"{given} is not a converted file of Kinetics weights. Download {KINETICS}{DOWNLOADS[name]}, and run "
            f"`jaxsurg convert {DOWNLOADS[name]} --out {name}.safetensors` here, or give that file with {option}. "
            f"To start from random weights, pass {option} None."
        )
    return load_pretrained(given, partial(clip_weights.from_torch, name), None, f"file of {name}'s weights")


class Network:
    """Its weights have the "params" "early" and "late", which the two phases of training tell apart."""

    def __init__(self, config: SensorsOptions, name: str) -> None:
        self.config, self.name, self.streams = config, name, INPUTS[name]
        self.backbone = clips.Backbone(config.clips.shape, compute_dtype(config.precision), config.clips.remat)
        self.pixels = config.clips.length * config.clips.crop**2

    @cached_property
    def key(self) -> str:
        """A hash of all but the weights that turns frames into features, this code included."""
        code = [inspect.getsource(module) for module in (clips, conv_norm, modalities, sys.modules[__name__])]
        return digest(self.name, asdict(self.config.clips), jnp.dtype(self.backbone.dtype).name, code)

    def init(self, start: Weights | None, key: PRNGKeyArray) -> Weights:
        variables = start or self.backbone.init(key, jnp.zeros((1, 2, 4, 4, 4 if self.name == "rgbd" else 3)))
        parts: dict[str, dict] = {"early": {}, "late": {}}
        for layer, params in variables["params"].items():
            parts["early" if layer.startswith(clips.EARLY) else "late"][layer] = params
        return {"params": parts, "batch_stats": variables["batch_stats"]}

    def _scaled(self, batch: Batch, key: PRNGKeyArray | None) -> dict[str, Array]:
        """Each stream in [0, 1]. All of a clip's streams are moved alike, and then changed each in its own way."""
        c, a, raw = self.config.clips, self.config.augment, {name: batch[name] for name in self.streams}
        if key is None:
            top, left = ((side - c.crop) // 2 for side in c.size)
            raw = {name: x[:, :, top : top + c.crop, left : left + c.crop] for name, x in raw.items()}
        else:
            keys, count = jax.random.split(key, 3), len(raw[self.streams[0]])
            places = modalities.affine_places(keys[0], count, c.size, c.crop, a.degrees, a.zoom, a.shift)
            raw = {name: modalities.resample(x, places) for name, x in raw.items()}
        limits = {"video": 255, "depth": 1000 * c.depth_limit_m, "ir": c.ir_limit}
        scaled = {name: x.astype(jnp.float32) / limits[name] for name, x in raw.items()}
        if key is not None and "video" in scaled:
            scaled["video"] = modalities.relight(keys[1], scaled["video"], a.brightness, a.contrast)
        if key is not None and "depth" in scaled and a.depth_noise:
            scaled["depth"] = modalities.range_noise(keys[2], scaled["depth"], a.depth_noise)
        return {name: x.clip(0, 1) for name, x in scaled.items()}

    def images(self, batch: Batch, key: PRNGKeyArray | None = None) -> Array:
        """What the backbone sees. It augments when given a key."""
        x, c = self._scaled(batch, key), self.config.clips
        if self.name == "depth_ir":
            joined = c.blend * modalities.colour_mapped(x["depth"]) + (1 - c.blend) * x["ir"]
        else:
            joined = jnp.concatenate(list(x.values()) * (3 if self.name in ("depth", "ir") else 1), 4)
        mean, deviation = np.full(
            (2, 1, 1, 1, 1, joined.shape[4]), np.reshape([0.45, 0.225], (2, 1, 1, 1, 1, 1)), np.float32
        )
        if c.backbone == "resnet50":
            mean[..., :3], deviation[..., :3] = views.IMAGENET_MEAN, views.IMAGENET_STD
        return (joined - mean) / deviation

    def features(
        self, weights: Mapping[str, Any], batch: Batch, key: PRNGKeyArray | None = None, whole: bool = False
    ) -> tuple[Array, Any]:
        """With the batch statistics after them. Given a key, the early layers train, and if `whole` the others too."""
        params = weights["params"]["early"] | weights["params"]["late"]
        variables = {"params": params, "batch_stats": weights["batch_stats"]}
        features, changed = self.backbone.apply(
            variables, self.images(batch, key), key is not None, whole, mutable="batch_stats"
        )
        return features, changed["batch_stats"]

    def cost(self) -> tuple[int, float]:
        """The backbone's parameters, and XLA's count of its operations on one clip."""
        c = self.config.clips
        clip = jax.ShapeDtypeStruct((1, c.length, c.crop, c.crop, 4 if self.name == "rgbd" else 3), jnp.float32)
        variables = jax.eval_shape(self.backbone.init, jax.random.key(0), clip)
        # At the highest precision every convolution takes its direct form, which is the one that papers count.
        with jax.default_device(jax.local_devices(backend="cpu")[0]), jax.default_matmul_precision("highest"):
            in_float32 = jax.jit(self.backbone.clone(dtype=jnp.float32).apply)
            counted: Any = in_float32.lower(variables, clip).cost_analysis()
        return sum(x.size for x in jax.tree.leaves(variables["params"])), counted["flops"]
