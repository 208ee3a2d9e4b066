"""The point transformer of one temporal segment of people, on all prefixes of that segment at once."""

import math

import chex
import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from jaxsurg.models.graph import Graph
from jaxsurg.models.layers import Linear
from jaxsurg.models.points import PointTransformer, prefix_masks

GROUPS = 2
"""A segment's prefixes are computed in this many groups, each on only as many nodes as its longest has."""


def max_over_present(x: Array, present: Array, if_nobody: Array) -> Array:
    """The maximum over the last axis but one, of the entries that are `present`."""
    return jnp.where(present.any(-1, keepdims=True), jnp.where(present[..., None], x, -jnp.inf).max(-2), if_nobody)


class SegmentEncoder(nn.Module):
    """Gives the vector of a dummy node, which stands for an empty graph, and then the segment's after each frame."""

    width: int
    hidden: int
    layers: int
    absolute: bool
    """Whether a node's place is among its features. The layers themselves see only differences of place."""
    on_jraph: bool
    dtype: DTypeLike

    @nn.compact
    def __call__(
        self,
        nodes: Float[Array, "time person c"],
        places: Float[Array, "time person 3"],
        present: Bool[Array, "time person"],
    ) -> Float[Array, "time+1 width"]:
        chex.assert_equal_shape_prefix([nodes, places, present], 2)
        steps, people = present.shape
        embed, locate = (Linear(self.width, self.dtype, name=name) for name in ("embed", "locate"))
        layers = [
            (PointTransformer(self.width, self.hidden, self.dtype), Linear(self.width, self.dtype))
            for _ in range(self.layers)
        ]

        def with_place(embedded: Array, places: Array) -> Array:
            return nn.relu(embedded + locate(4 * places - 2) if self.absolute else embedded)

        def transform(x: Array, places: Array, present: Array, prefixes: int) -> Array:
            """The nodes of the last `prefixes` prefixes, as (prefix, node, width)."""
            for attention, mix in layers:
                if self.on_jraph:
                    attended = attention.on_graph(
                        x, places, Graph.complete(len(places)), prefix_masks(present, prefixes)
                    )
                else:
                    attended = attention(x, places, present, prefixes)
                x = (x if x.ndim == 3 else x[None]) + nn.relu(mix(attended))
            return x

        nowhere, places = jnp.zeros((1, 3)), places.reshape(-1, 3)
        x = with_place(embed(nodes.reshape(steps * people, -1)), places)
        # The dummy node's features are zeros, whose embedding is the bias.
        blank = embed.variables["params"]["dense"]["bias"].astype(self.dtype)[None]
        dummy = transform(with_place(blank, nowhere), nowhere, jnp.ones((1, 1), bool), 1)[0]

        vectors, ends = [dummy], sorted({math.ceil(steps * (group + 1) / GROUPS) for group in range(GROUPS)})
        for start, end in zip([0, *ends], ends):
            outputs = transform(x[: end * people], places[: end * people], present[:end], end - start)
            vectors.append(max_over_present(outputs, prefix_masks(present[:end], end - start), dummy))
        return jnp.concatenate(vectors)
