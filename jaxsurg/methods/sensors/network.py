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

from jaxsurg.evaluation.predictions import UNFAMILIAR_VIDEO
from jaxsurg.methods.sensors.config import MODALITY_STREAMS, SensorsOptions
from jaxsurg.models.backbones import BACKBONES, Backbone
from jaxsurg.models.layers import Head
from jaxsurg.models.network import Inputs, Network, Outputs
from jaxsurg.models.video_gate import OUTLIER_MEAN_SQUARE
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

    @property
    def mark_names(self) -> tuple[str, ...]:
        return (UNFAMILIAR_VIDEO,)

    @nn.nowrap
    def backbone(self, name: str | None = None) -> Backbone:
        clips = self.config.clips
        return BACKBONES[clips.backbone](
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
        features, name = features.astype(jnp.float32), f"seen_{modality}"
        if self.is_initializing() or (train and self.has_variable("batch_stats", name)):
            # Only its running mean and variance are wanted, to tell later whether a clip is like those of training.
            nn.BatchNorm(not train, momentum=0.95, use_bias=False, use_scale=False, name=name)(features)
        return head(features, self.class_mask())

    def _standardised(self, modality: str, features: Array) -> Array | None:
        """A modality's features, without their mean and variance in training. Runs of format 2 did not keep those."""
        if len(self.config.modalities) > 1:
            return self.standardise(modality + FEATURES, features)
        seen: Mapping[str, Array] | None = self.get_variable("batch_stats", f"seen_{modality}")
        if seen is None:
            return None
        deviation = jnp.sqrt(seen["var"])[None]
        return (features - seen["mean"][None]) / jnp.maximum(deviation, 0.1 * deviation.mean() + 1e-12)

    def _marks(self, inputs: Inputs) -> Array:
        """The steps at which any modality's clip is unlike those of training."""
        is_unfamiliar = jnp.zeros_like(inputs.valid)
        for modality in self.config.modalities:
            if (x := self._standardised(modality, inputs.streams[modality + FEATURES])) is not None:
                is_unfamiliar |= jnp.square(x).mean(1) > OUTLIER_MEAN_SQUARE
        return is_unfamiliar[:, None]

    @nn.compact
    def __call__(self, inputs: Inputs, *, train: bool) -> Outputs:
        late, used = self.config.late, self.config.modalities
        if len(used) == 1:
            logits = self.classify(used[0], inputs.streams[used[0] + FEATURES], train=train)
            return Outputs(logits, marks=self._marks(inputs))
        features = [self.standardise(name + FEATURES, inputs.streams[name + FEATURES]) for name in used]
        head = Head(late.dropout if train else 0.0, late.widths, name="head_late")
        return Outputs(head(jnp.concatenate(features, 1), self.class_mask()), marks=self._marks(inputs))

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
