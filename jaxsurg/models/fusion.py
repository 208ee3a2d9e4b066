"""What GRAD's Table 11 puts in the graph's place. Each maps the nodes of every time step to one vector."""

from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from jaxsurg.models.layers import Linear, attention
from jaxsurg.models.streaming import recent
from jaxsurg.ops.precision import broadcast_like

Kind = Literal[
    "graph",
    "add",
    "concat",
    "video_to_kinematics",
    "kinematics_to_video",
    "self_attention",
    "gated",
    "ban",
    "tda",
    "aff",
    "iaff",
]
ACROSS_TIME = ("video_to_kinematics", "kinematics_to_video", "aff", "iaff")
"""These look at later steps too."""
REACH = 4
GLIMPSES = 2


class Fusion(nn.Module):
    """The first `views` nodes are video, and the others kinematics."""

    kind: Kind
    views: int
    dtype: DTypeLike = jnp.float32

    def _linear(self, x: Array, width: int) -> Array:
        return Linear(width, self.dtype)(x)

    def _across(self, asking: Array, other: Array, valid: Array) -> Array:
        """One step of kinematics is a single token, which leaves nothing to choose, so nearby steps are keys too."""
        (steps, _, width), near = other.shape, recent(other, REACH + 1, REACH)
        inside, keys = recent(valid, REACH + 1, REACH).repeat(other.shape[1], 1), near.reshape(steps, -1, width)
        query, key, value = (self._linear(x, width) for x in (asking, keys, keys))
        found = attention(query, key, value, inside[:, None])
        return (asking + found).mean(1)

    def _channel_gate(self, x: Array, valid: Array) -> Array:
        """Dai et al. 2021: a bottleneck on each step, and one on the mean over time."""
        whole = x.sum(0, keepdims=True, where=valid[:, None], dtype=jnp.float32) / jnp.maximum(valid.sum(), 1)
        local, overall = (self._linear(nn.relu(self._linear(y, x.shape[1] // 4)), x.shape[1]) for y in (x, whole))
        return nn.sigmoid(local + broadcast_like(overall, local))

    def _bilinear(self, video: Array, robot: Array) -> Array:
        """Kim et al. 2018: glimpses of low-rank attention over all pairs of a view and a node of kinematics."""
        width = video.shape[2]
        pairs = nn.relu(self._linear(video, width))[:, :, None] * nn.relu(self._linear(robot, width))[:, None]
        weights = nn.softmax(self._linear(pairs, GLIMPSES), (1, 2))
        for glimpse in jnp.unstack(weights, axis=3):
            joint = jnp.einsum("tvk,tvc,tkc->tc", glimpse, *(nn.relu(self._linear(x, width)) for x in (video, robot)))
            robot = robot + self._linear(joint, width)[:, None]
        return robot.mean(1)

    def _top_down(self, video: Array, robot: Array) -> Array:
        """Anderson et al. 2018: kinematics ask which view to look at, and the two are multiplied."""

        def gated_tanh(x: Array) -> Array:
            return jnp.tanh(self._linear(x, robot.shape[1])) * nn.sigmoid(self._linear(x, robot.shape[1]))

        asked = jnp.concatenate([video, jnp.broadcast_to(robot[:, None], video.shape)], 2)
        return gated_tanh((nn.softmax(self._linear(gated_tanh(asked), 1), 1) * video).sum(1)) * gated_tanh(robot)

    @nn.compact
    def __call__(self, nodes: Float[Array, "t node c"], valid: Bool[Array, "t"]) -> Float[Array, "t c"]:
        videos, robots, width = nodes[:, : self.views], nodes[:, self.views :], nodes.shape[2]
        video, robot = videos.mean(1), robots.mean(1)
        match self.kind:
            case "add":
                return nodes.sum(1)
            case "concat":
                return nn.relu(self._linear(nodes.reshape(len(nodes), -1), width))
            case "video_to_kinematics":
                return self._across(videos, robots, valid)
            case "kinematics_to_video":
                return self._across(robots, videos, valid)
            case "self_attention":
                return (nodes + attention(*(self._linear(nodes, width) for _ in range(3)))).mean(1)
            case "ban":
                return self._bilinear(videos, robots)
            case "tda":
                return self._top_down(videos, robot)
            case "gated":  # Arevalo et al. 2017.
                gate = nn.sigmoid(self._linear(jnp.hstack([video, robot]), width))
                return gate * jnp.tanh(self._linear(video, width)) + (1 - gate) * jnp.tanh(self._linear(robot, width))
        mixed = video + robot
        for _ in range(2 if self.kind == "iaff" else 1):
            gate = self._channel_gate(mixed, valid)
            mixed = gate * video + (1 - gate) * robot
        return mixed
