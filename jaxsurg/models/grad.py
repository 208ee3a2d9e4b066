"""GRAD's temporal model: an encoder per stream, graph attention over them, and the decoder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from jaxsurg.models.fusion import Fusion, Kind
from jaxsurg.models.graph import GraphAttention, GraphConvolution
from jaxsurg.models.layers import Classifier, Linear, dropout
from jaxsurg.models.temporal import LSTM, DilatedTCN, EncoderDecoderTCN
from jaxsurg.options import Count, NonNegative, Rate, Size


@dataclass(frozen=True)
class GraphConfig:
    """Graph attention over the nodes of each time step."""

    kind: Literal["gat", "gcn", "rgcn"] = "gat"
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
    arms: bool = False
    """Whether each arm is a node. Columns named left are one arm's or, without such names, the first half."""
    fusion: Kind = "graph"
    """What joins the nodes: the graph, or one of the paper's alternatives."""
    causal: bool = False
    """Whether it sees nothing later than the step that it predicts."""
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
    views: int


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
                parts.append(DilatedTCN(c.width, layers, c.dropout, self.dtype, c.causal, name="tcn")(x, valid))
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
        shown: Mapping[str, Bool[Array, "t"]] | None = None,
        left: Bool[Array, "k"] | None = None,
    ) -> Output:
        """`known` marks the classes, `shown` when fusion may see "features" and "kinematics", and `left` an arm."""
        c = self.config
        branches = []
        for view, x in enumerate(() if features is None else jnp.unstack(features, axis=1)):
            branches.append(Encoder(c, True, self.dtype, name=f"view{view}")(x, valid, known))
        views = len(branches)
        arms = {"kinematics": True} if left is None else {"left": left[None], "right": ~left[None]}
        if kinematics is not None:
            branches += [
                Encoder(c, False, self.dtype, name=n)(kinematics * own, valid, known) for n, own in arms.items()
            ]
        nodes, branch_logits = (jnp.stack(parts, 1) for parts in zip(*branches))

        kinds = [int(node >= views) for node in range(len(branches))]
        x = (
            nodes
            if shown is None
            else jnp.where(jnp.stack([shown[("features", "kinematics")[k]] for k in kinds], 1)[..., None], nodes, 0)
        )
        fused = Linear(c.width, self.dtype, name="direct")(x.reshape(len(x), -1))
        attention = jnp.full(nodes.shape[:2], 1 / len(branches))
        if c.fusion != "graph" and 0 < views < len(branches):
            joined = Fusion(c.fusion, views, self.dtype, name="fusion")(x, valid)
            fused = c.alpha * fused + c.beta * Linear(c.width, self.dtype, name="readout")(joined)
        elif c.graph.layers and len(branches) > 1:  # A lone node has nobody to attend to.
            for i in range(c.graph.layers):
                x, heads = nn.elu(x) if i else x, c.graph.heads if i < c.graph.layers - 1 else 1
                if c.graph.kind == "gat":
                    x, weights = GraphAttention(c.width, heads, c.graph.dropout, self.dtype, name=f"graph{i}")(x)
                    attention = attention if i else weights.mean((1, 3))
                else:
                    layer = GraphConvolution(c.width, self.dtype, name=f"graph{i}")
                    x = layer(dropout(self, c.graph.dropout, x), kinds if c.graph.kind == "rgcn" else None)
            fused = c.alpha * fused + c.beta * Linear(c.width, self.dtype, name="readout")(x.reshape(len(x), -1))
        fused = fused.astype(self.dtype)
        if c.refine_layers:
            fused = DilatedTCN(c.width, c.refine_layers, c.dropout, self.dtype, c.causal, name="refine")(fused, valid)
        return Output(Classifier(name="classifier")(fused, known), branch_logits, nodes, attention, views)


class Discriminator(nn.Module):
    """Equation 8 without its sigmoid: the logit that an embedding comes from kinematics."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "*lead width"]) -> Float[Array, "*lead"]:
        x = nn.leaky_relu(Linear(64, self.dtype)(x), 0.2)
        x = jnp.tanh(Linear(16, self.dtype)(x))
        return Linear(1)(x)[..., 0]
