"""Backbones of clips, as PyTorchVideo builds them: X3D-M, I3D, and ResNet-50, which is I3D without its taps over time.

The sides of their frames must be multiples of 4.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

import chex
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsurg.models.backbones import clip_weights
from jaxsurg.models.backbones.base import Backbone, register_backbone
from jaxsurg.models.backbones.conv_norm import HE_UNIFORM, ConvNorm, run_block, widened
from jaxsurg.models.backbones.state_dict import Shapes
from jaxsurg.ops.clips import conv3d
from jaxsurg.ops.depthwise import depthwise
from jaxsurg.ops.fusion import relu
from jaxsurg.ops.precision import broadcast_like

I3D_TAPS = ((3,), (3, 1), (3, 1), (1, 3))
"""Over time, in each stage's blocks in turn."""
KINETICS_MEAN, KINETICS_STD = (0.45, 0.45, 0.45), (0.225, 0.225, 0.225)
KINETICS = "https://dl.fbaipublicfiles.com/pytorchvideo/model_zoo/kinetics/"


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


class StagedBackbone(Backbone):
    """What the three have in common: four stages of blocks after a stem, and the names of their PyTorch weights."""

    early_layers = ("stem", "stage1", "stage2")
    depths: ClassVar[tuple[int, ...]] = (3, 4, 6, 3)
    torch_name: ClassVar[clip_weights.Name]

    @classmethod
    def recognises(cls, shapes: Shapes) -> bool:
        return clip_weights.recognises(cls.torch_name, shapes)

    @classmethod
    def from_torch(cls, tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return clip_weights.from_torch(cls.torch_name, tensors)

    def _stage(self, stage: int, block_type: type, x: Array, train: bool, arguments: Callable[[int], tuple]) -> Array:
        """`arguments(number)` are those of the stage's block of that number."""
        block_type = nn.remat(block_type, static_argnums=(2,)) if self.remat else block_type
        for number in range(min(self.depths[stage], self.most_blocks or self.depths[stage])):
            block = block_type(*arguments(number), name=f"stage{stage + 1}.{number}")
            x = run_block(
                block, x, train and stage >= self.frozen_stages, block.stride, frozen=self.early_only and stage >= 2
            )
        return x


class BottleneckBackbone(StagedBackbone):
    """The layers of ResNet-50. If it takes clips, some of them have taps over time."""

    @property
    def features(self) -> int:
        return 2 ** (self.last_stage + 1) * self.channels(64)

    def _maps(self, clips: Array, train: bool) -> Array:
        chex.assert_rank(clips, 5)
        width, stem_taps = self.channels(64), 5 if self.takes_clips else 1
        stem = ConvNorm((stem_taps, 7, 7, clips.shape[-1], width), partial(conv3d, stride=2), pool=True, name="stem")
        x = relu(run_block(stem, clips.astype(self.dtype), train and not self.frozen_stages, stride=2))

        def arguments(stage: int, number: int) -> tuple[int, int, int]:
            taps = I3D_TAPS[stage] if self.takes_clips else (1,)
            return width * 2**stage, 2 if stage > 0 and number == 0 else 1, taps[number % len(taps)]

        for stage in range(self.last_stage):
            x = self._stage(stage, Bottleneck, x, train, partial(arguments, stage))
            if self.takes_clips and stage == 0:  # A max pool over pairs of frames.
                x = jnp.where(x[:, :-1:2] >= x[:, 1::2], x[:, :-1:2], x[:, 1::2])
        return x


@register_backbone("i3d")
class I3D(BottleneckBackbone):
    """ResNet-50 with taps over time (Carreira and Zisserman 2017), in the form of Wang et al. (2018)."""

    takes_clips = True
    mean, std = KINETICS_MEAN, KINETICS_STD
    torch_name = "i3d"
    download_url = KINETICS + "I3D_8x8_R50.pyth"
    flops_per_pixel = 187e3
    parameter_count = 27.2e6

    @nn.compact
    def __call__(self, images: Float[Array, "batch time y x channel"], *, train: bool, pool: bool = True) -> Array:
        maps = self._maps(images, train)
        return maps.mean((1, 2, 3), dtype=jnp.float32) if pool else maps


@register_backbone("resnet50")
class ResNet50(BottleneckBackbone):
    """I3D without its taps over time, on single images."""

    torch_name = "resnet50"
    layers_by_stage = ("stem", "stage1"), ("stage2",), ("stage3",), ("stage4",)
    pretrained = "timm/resnet50.a1_in1k"
    flops_per_pixel = 163e3
    parameter_count = 23.5e6

    @nn.compact
    def __call__(self, images: Float[Array, "batch y x channel"], *, train: bool, pool: bool = True) -> Array:
        maps = self._maps(images[:, None], train)
        return maps.mean((1, 2, 3), dtype=jnp.float32) if pool else maps[:, 0]


@register_backbone("x3d_m")
class X3DM(StagedBackbone):
    """X3D-M (Feichtenhofer 2020). Its last layer comes after the pool, so its maps have fewer channels."""

    depths = (3, 5, 11, 7)
    takes_clips = True
    mean, std = KINETICS_MEAN, KINETICS_STD
    torch_name = "x3d_m"
    download_url = KINETICS + "X3D_M.pyth"
    flops_per_pixel = 24e3  # Twice the count, since its operations are slow ones.
    parameter_count = 3e6

    @property
    def features(self) -> int:
        return self.channels(2048)

    @nn.compact
    def __call__(self, images: Float[Array, "batch time y x channel"], *, train: bool, pool: bool = True) -> Array:
        chex.assert_rank(images, 5)
        width, x = self.channels(24), images.astype(self.dtype)
        x = conv3d(x, self.param("stem_space", HE_UNIFORM, (1, 3, 3, x.shape[-1], width)).astype(x.dtype), 2)
        x = relu(ConvNorm((5, 1, 1, width), depthwise, True, name="stem")(x, train))

        def arguments(stage: int, number: int) -> tuple[int, int, bool]:
            return width * 2**stage, 2 if number == 0 else 1, number % 2 == 0

        for stage in range(4):
            x = self._stage(stage, X3DBlock, x, train, partial(arguments, stage))
        x = relu(_pointwise(8 * width, 18 * width, "top")(x, train and not self.early_only))
        if not pool:
            return x
        return nn.relu(nn.Dense(self.features, use_bias=False, name="expand")(x.mean((1, 2, 3), dtype=jnp.float32)))
