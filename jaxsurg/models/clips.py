"""Backbones of clips, as PyTorchVideo builds them: X3D-M, I3D, and ResNet-50, which is I3D without its taps over time.

Each maps (batch, time, height, width, channel), with sides that are multiples of 4, to pooled features.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxsurg.models.conv_norm import HE_UNIFORM, ConvNorm, run_block, widened
from jaxsurg.ops.clips import conv3d
from jaxsurg.ops.depthwise import depthwise
from jaxsurg.ops.fusion import relu
from jaxsurg.ops.precision import broadcast_like

Name = Literal["resnet50", "i3d", "x3d_m"]
I3D_TAPS = ((3,), (3, 1), (3, 1), (1, 3))
"""Over time, in each stage's blocks in turn."""
EARLY = ("stem", "stage1", "stage2")
"""How the names of the layers begin that the first phase of training adapts."""


@dataclass(frozen=True)
class Shape:
    """The size of a network. Pretrained weights have the defaults."""

    name: Name
    narrowing: int = 1
    """What the widths are divided by."""
    most_blocks: int | None = None
    """In a stage."""

    @property
    def depths(self) -> tuple[int, ...]:
        return tuple(min(n, self.most_blocks or n) for n in ((3, 5, 11, 7) if self.name == "x3d_m" else (3, 4, 6, 3)))

    @property
    def features(self) -> int:
        return 2048 // self.narrowing if self.name == "x3d_m" else 32 * (64 // self.narrowing)


def _pointwise(inputs: int, outputs: int, name: str, stride: int = 1, **options: Any) -> ConvNorm:
    return ConvNorm((1, 1, 1, inputs, outputs), partial(conv3d, stride=stride), name=name, **options)


class Bottleneck(nn.Module):
    """ResNet-50's block, with `taps` over time in its first convolution."""

    inner: int
    stride: int
    taps: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        inputs, inner, outputs = x.shape[-1], self.inner, 4 * self.inner
        y = relu(ConvNorm((self.taps, 1, 1, inputs, inner), conv3d, name="a")(x, train))
        y = relu(ConvNorm((1, 3, 3, inner, inner), partial(conv3d, stride=self.stride), name="b")(y, train))
        # From random weights, each block starts as the identity.
        y = _pointwise(inner, outputs, "c", gain=0.0)(y, train)
        return relu(y + (x if inputs == outputs else _pointwise(inputs, outputs, "shortcut", self.stride)(x, train)))


class Excite(nn.Module):
    """Squeeze-and-excitation over time and space."""

    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        narrow = max(8, int(self.width / 16 + 4) // 8 * 8)
        narrow += 8 * (narrow < 0.9 * self.width / 16)
        pooled = x.mean((1, 2, 3), dtype=jnp.float32)[:, : self.width]
        gate = nn.sigmoid(nn.Dense(self.width, name="up")(nn.relu(nn.Dense(narrow, name="down")(pooled))))
        return x * broadcast_like(widened(gate, x.shape[-1])[:, None, None, None], x)


class X3DBlock(nn.Module):
    outputs: int
    stride: int
    excited: bool

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        inputs, inner, outputs = x.shape[-1], int(2.25 * self.outputs), self.outputs
        y = relu(_pointwise(inputs, inner, "a", multiple=8)(x, train))
        y = ConvNorm((3, 3, 3, inner), partial(depthwise, stride=self.stride), True, 8, name="b")(y, train)
        y = _pointwise(inner, outputs, "c")(nn.silu(Excite(inner, name="excite")(y) if self.excited else y), train)
        if inputs != outputs:
            x = _pointwise(inputs, outputs, "shortcut", self.stride)(x, train)
        elif self.stride > 1:
            x = conv3d(x, self.param("shortcut", HE_UNIFORM, (1, 1, 1, inputs, outputs)).astype(x.dtype), self.stride)
        return relu(x + y)


class Backbone(nn.Module):
    shape: Shape
    dtype: DTypeLike = jnp.float32
    remat: bool = False
    pooled: bool = True
    """If not, ResNet-50 and I3D give their last maps."""

    @nn.compact
    def __call__(
        self, clips: Float[Array, "b t h w c"], early: bool = False, late: bool = False
    ) -> Float[Array, "b f"]:
        """`early` and `late` say whether the batch norms of the EARLY layers, and of the others, are training."""
        return (self._x3d if self.shape.name == "x3d_m" else self._resnet)(clips.astype(self.dtype), early, late)

    def _stage(self, number: int, kind: type, x: Array, early: bool, late: bool, options: list[tuple]) -> Array:
        kind = nn.remat(kind, static_argnums=(2,)) if self.remat else kind
        train = early if number < 2 else late
        for i, arguments in enumerate(options):
            block = kind(*arguments, name=f"stage{number + 1}.{i}")
            # While the early layers train, their gradient passes through the frozen ones, which then run whole.
            x = block(x, train) if early else run_block(block, x, train, block.stride)
        return x

    def _resnet(self, x: Array, early: bool, late: bool) -> Array:
        inflated, width = self.shape.name == "i3d", 64 // self.shape.narrowing
        stem_shape = (5 if inflated else 1, 7, 7, x.shape[-1], width)
        stem = ConvNorm(stem_shape, partial(conv3d, stride=2), pool=True, name="stem")
        x = relu(run_block(stem, x, early, stride=2))
        for stage, depth in enumerate(self.shape.depths):
            taps = I3D_TAPS[stage] if inflated else (1,)
            options = [(width << stage, 2 if stage and not i else 1, taps[i % len(taps)]) for i in range(depth)]
            x = self._stage(stage, Bottleneck, x, early, late, options)
            if inflated and stage == 0:
                x = jnp.where(x[:, :-1:2] >= x[:, 1::2], x[:, :-1:2], x[:, 1::2])
        return x.mean((1, 2, 3), dtype=jnp.float32) if self.pooled else x

    def _x3d(self, x: Array, early: bool, late: bool) -> Array:
        width = max(24 // self.shape.narrowing, 1)
        x = conv3d(x, self.param("stem_space", HE_UNIFORM, (1, 3, 3, x.shape[-1], width)).astype(x.dtype), 2)
        x = relu(ConvNorm((5, 1, 1, width), depthwise, True, name="stem")(x, early))
        for stage, depth in enumerate(self.shape.depths):
            options = [(width << stage, 1 if i else 2, i % 2 == 0) for i in range(depth)]
            x = self._stage(stage, X3DBlock, x, early, late, options)
        x = relu(_pointwise(8 * width, 18 * width, "top")(x, late)).mean((1, 2, 3), dtype=jnp.float32)
        return nn.relu(nn.Dense(self.shape.features, use_bias=False, name="expand")(x))
