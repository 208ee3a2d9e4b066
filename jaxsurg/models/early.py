"""Models that name a process from the people in its first frames. Each gives logits for every length of prefix."""

from dataclasses import dataclass
from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from jaxsurg.models.layers import Classifier, Head, Linear
from jaxsurg.models.points import PointTransformer
from jaxsurg.options import Rate, Size

GROUPS = 2
"""A segment's prefixes are computed in this many groups, each on only as many nodes as its longest has."""


@dataclass(frozen=True)
class EarlyModelConfig:
    """The model on the graphs."""

    kind: Literal["points", "group_residual"] = "points"
    """The paper's point transformers, or its comparison model (Zhai et al. 2023), which sees no positions."""
    nodes: Literal["both", "positions", "appearance"] = "both"
    """What a node knows of its person. It always knows its time."""
    absolute: bool = True
    """Whether (x, y, t) is among a node's features. The layers themselves see only differences of place."""
    segments: Size = 3
    layers: Size = 2
    width: Size = 128
    hidden: Size = 64
    """Of the MLPs."""
    dropout: Rate = 0.0
    """In the classifier."""


def _pooled(x: Array, present: Array, nobody: Array) -> Array:
    """The maximum over the present ones of the last axis but one."""
    return jnp.where(present.any(-1, keepdims=True), jnp.where(present[..., None], x, -jnp.inf).max(-2), nobody)


class Stream(nn.Module):
    """One temporal segment's vector after each of its frames, and before those that of the dummy node."""

    config: EarlyModelConfig
    dtype: DTypeLike

    @nn.compact
    def __call__(
        self, nodes: Float[Array, "t p c"], places: Float[Array, "t p 3"], present: Bool[Array, "t p"]
    ) -> Array:
        c, (steps, people) = self.config, present.shape
        embed, locate = (Linear(c.width, self.dtype, name=name) for name in ("embed", "locate"))
        layers = [
            (PointTransformer(c.width, c.hidden, self.dtype), Linear(c.width, self.dtype)) for _ in range(c.layers)
        ]

        def first(embedded: Array, places: Array) -> Array:
            return nn.relu(embedded + locate(4 * places - 2) if c.absolute else embedded)

        def onwards(x: Array, places: Array, present: Array, graphs: int) -> Array:
            for attend, mix in layers:
                x = (x if x.ndim == 3 else x[None]) + nn.relu(mix(attend(x, places, present, graphs)))
            return x

        nowhere, places = jnp.zeros((1, 3)), places.reshape(-1, 3)
        x = first(embed(nodes.reshape(steps * people, -1)), places)
        # The dummy node's features are zeros, whose embedding is the bias.
        blank = embed.variables["params"]["dense"]["bias"].astype(self.dtype)[None]
        dummy = onwards(first(blank, nowhere), nowhere, jnp.ones((1, 1), bool), 1)[0]
        seen = (jnp.tri(steps, dtype=bool)[:, :, None] & present[None]).reshape(steps, -1)
        vectors, ends = [dummy], sorted({-(-steps * (group + 1) // GROUPS) for group in range(GROUPS)})
        for start, end in zip([0, *ends], ends):
            outputs = onwards(x[: end * people], places[: end * people], present[:end], end - start)
            vectors.append(_pooled(outputs, seen[start:end, : end * people], dummy))
        return jnp.concatenate(vectors)


class Points(nn.Module):
    """Section 3.4: a stream for each segment, max pooling, and a small network on the joined vectors."""

    config: EarlyModelConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, nodes: Float[Array, "t p c"], places: Float[Array, "t p 3"], present: Bool[Array, "t p"], known: Array
    ) -> Float[Array, "t classes"]:
        c, span = self.config, len(nodes) // self.config.segments
        streams = nn.vmap(Stream, variable_axes={"params": 0}, split_rngs={"params": True})(
            c, self.dtype, name="streams"
        )
        vectors = streams(*(x.reshape(c.segments, span, *x.shape[1:]) for x in (nodes, places, present)))
        # A segment gives the dummy's vector until it starts, and that of its whole graph once it is over.
        parts = [
            jnp.concatenate([v[:1].repeat(i * span, 0), v[1:], v[-1:].repeat(len(nodes) - (i + 1) * span, 0)])
            for i, v in enumerate(jnp.unstack(vectors))
        ]
        joined = nn.LayerNorm(name="norm")(jnp.concatenate(parts, 1).astype(jnp.float32))
        return Head(c.dropout, (c.hidden,), name="head")(joined, known)


class GroupResidual(nn.Module):
    """Zhai et al. 2023, as their released code has it. People are followed over time by their place from the left."""

    config: EarlyModelConfig
    dtype: DTypeLike = jnp.float32

    def _mlp(self, x: Array) -> Array:
        return Linear(x.shape[-1], self.dtype)(
            nn.relu(nn.LayerNorm(dtype=self.dtype)(Linear(self.config.hidden, self.dtype)(x)))
        )

    @nn.compact
    def __call__(
        self, nodes: Float[Array, "t p c"], places: Float[Array, "t p 3"], present: Bool[Array, "t p"], known: Array
    ) -> Float[Array, "t classes"]:
        zero = jnp.zeros((), self.dtype)
        x = self._mlp(nn.relu(Linear(self.config.width, self.dtype)(nodes)))
        leader = jnp.broadcast_to(_pooled(x, present, zero)[:, None], x.shape)
        x = Linear(self.config.width, self.dtype)(jnp.concatenate([x, leader], 2))
        for _ in range(self.config.layers):
            x = jnp.where(present[..., None], self._mlp(x), 0)
            so_far = x.cumsum(0, jnp.float32) / jnp.maximum(present.cumsum(0), 1)[..., None]
            x = jnp.concatenate([x, so_far.astype(x.dtype)], 2)
        return Classifier()(_pooled(x, present, zero), known)
