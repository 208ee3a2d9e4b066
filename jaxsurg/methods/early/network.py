"""Early recognition's model (Nishikawa and Ohya 2025): the people in a process's first seconds, as a point cloud.

    frames ── frozen backbone ── RoIAlign ──┐
                                            ├── graph ── a point transformer for each temporal segment ── logits
    boxes ──────────────────────────────────┘

It gives logits after every observed step, each from the prefix of the process that ends there.
"""

from collections.abc import Mapping
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsurg.methods.early.config import EarlyOptions
from jaxsurg.models.backbones import Backbone
from jaxsurg.models.layers import Classifier, Head, Linear
from jaxsurg.models.network import Inputs, Network, Outputs
from jaxsurg.models.segments import SegmentEncoder, max_over_present
from jaxsurg.ops import roi


class PeopleGraph(NamedTuple):
    """A node for each person in each frame. A frame with fewer people has empty slots."""

    nodes: Float[Array, "time person channel"]
    places: Float[Array, "time person 3"]
    """The (x, y, t) of each node, in [0, 1]."""
    present: Bool[Array, "time person"]


class EarlyNetwork(Network):
    """Its inputs are "boxes" of (time, person, corner) and, unless it sees only positions, each person's "features"."""

    config: EarlyOptions

    @nn.nowrap
    def backbone(self, name: str | None = None) -> Backbone:
        return self.config.backbone_choice.create(self.config.appearance.narrowing, self.dtype, name=name)

    @nn.compact
    def encode(self, name: str, rows: Mapping[str, Array], *, train: bool) -> Float[Array, "frame person channel"]:
        """Each person's appearance: RoIAlign on the last maps of a frozen backbone."""
        config, frames, boxes = self.config.appearance, rows["video"], rows["boxes"]
        chex.assert_shape([frames, boxes], (len(frames), ...))
        backbone, (height, width) = self.backbone(name="backbone"), config.size
        maps = backbone(backbone.normalise(frames.astype(jnp.float32) / 255), train=False, pool=False)
        corners = boxes * jnp.array([[[width, height, width, height]]]) / backbone.stride
        pooled = jax.vmap(roi.roi_align, (0, 0, None))(maps, corners, config.bins)
        return pooled.reshape(*boxes.shape[:2], -1)

    def graph(self, inputs: Inputs) -> PeopleGraph:
        """Equation 1: each node has a person's appearance, and a place in the image and in time."""
        boxes, kind = inputs.streams["boxes"], self.config.model.nodes
        chex.assert_shape(boxes, (None, None, 4))
        times = jnp.broadcast_to(jnp.arange(1, len(boxes) + 1)[:, None, None] / len(boxes), (*boxes.shape[:2], 1))
        centres = (boxes[..., :2] + boxes[..., 2:]) / 2
        places = jnp.concatenate([jnp.zeros_like(centres) if kind == "appearance" else centres, times], 2)
        nodes = jnp.ones_like(times)
        if kind != "positions":
            # Scaled to unit length, so that neither the backbone nor the number of its features sets their weight.
            features = inputs.streams["features"].astype(jnp.float32)
            nodes = jax.nn.standardize(features) / features.shape[2] ** 0.5
        return PeopleGraph(nodes.astype(self.dtype), places, boxes[..., 2] > 0)

    @nn.compact
    def __call__(self, inputs: Inputs, *, train: bool) -> Outputs:
        config, graph, steps = self.config.model, self.graph(inputs), len(inputs.valid)
        span = steps // config.segments

        # Section 3.4, equations 2 to 4: each temporal segment has its own point transformer, and is max-pooled.
        encoders = nn.vmap(SegmentEncoder, variable_axes={"params": 0}, split_rngs={"params": True})(
            config.width, config.hidden, config.layers, config.absolute, config.jraph, self.dtype, name="streams"
        )
        vectors = encoders(*(x.reshape(config.segments, span, *x.shape[1:]) for x in graph))

        # A segment gives the dummy node's vector until it starts, and that of its whole graph once it is over.
        by_segment = []
        for number, segment in enumerate(jnp.unstack(vectors)):
            before, after = segment[:1].repeat(number * span, 0), segment[-1:].repeat(steps - (number + 1) * span, 0)
            by_segment.append(jnp.concatenate([before, segment[1:], after]))

        # The segments' vectors are joined, and a small network classifies them.
        joined = nn.LayerNorm(name="norm")(jnp.concatenate(by_segment, 1).astype(jnp.float32))
        head = Head(config.dropout if train else 0.0, (config.hidden,), name="head")
        return Outputs(head(joined, self.class_mask()))


class GroupResidualNetwork(EarlyNetwork):
    """The paper's comparison model (Zhai et al. 2023), as its released code has it. It sees no positions.

    People are followed over time by their place from the left.
    """

    def _mlp(self, x: Array) -> Array:
        # The layers are made from the output back, which is the order that numbers their stored weights.
        output, norm = Linear(x.shape[-1], self.dtype), nn.LayerNorm(dtype=self.dtype)
        return output(nn.relu(norm(Linear(self.config.model.hidden, self.dtype)(x))))

    @nn.compact
    def __call__(self, inputs: Inputs, *, train: bool) -> Outputs:
        config, (nodes, _, present), zero = self.config.model, self.graph(inputs), jnp.zeros((), self.dtype)
        x = self._mlp(nn.relu(Linear(config.width, self.dtype)(nodes)))
        leader = jnp.broadcast_to(max_over_present(x, present, zero)[:, None], x.shape)
        x = Linear(config.width, self.dtype)(jnp.concatenate([x, leader], 2))
        for _ in range(config.layers):
            x = jnp.where(present[..., None], self._mlp(x), 0)
            mean_so_far = x.cumsum(0, jnp.float32) / jnp.maximum(present.cumsum(0), 1)[..., None]
            x = jnp.concatenate([x, mean_so_far.astype(x.dtype)], 2)
        return Outputs(Classifier()(max_over_present(x, present, zero), self.class_mask()))
