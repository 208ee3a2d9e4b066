"""The modality study's model (Bastian et al. 2022): a backbone for each modality, and a classifier on their features.

    colour clip ── backbone ──┐
                              ├── three dense layers (late fusion) ── logits
    depth clip ─── backbone ──┘

A single modality, early fusion and blending have one backbone, whose own head gives the logits.
"""

from collections.abc import Mapping

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsurg.methods.sensors.config import MODALITY_STREAMS, SensorsOptions
from jaxsurg.models.backbones import Backbone
from jaxsurg.models.layers import Head
from jaxsurg.models.network import Inputs, Network, Outputs
from jaxsurg.ops import modalities

FEATURES = "_features"
"""The input that a modality's backbone gives has the modality's name and then this."""


class SensorsNetwork(Network):
    """Its inputs are each modality's features, such as "rgb_features", of (time, channel)."""

    config: SensorsOptions
    early_layers_only: bool = False
    """Whether training adapts only each backbone's early layers, as the first of its two phases does."""

    @property
    def keeps_state(self) -> bool:
        return True  # It has none to keep, since each clip is classified alone.

    @nn.nowrap
    def backbone(self, name: str | None = None) -> Backbone:
        clips = self.config.clips
        return self.config.backbone_choice.create(
            clips.narrowing, self.dtype, clips.remat, clips.most_blocks, self.early_layers_only, name=name
        )

    def _scaled_clips(self, clips: Mapping[str, Array], train: bool) -> dict[str, Array]:
        """Each stream cropped and in [0, 1]. In training all streams are moved alike, and then each is changed."""
        config, augment = self.config.clips, self.config.augment
        if train:
            count = len(next(iter(clips.values())))
            changes = augment.degrees, augment.zoom, augment.shift
            places = modalities.affine_places(self.make_rng("dropout"), count, config.size, config.crop, *changes)
            clips = {stream: modalities.resample(x, places) for stream, x in clips.items()}
        else:
            top, left = ((side - config.crop) // 2 for side in config.size)
            clips = {stream: x[:, :, top : top + config.crop, left : left + config.crop] for stream, x in clips.items()}
        limits = {"video": 255, "depth": 1000 * config.depth_limit_m, "ir": config.ir_limit}
        scaled = {stream: x.astype(jnp.float32) / limits[stream] for stream, x in clips.items()}
        if train and "video" in scaled:
            scaled["video"] = modalities.relight(
                self.make_rng("dropout"), scaled["video"], augment.brightness, augment.contrast
            )
        if train and "depth" in scaled and augment.depth_noise:
            scaled["depth"] = modalities.range_noise(self.make_rng("dropout"), scaled["depth"], augment.depth_noise)
        return {stream: x.clip(0, 1) for stream, x in scaled.items()}

    def images(
        self, modality: str, rows: Mapping[str, Array], *, train: bool
    ) -> Float[Array, "batch time y x channel"]:
        """A modality's clips in [0, 1], with three channels, or four for early fusion."""
        raw = {stream: rows[stream] for stream in MODALITY_STREAMS[modality]}
        chex.assert_shape(list(raw.values()), (None, None, *self.config.clips.size, None))
        clips, blend = self._scaled_clips(raw, train), self.config.clips.blend
        if modality == "depth_ir":
            return blend * modalities.colour_mapped(clips["depth"]) + (1 - blend) * clips["ir"]
        repeats = 3 if modality in ("depth", "ir") else 1
        return jnp.concatenate(list(clips.values()) * repeats, -1)

    @nn.compact
    def encode(self, name: str, rows: Mapping[str, Array], *, train: bool) -> Float[Array, "batch channel"]:
        modality = name.removesuffix(FEATURES)
        backbone = self.backbone(name=f"backbone_{modality}")
        clips = backbone.normalise(self.images(modality, rows, train=train))
        return backbone(clips if backbone.takes_clips else clips[:, -1], train=train)

    @nn.compact
    def classify(self, modality: str, features: Array, *, train: bool) -> Float[Array, "batch classes"]:
        """One backbone's own head, which it is trained with."""
        head = Head(self.config.training.dropout if train else 0.0, name=f"head_{modality}")
        return head(features.astype(jnp.float32), self.class_mask())

    @nn.compact
    def __call__(self, inputs: Inputs, *, train: bool) -> Outputs:
        late, used = self.config.late, self.config.modalities
        if len(used) == 1:
            return Outputs(self.classify(used[0], inputs.streams[used[0] + FEATURES], train=train))
        features = [self.standardise(name + FEATURES, inputs.streams[name + FEATURES]) for name in used]
        head = Head(late.dropout if train else 0.0, late.widths, name="head_late")
        return Outputs(head(jnp.concatenate(features, 1), self.class_mask()))

    @nn.nowrap
    def backbone_cost(self, channels: int) -> tuple[int, float]:
        """One backbone's parameters, and XLA's count of its operations on one clip."""
        config, backbone = self.config.clips, self.backbone().clone(dtype=jnp.float32)
        time_axis = (config.length,) if backbone.takes_clips else ()
        clip = jax.ShapeDtypeStruct((1, *time_axis, config.crop, config.crop, channels), jnp.float32)
        variables = jax.eval_shape(lambda x: backbone.init(jax.random.key(0), x, train=False), clip)
        # At the highest precision every convolution takes its direct form, which is the one that papers count.
        with jax.default_device(jax.local_devices(backend="cpu")[0]), jax.default_matmul_precision("highest"):
            counted = (
                jax.jit(backbone.apply, static_argnames="train").lower(variables, clip, train=False).cost_analysis()
            )
        return sum(x.size for x in jax.tree.leaves(variables["params"])), (counted or {})["flops"]
