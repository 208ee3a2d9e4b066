"""ResNet-18 and ResNet-34 (He et al. 2016), with layers named as in torchvision and timm."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import chex
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Float

from jaxsurg.models.backbones.base import Backbone, register_backbone
from jaxsurg.models.backbones.conv_norm import ConvNorm, run_block
from jaxsurg.models.backbones.state_dict import Shapes, block_count
from jaxsurg.ops.conv import conv2d, stem_conv
from jaxsurg.ops.fusion import relu


class BasicBlock(nn.Module):
    """Two 3x3 convolutions around a shortcut."""

    width: int
    stride: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        strided = partial(conv2d, stride=self.stride)
        y = relu(ConvNorm((3, 3, x.shape[-1], self.width), strided, name="conv1")(x, train))
        y = ConvNorm((3, 3, self.width, self.width), conv2d, name="conv2")(y, train)
        if self.stride > 1:
            x = ConvNorm((1, 1, x.shape[-1], self.width), strided, name="downsample")(x, train)
        return relu(x + y)


@register_backbone("resnet18")
class ResNet18(Backbone):
    """The sides of its images must be multiples of 4."""

    depths: ClassVar[tuple[int, ...]] = (2, 2, 2, 2)
    early_layers = ("conv1", "layer1", "layer2")
    layers_by_stage = ("conv1", "layer1"), ("layer2",), ("layer3",), ("layer4",)
    pretrained = "timm/resnet18.tv_in1k"
    flops_per_pixel = 72e3
    parameter_count = 11.2e6

    @property
    def features(self) -> int:
        return 2 ** (self.last_stage - 1) * self.channels(64)

    @nn.compact
    def __call__(self, images: Float[Array, "batch height width channel"], *, train: bool, pool: bool = True) -> Array:
        chex.assert_rank(images, 4)
        width = self.channels(64)
        # ReLU commutes with the pool, and after it touches a quarter of the values.
        stem = ConvNorm((7, 7, images.shape[-1], width), stem_conv, pool=True, name="conv1")
        x = relu(run_block(stem, images.astype(self.dtype), train and not self.frozen_stages, stride=2))
        block_type = nn.remat(BasicBlock, static_argnums=(2,)) if self.remat else BasicBlock
        for stage, depth in enumerate(self.depths[: self.last_stage]):
            for number in range(min(depth, self.most_blocks or depth)):
                stride = 2 if stage > 0 and number == 0 else 1
                block = block_type(width * 2**stage, stride, name=f"layer{stage + 1}.{number}")
                x = run_block(
                    block, x, train and stage >= self.frozen_stages, stride, frozen=self.early_only and stage >= 2
                )
        return x.mean((1, 2), dtype=jnp.float32) if pool else x

    @classmethod
    def recognises(cls, shapes: Shapes) -> bool:
        has_bottlenecks = any(".conv3." in name for name in shapes)
        return block_count(shapes, "layer3") == cls.depths[2] and not has_bottlenecks

    @classmethod
    def from_torch(cls, tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
        flat = {}
        for name in [name for name, tensor in tensors.items() if tensor.ndim == 4]:
            conv = name.removesuffix(".weight")
            norm = conv.replace("conv", "bn").replace("downsample.0", "downsample.1")
            path = conv.replace("downsample.0", "downsample").rsplit(".", 1)
            flat["params", *path, "kernel"] = tensors[name].transpose(2, 3, 1, 0)
            flat["params", *path, "scale"] = tensors[f"{norm}.weight"]
            flat["params", *path, "bias"] = tensors[f"{norm}.bias"]
            flat["batch_stats", *path, "mean"] = tensors[f"{norm}.running_mean"]
            flat["batch_stats", *path, "var"] = tensors[f"{norm}.running_var"]
        return unflatten_dict({path: np.ascontiguousarray(value, np.float32) for path, value in flat.items()})


@register_backbone("resnet34")
class ResNet34(ResNet18):
    depths = (3, 4, 6, 3)
    pretrained = "timm/resnet34.tv_in1k"
    flops_per_pixel = 146e3
    parameter_count = 21.3e6
