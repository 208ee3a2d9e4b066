"""GRAD's model (Bai et al. 2025), in the order of the paper's equations.

    frames ── three views ── a backbone each ── a TCN each ──┐
                                                             ├── graph attention ── decoder ── logits
    kinematics ─────────────────────────── LSTM and TCN ─────┘

docs/guides/grad.md lists where it departs from the paper, and what the paper leaves open.
"""

from collections.abc import Mapping
from fractions import Fraction
from functools import partial

import chex
import flax.linen as nn
import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, UInt8

from jaxsurg.methods.grad.config import VIEWS, FramesConfig, GradOptions, ModelConfig
from jaxsurg.methods.grad.preprocessing import Preprocessed, local_steps, mark_names, preprocess, without_guesses
from jaxsurg.models.backbones import Backbone
from jaxsurg.models.fusion import Fusion
from jaxsurg.models.graph import Graph, GraphAttention, GraphConvolution
from jaxsurg.models.inputs import RelativeFeatures
from jaxsurg.models.layers import Classifier, Linear, dropout
from jaxsurg.models.network import Inputs, Network, Outputs
from jaxsurg.models.temporal import LSTM, ClipLSTM, DilatedTCN, EncoderDecoderTCN
from jaxsurg.ops import augmentation, views
from jaxsurg.ops.pool import grid_features

EMBEDDING_WIDTH = 128
TRAINING_SWEEPS = 4
"""In training on an accelerator, the LSTM remembers between 96 and 128 steps. In prediction it has no limit."""


@flax.struct.dataclass
class GradOutputs(Outputs):
    """The auxiliary logits are those of each node's own classifier. The nodes are the views, and then kinematics."""

    nodes: Float[Array, "time node width"] | None = None
    """The embeddings that the adversary compares."""


def _augmented(config: FramesConfig, keys: Mapping[str, Array], frames: UInt8[Array, "batch y x 3"]) -> Array:
    """`keys` has one for each random change that is to be made."""
    if config.crop_borders or "move" in keys:
        boxes = augmentation.lit_boxes(frames) if config.crop_borders else augmentation.whole_boxes(frames)
        if "move" in keys:
            boxes = augmentation.random_parts(keys["move"], boxes, config.zoom, config.flip)
        frames = augmentation.stretched(frames, boxes)
    if config.crop:
        frames = views.crop(frames, config.crop, keys.get("crop"))
    images = frames.astype(jnp.float32) / 255
    return augmentation.recoloured(keys["colour"], images, config.colour) if "colour" in keys else images


class NodeEncoder(nn.Module):
    """One node's embedding at each step, and the logits of a classifier that sees that node alone."""

    config: ModelConfig
    is_video: bool
    dtype: DTypeLike
    local_steps: int | None
    """See `preprocessing.local_steps`."""

    def _tcn(self, layers: int, train: bool) -> nn.Module:
        config = self.config
        if config.encoder == "ed_tcn":
            return EncoderDecoderTCN(config.width, config.kernel, config.norm, self.dtype, name="tcn")
        return DilatedTCN(config.width, layers, config.dropout if train else 0.0, self.dtype, config.causal, name="tcn")

    @nn.compact
    def __call__(
        self, x: Float[Array, "time channel"], present: Array, valid: Array, class_mask: Array, *, train: bool
    ) -> tuple[Array, Array]:
        config = self.config
        if self.is_video:
            # Equation 5: a view's features go through dropout and a TCN.
            x = x.astype(self.dtype)
            if config.projection:
                x = nn.relu(Linear(config.projection, self.dtype, name="projection")(x))
            rate = config.video_dropout if train else 0.0
            if config.relative_video:
                x = RelativeFeatures(config.width, rate, self.local_steps, self.dtype, name="relative")(
                    x, present, train
                )
            else:
                x = dropout(self, rate, x)
            node = self._tcn(config.video_layers, train)(x, valid)
        else:
            # Equation 2: kinematics go through a TCN and an LSTM, whose outputs are averaged.
            encoded = []
            if config.kinematics != "lstm":
                encoded.append(self._tcn(config.kinematics_layers, train)(x, valid))
            if config.kinematics != "tcn":
                encoded.append(
                    LSTM(config.width, TRAINING_SWEEPS if train else None, name="lstm")(x).astype(self.dtype)
                )
            node = sum(encoded[1:], encoded[0]) / len(encoded)
        return node, Classifier(name="classifier")(node, class_mask)


