"""GRAD's temporal model: an encoder per stream, graph attention over them, and the decoder."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from jaxsurg.models.graph import GraphAttention
from jaxsurg.models.layers import Classifier, Linear, dropout
from jaxsurg.models.temporal import LSTM, DilatedTCN, EncoderDecoderTCN
from jaxsurg.options import Count, NonNegative, Rate, Size


@dataclass(frozen=True)
class GraphConfig:
    """Graph attention over the nodes of each time step."""

    layers: Count = 2
    """0 leaves the graph out."""
    heads: Size = 4
    """Heads of every layer but the last, which has one."""
    dropout: Rate = 0.5
    """Of the attention weights."""


@dataclass(frozen=True)
class ModelConfig:
    """The temporal model."""

    width: Size = 64
    encoder: Literal["dilated", "ed_tcn"] = "dilated"
    """The TCN of each node. The paper's is ed_tcn."""
    video_layers: Size = 4
    """Depth of each view's dilated encoder."""
    kinematics_layers: Size = 6
    """Depth of the dilated encoder of kinematics."""
    kernel: Size = 51
    """Taps of ed_tcn."""
    norm: Literal["step", "recording"] = "step"
    """What ed_tcn's channel norm takes its maximum over."""
    projection: Size | None = None
    """Width of a linear layer and ReLU between a view's features and its TCN."""
    kinematics: Literal["both", "tcn", "lstm"] = "both"
    """The encoders of kinematics, which are averaged (equation 2)."""
    dropout: Rate = 0.5
    """Inside dilated layers."""
    video_dropout: Rate = 0.5
    """Of video features (equation 5)."""
    graph: GraphConfig = field(default_factory=GraphConfig)
    alpha: NonNegative = 0.3
    """Weight of the nodes themselves in the decoder (equation 12)."""
    beta: NonNegative = 0.7
    """Weight of the graph's output in the decoder (equation 12)."""
    refine_layers: Count = 6
    """Depth of a dilated TCN after fusion. 0 leaves it out, as the paper does."""


class Output(NamedTuple):
    """What the model gives for one sequence. Nodes are the views in order, then kinematics."""

    logits: Float[Array, "t classes"]
    branch_logits: Float[Array, "t node classes"]
    nodes: Float[Array, "t node width"]
    attention: Float[Array, "t node"]
    """The attention that each node is paid in the first graph layer, averaged over receivers and heads."""


class Encoder(nn.Module):
    """One node's embedding, and the logits of a classifier on that node alone."""

    config: ModelConfig
    video: bool
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Float[Array, "t c"], valid: Bool[Array, "t"], known: Array) -> tuple[Array, Array]:
        c = self.config
        if self.video:
            x = x.astype(self.dtype)
            x = nn.relu(Linear(c.projection, self.dtype, name="projection")(x)) if c.projection else x
            x = dropout(self, c.video_dropout, x)
        parts = []
        if self.video or c.kinematics != "lstm":
            if c.encoder == "ed_tcn":
                parts.append(EncoderDecoderTCN(c.width, c.kernel, c.norm, self.dtype, name="tcn")(x, valid))
            else:
                layers = c.video_layers if self.video else c.kinematics_layers
                parts.append(DilatedTCN(c.width, layers, c.dropout, self.dtype, name="tcn")(x, valid))
        if not self.video and c.kinematics != "tcn":
            parts.append(LSTM(c.width, name="lstm")(x).astype(self.dtype))
        node = sum(parts[1:], parts[0]) / len(parts)
        return node, Classifier(name="classifier")(node, known)


class Grad(nn.Module):
    """Equations 2 and 5 to 12, on one sequence. It trains with dropout when given a "dropout" key."""

    config: ModelConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self,
        features: Float[Array, "t view c"] | None,
        kinematics: Float[Array, "t k"] | None,
        valid: Bool[Array, "t"],
        known: Bool[Array, "classes"],
        shown: Bool[Array, "t node"] | None = None,
    ) -> Output:
        """`known` marks the classes that exist, and `shown` the nodes that fusion may see."""
        c = self.config
        branches = []
        if features is not None:
            for view, x in enumerate(jnp.unstack(features, axis=1)):
                branches.append(Encoder(c, True, self.dtype, name=f"view{view}")(x, valid, known))
        if kinematics is not None:
            branches.append(Encoder(c, False, self.dtype, name="kinematics")(kinematics, valid, known))
        nodes, branch_logits = (jnp.stack(parts, 1) for parts in zip(*branches))

        x = nodes if shown is None else jnp.where(shown[..., None], nodes, 0)
        fused = Linear(c.width, self.dtype, name="direct")(x.reshape(len(x), -1))
        attention = jnp.full(nodes.shape[:2], 1 / len(branches))
        # A lone node has nobody to attend to.
        if c.graph.layers and len(branches) > 1:
            for i in range(c.graph.layers):
                heads = c.graph.heads if i < c.graph.layers - 1 else 1
                layer = GraphAttention(c.width, heads, c.graph.dropout, self.dtype, name=f"graph{i}")
                x, weights = layer(nn.elu(x) if i else x)
                attention = attention if i else weights.mean((1, 3))
            fused = c.alpha * fused + c.beta * Linear(c.width, self.dtype, name="readout")(x.reshape(len(x), -1))
        if c.refine_layers:
            fused = DilatedTCN(c.width, c.refine_layers, c.dropout, self.dtype, name="refine")(fused, valid)
        return Output(Classifier(name="classifier")(fused, known), branch_logits, nodes, attention)


class Discriminator(nn.Module):
    """Equation 8 without its sigmoid: the logit that an embedding comes from kinematics."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "*lead width"]) -> Float[Array, "*lead"]:
        x = nn.leaky_relu(Linear(64, self.dtype)(x), 0.2)
        x = jnp.tanh(Linear(16, self.dtype)(x))
        return Linear(1)(x)[..., 0]
