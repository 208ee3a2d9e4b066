"""Each person's appearance: a frozen backbone and RoIAlign, computed once and shared by all folds."""

import inspect
import sys
from dataclasses import asdict
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurg.data.cache import Cache
from jaxsurg.data.store import Store
from jaxsurg.data.video.frames import frame_store
from jaxsurg.methods.early.config import PRETRAINED, EarlyOptions
from jaxsurg.methods.early.instances import People
from jaxsurg.models import clip_weights, clips, conv_norm, resnet, vgg
from jaxsurg.ops import roi, views
from jaxsurg.storage import digest
from jaxsurg.training import devices
from jaxsurg.training.stage import Batch, Weights
from jaxsurg.training.weights import load_pretrained


class Appearance:
    """A backbone with RoIAlign on its last maps."""

    def __init__(self, config: EarlyOptions) -> None:
        self.config, dtype = (c := config.appearance), devices.compute_dtype(config.precision)
        stem = 64 // c.narrowing
        self.network, self._from_torch = {
            "vgg16": (vgg.VGG16(c.narrowing, dtype), vgg.from_torch),
            "resnet18": (resnet.ResNet18(stem, dtype, pooled=False), resnet.from_torch),
            "resnet50": (
                clips.Backbone(clips.Shape("resnet50", c.narrowing), dtype, pooled=False),
                lambda t: clip_weights.from_torch("resnet50", t),
            ),
        }[c.backbone]
        self.channels = {"vgg16": 512 // c.narrowing, "resnet18": 8 * stem, "resnet50": 32 * stem}[c.backbone]
        code = [inspect.getsource(module) for module in (clips, conv_norm, resnet, roi, vgg, sys.modules[__name__])]
        self.key = digest(asdict(c) | {"weights": None}, jnp.dtype(dtype).name, code)

    def _arguments(self, images: Array) -> tuple:
        return {"vgg16": (images,), "resnet18": (images, False), "resnet50": (images[:, None],)}[self.config.backbone]

    def _fresh(self) -> Any:
        return self.network.init(jax.random.key(0), *self._arguments(jnp.zeros((1, 32, 32, 3))))

    @cached_property
    def start(self) -> Weights:
        if (name := self.config.weights) is None:
            return jax.device_get(jax.jit(self._fresh)())
        name = PRETRAINED[self.config.backbone] if name == "imagenet" else name
        return load_pretrained(
            name, self._from_torch, jax.eval_shape(self._fresh), f"torchvision or timm {self.config.backbone}"
        )

    def people(self, weights: Weights, frames: Array, boxes: Array) -> Array:
        """(frame, person, feature)"""
        maps: Any = self.network.apply(weights, *self._arguments(views.rgb_view(frames.astype(jnp.float32) / 255)))
        maps, (height, width) = maps.reshape(len(frames), *maps.shape[-3:]), self.config.size
        corners = boxes * jnp.array([[[width, height] * 2]]) / 32
        pooled = jax.vmap(lambda m, b: roi.roi_align(m, b, self.config.bins))(maps, corners)
        return pooled.reshape(*boxes.shape[:2], -1)


class PeopleEncoder:
    """Gives (person, feature) for each observed frame, which must be in the cache."""

    unit, colour = "frames", "frames"

    def __init__(self, appearance: Appearance, people: People, cache: Cache) -> None:
        self.appearance, self.people, c = appearance, people, appearance.config
        self._videos = {name: people.recordings[name].videos["video"] for name in people.steps}
        self.stores = {"frames": frame_store(self._videos, c.size, cache), "boxes": Store(people.boxes)}
        self.shape: tuple[int, ...] = (self.stores["boxes"].shape[1], c.bins**2 * appearance.channels)
        self.pixels = c.size[0] * c.size[1]

    def key(self, recording: str) -> str:
        where = self.people.steps[recording], self.people.boxes[recording]
        return digest(self.appearance.key, self._videos[recording].key, where)

    def rows(self, recording: str) -> Batch:
        frames = self.stores["frames"].rows(recording, self.people.steps[recording])
        return {"frames": frames, "boxes": self.stores["boxes"].rows(recording)}

    def encode(self, weights: Weights, batch: Batch) -> Array:
        return self.appearance.people(weights, batch["frames"], batch["boxes"])