class Discriminator(nn.Module):
    """Equation 8 without its sigmoid: the logit that an embedding comes from the adversary's target modality."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, embeddings: Float[Array, "*batch width"]) -> Float[Array, "*batch"]:
        x = nn.leaky_relu(Linear(64, self.dtype)(embeddings), 0.2)
        x = jnp.tanh(Linear(16, self.dtype)(x))
        return Linear(1)(x)[..., 0]


class GradNetwork(Network):
    """Its inputs are "features" of (time, view, channel), "kinematics" of (time, column), or both."""

    config: GradOptions

    @property
    def view_names(self) -> tuple[str, ...]:
        """The views that are nodes. Of ready-made features that are not GRAD's three views, all are."""
        wanted = self.config.frames.views
        if "features" not in self.spec.streams:
            return wanted if "video" in self.spec.streams else ()
        if self.spec.feature_views:
            return self.spec.feature_views
        count = self.spec.feature_shape[0]
        if count == len(VIEWS):
            return VIEWS if len(wanted) == count else wanted
        return wanted if len(wanted) == count else tuple(f"view{number + 1}" for number in range(count))

    @property
    def node_names(self) -> tuple[str, ...]:
        if "kinematics" not in self.spec.streams:
            return self.view_names
        return self.view_names + (("left arm", "right arm") if self.config.model.arms else ("kinematics",))

    @property
    def mark_names(self) -> tuple[str, ...]:
        return mark_names(self)

    @property
    def judges_video(self) -> bool:
        """In joint training the features keep changing, so there are no statistics of them to compare with."""
        return not self.config.joint.enabled

    @property
    def is_fused(self) -> bool:
        """Whether it reads both video and kinematics."""
        return len(self.spec.streams) > 1

    @property
    def has_adversary(self) -> bool:
        return self.is_fused and self.config.loss.delta > 0

    @property
    def has_own_loss(self) -> bool:
        """Whether it is trained with its method `own_loss`, in place of equation 16."""
        return False

    @property
    def keeps_state(self) -> bool:
        return True

    @property
    def backbone_names(self) -> tuple[str, ...]:
        """The submodule that encodes each view. A frozen backbone is the same for all."""
        frames = self.config.frames
        return tuple(f"backbone_{view}" if frames.finetune else "backbone" for view in frames.views)

    @nn.nowrap
    def backbone(self, name: str | None = None) -> Backbone:
        frames = self.config.frames
        stages = {"frozen_stages": frames.frozen_stages, "last_stage": frames.last_stage}
        return self.config.backbone_choice.create(
            Fraction(64, frames.width), self.dtype, frames.remat, **stages, name=name
        )

    # The first stage, on single frames.

    def images(self, frames: UInt8[Array, "batch *time y x 3"], *, train: bool) -> Array:
        """Frames in [0, 1], cropped and, in training, augmented. All frames of a clip are changed alike."""
        chex.assert_shape(frames, (..., None, None, None, 3))
        config = self.config.frames
        wanted = {"move": config.zoom or config.flip, "crop": config.crop, "colour": config.colour}
        keys = {name: self.make_rng("dropout") for name in wanted if train and wanted[name]}
        if frames.ndim == 5:
            return jax.vmap(partial(_augmented, config, keys), in_axes=1, out_axes=1)(frames)
        return _augmented(config, keys, frames)

    @nn.compact
    def encode(self, name: str, rows: Mapping[str, Array], *, train: bool) -> Float[Array, "batch view channel"]:
        """Equations 3 and 4: the spatial, wavelet and Fourier views of each frame, each through its own backbone.

        A backbone of clips gives one row for each clip. Any other, if it is given clips, gives one for each frame.
        """
        config, clips = self.config.frames, self.images(rows["video"], train=train)
        images = clips.reshape(-1, *clips.shape[-3:])
        # Three separate networks run faster than one that is mapped over three sets of weights.
        backbones = {own_name: self.backbone(name=own_name) for own_name in dict.fromkeys(self.backbone_names)}
        features = []
        for view, backbone in zip(config.views, (backbones[own_name] for own_name in self.backbone_names)):
            if view == "wavelet":
                view_images = views.wavelet_view(images, config.wavelet)  # Equation 3.
            elif view == "fourier":
                view_images = views.fourier_view(images, config.fourier_log)  # Equation 4.
            else:
                view_images = backbone.normalise(images)
            if config.grid:
                features.append(grid_features(backbone(view_images, train=train, pool=False), config.grid))
            else:
                features.append(backbone(view_images.reshape(clips.shape) if config.clip else view_images, train=train))
        return jnp.stack(features, 1)

    @nn.compact
    def classify_views(self, features: Array, *, train: bool) -> Float[Array, "batch view classes"]:
        """A classifier on each view's features, which serves only to train the backbones.

        With `frames.lstm_clip`, consecutive rows are the frames of a clip, and go through an LSTM first.
        """
        config, logits = self.config.frames, []
        for view, x in enumerate(jnp.unstack(dropout(self, config.dropout if train else 0.0, features), axis=1)):
            if config.lstm_clip:
                width = x.shape[1]
                gates = Linear(4 * width, name=f"frame_gates{view}")(x).reshape(-1, config.lstm_clip, 4 * width)
                x = ClipLSTM(width, name=f"frame_lstm{view}")(gates).reshape(x.shape)
            logits.append(Classifier(name=f"frame_classifier{view}")(x, self.class_mask()))
        return jnp.stack(logits, 1)

    @nn.compact
    def project(self, features: Float[Array, "batch view channel"]) -> Float[Array, "batch view embedding"]:
        """The embeddings that the contrastive loss compares."""
        hidden = nn.relu(Linear(features.shape[2], name="frame_projection0")(features))
        return Linear(EMBEDDING_WIDTH, name="frame_projection1")(hidden)

    # The second stage, on a sequence.

    @nn.compact
    def __call__(self, inputs: Inputs, *, train: bool) -> GradOutputs:
        config, valid = self.config.model, inputs.valid
        x = preprocess(self, inputs, self.view_names, train=train)

        # Equations 2 and 5: a node for each view, and one for kinematics.
        embeddings, node_logits = zip(*self._encode_nodes(x, valid, train))
        nodes = jnp.stack(embeddings, 1)
        visible_nodes = nodes
        if self.is_fused:
            streams = ["features" if name in self.view_names else "kinematics" for name in self.node_names]
            visible_nodes = jnp.where(jnp.stack([x.visible[stream] for stream in streams], 1)[..., None], nodes, 0)

        # Equations 6 and 7: graph attention over the nodes of each time step.
        related, attention = self._relate(visible_nodes, valid, train)

        # Equation 12: the decoder weighs the nodes themselves against the graph's output.
        fused = Linear(config.width, self.dtype, name="direct")(visible_nodes.reshape(len(valid), -1))
        if related is not None:
            from_graph = Linear(config.width, self.dtype, name="readout")(related.reshape(len(valid), -1))
            fused = self.hyperparameter("model.alpha") * fused + self.hyperparameter("model.beta") * from_graph
        fused = fused.astype(self.dtype)

        # The paper goes straight to the classifier. The refining TCN and the vote are this recipe's additions.
        if config.refine_layers:
            rate = config.dropout if train else 0.0
            fused = DilatedTCN(config.width, config.refine_layers, rate, self.dtype, config.causal, name="refine")(
                fused, valid
            )
        logits = Classifier(name="classifier")(fused, self.class_mask())
        if not train and self.is_fused and self.config.vote and self.config.loss.branches > 0:
            logits = self._vote(logits, node_logits, x.present)
        return GradOutputs(without_guesses(logits, x.marks, self.class_mask()), node_logits, attention, x.marks, nodes)

    def _encode_nodes(self, x: Preprocessed, valid: Array, train: bool) -> list[tuple[Array, Array]]:
        node_inputs = {f"view{i}": x.streams["features"][:, i] for i in range(len(self.view_names))}
        if "kinematics" in self.spec.streams and self.config.model.arms:
            kinematics = x.streams["kinematics"]
            is_left = np.resize(_left_arm_columns(self.spec.columns), (1, kinematics.shape[1]))
            node_inputs |= {"left": kinematics * is_left, "right": kinematics * ~is_left}
        elif "kinematics" in self.spec.streams:
            node_inputs["kinematics"] = x.streams["kinematics"]
        nodes = []
        for name, values in node_inputs.items():
            is_video = name.startswith("view")
            encoder = NodeEncoder(self.config.model, is_video, self.dtype, local_steps(self.config), name=name)
            present = x.present["features" if is_video else "kinematics"]
            nodes.append(encoder(values, present, valid, self.class_mask(), train=train))
        return nodes

    def _relate(self, nodes: Float[Array, "time node width"], valid: Array, train: bool) -> tuple[Array | None, Array]:
        """The graph's output, or None without a graph, and the attention that each node gets in its first layer."""
        config, (steps, count, _) = self.config.model, nodes.shape
        attention = jnp.full((steps, count), 1 / count)
        if config.fusion != "graph" and self.is_fused:  # The alternatives of Table 11.
            return Fusion(config.fusion, len(self.view_names), self.dtype, name="fusion")(nodes, valid), attention
        if not config.graph.layers or count == 1:  # A lone node has nobody to attend to.
            return None, attention

        x, rate = nodes.swapaxes(0, 1), config.graph.dropout if train else 0.0
        for layer in range(config.graph.layers):
            if layer > 0:
                x = nn.elu(x)
            if config.graph.kind == "gat":
                heads = 1 if layer == config.graph.layers - 1 else config.graph.heads
                x, weights = GraphAttention(config.width, heads, rate, self.dtype, name=f"graph{layer}")(
                    x, Graph.complete(count)
                )
                if layer == 0:
                    attention = weights.reshape(count, count, steps, heads).mean((0, 3)).T
            else:  # The alternatives of Table 6. Dropout is drawn with time first, so that padding changes nothing.
                kinds = [int(name not in self.view_names) for name in self.node_names]
                x = dropout(self, rate, x.swapaxes(0, 1)).swapaxes(0, 1)
                x = GraphConvolution(config.width, self.dtype, name=f"graph{layer}")(
                    x, kinds if config.graph.kind == "rgcn" else None
                )
        return x.swapaxes(0, 1), attention

    def _vote(self, logits: Array, node_logits: tuple[Array, ...], present: Mapping[str, Bool[Array, "time"]]) -> Array:
        """The mean logits of the fusion and of each stream that is present. A stream's nodes share its vote."""
        by_stream = jnp.split(jnp.stack(node_logits), [len(self.view_names)])
        video, kinematics = (stream_logits.mean(0) for stream_logits in by_stream)
        has_video, has_kinematics = present["features"][:, None], present["kinematics"][:, None]
        return (logits + has_video * video + has_kinematics * kinematics) / (1.0 + has_video + has_kinematics)

    @nn.compact
    def discriminate(self, embeddings: Array) -> Array:
        """Equation 8. Equations 9, 15 and 16 are in losses.py."""
        return Discriminator(self.dtype, name="discriminator")(embeddings)


def _left_arm_columns(columns: tuple[str, ...]) -> np.ndarray:
    """Those that are named left or, if that does not divide them, the first half."""
    is_named_left = np.array(["left" in name for name in columns])
    if is_named_left.any() and not is_named_left.all():
        return is_named_left
    return np.arange(len(columns)) < len(columns) / 2
