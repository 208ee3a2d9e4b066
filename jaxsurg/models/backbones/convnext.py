"""ConvNeXt (Liu et al. 2022), and ConvNeXt V2 (Woo et al. 2023), which has a response norm in place of layer scale."""

from collections.abc import Mapping
from typing import Any

import chex
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsurg.models.backbones.base import Backbone, register_backbone
from jaxsurg.models.backbones.conv_norm import run_block
from jaxsurg.models.backbones.patches import LayerNorm, PatchEmbedding, gelu
from jaxsurg.models.backbones.state_dict import Shapes, StateDict, block_count
from jaxsurg.models.layers import Linear, uniform
from jaxsurg.ops.depthwise import depthwise
from jaxsurg.ops.fusion import stored_both_ways
from jaxsurg.ops.precision import broadcast_like

TAPS = 7


class ResponseNorm(nn.Module):
    """Global response normalisation: each channel is weighed by its strength in the image, against the others'."""

    @nn.compact
    def __call__(self, x: Float[Array, "batch y x channel"]) -> Array:
        scale, bias = (self.param(name, nn.initializers.zeros, x.shape[3:]) for name in ("scale", "bias"))
        # The small number keeps the gradient finite for a channel that is zero everywhere.
        strength = jnp.sqrt(jnp.square(x.astype(jnp.float32)).sum((1, 2), keepdims=True) + 1e-20)
        relative = strength / (strength.mean(3, keepdims=True) + 1e-6)
        return x * broadcast_like(1 + scale[None, None, None] * relative, x) + broadcast_like(bias, x)


class ConvNeXtBlock(nn.Module):
    """A depthwise convolution, a layer norm and an MLP, around a shortcut."""

    response_norm: bool

    @nn.compact
    def __call__(self, x: Float[Array, "batch y x channel"], train: bool) -> Array:
        width = x.shape[3]
        kernel = self.param("kernel", uniform(TAPS**2), (TAPS, TAPS, width)).astype(x.dtype)
        y = depthwise(x[:, None], kernel[None])[:, 0]
        y = stored_both_ways(y + broadcast_like(self.param("bias", nn.initializers.zeros, (width,)), y))
        y = gelu(Linear(4 * width, x.dtype, name="fc1")(LayerNorm(dtype=x.dtype, name="norm")(y)))
        if self.response_norm:
            y = Linear(width, x.dtype, name="fc2")(ResponseNorm(name="response_norm")(y))
        else:
            y = Linear(width, x.dtype, name="fc2")(y)
            y = y * broadcast_like(self.param("scale", nn.initializers.constant(0.1), (width,)), y)
        return stored_both_ways(x + y)


class Downsampling(nn.Module):
    """The entry to a stage. The first stage's takes patches of the image, and has its layer norm last."""

    width: int
    is_stem: bool

    @nn.compact
    def __call__(self, x: Float[Array, "batch y x channel"], train: bool) -> Array:
        norm = LayerNorm(dtype=x.dtype, name="norm")
        if self.is_stem:
            return stored_both_ways(norm(PatchEmbedding(self.width, 4, name="patches")(x)))
        return stored_both_ways(PatchEmbedding(self.width, 2, name="patches")(norm(x)))


@register_backbone("convnext")
class ConvNeXt(Backbone):
    """The default sizes are those of ConvNeXt-T. The sides of its images must be at least 32."""

    widths: tuple[int, ...] = (96, 192, 384, 768)
    depths: tuple[int, ...] = (3, 3, 9, 3)
    response_norm: bool = False
    """Whether it is ConvNeXt V2."""

    early_layers = ("stage1", "stage2")
    layers_by_stage = ("stage1",), ("stage2",), ("stage3",), ("stage4", "norm")
    pretrained = "timm/convnext_tiny.fb_in22k_ft_in1k"
    learning_rate_scale = 0.25
    smallest_side = 32

    @property
    def features(self) -> int:
        return self.channels(self.widths[self.last_stage - 1])

    @property
    def parameter_count(self) -> float:
        return sum(8.5 * depth * width**2 for depth, width in zip(self.depths, self.widths))

    @property
    def flops_per_pixel(self) -> float:
        return sum(17 * self.depths[stage] * self.widths[stage] ** 2 / 4 ** (stage + 2) for stage in range(4))

    @nn.compact
    def __call__(self, images: Float[Array, "batch height width channel"], *, train: bool, pool: bool = True) -> Array:
        chex.assert_rank(images, 4)
        x = images.astype(self.dtype)
        block_type = nn.remat(ConvNeXtBlock, static_argnums=(2,)) if self.remat else ConvNeXtBlock
        for stage, (width, depth) in enumerate(zip(self.widths[: self.last_stage], self.depths), 1):
            x = Downsampling(self.channels(width), stage == 1, name=f"stage{stage}.entry")(x, train)
            for number in range(min(depth, self.most_blocks or depth)):
                x = run_block(block_type(self.response_norm, name=f"stage{stage}.{number}"), x, train)
        if not pool:
            return x
        pooled = x.mean((1, 2), dtype=jnp.float32)
        return LayerNorm(name="norm")(pooled) if self.last_stage == len(self.widths) else pooled

    @classmethod
    def recognises(cls, shapes: Shapes) -> bool:
        return any(name.startswith("stages.") and ".conv_dw." in name for name in shapes)

    @classmethod
    def sizes_in(cls, shapes: Shapes) -> dict[str, Any]:
        return {
            "widths": [shapes[f"stages.{stage}.blocks.0.conv_dw.weight"][0] for stage in range(4)],
            "depths": [block_count(shapes, f"stages.{stage}.blocks") for stage in range(4)],
            "response_norm": any(".grn." in name for name in shapes),
        }

    @classmethod
    def from_torch(cls, tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
        state, sizes = StateDict(tensors), cls.sizes_in({name: x.shape for name, x in tensors.items()})
        params: dict[str, Any] = {"norm": state.norm("norm" if "norm.weight" in state else "head.norm")}
        for stage, depth in enumerate(sizes["depths"]):
            entry = f"stages.{stage}.downsample"
            patches, norm = (f"{entry}.1", f"{entry}.0") if stage else ("stem.0", "stem.1")
            params[f"stage{stage + 1}.entry"] = {"patches": state.convolution(patches), "norm": state.norm(norm)}
            for number in range(depth):
                block = f"stages.{stage}.blocks.{number}"
                layers: dict[str, Any] = state.convolution(f"{block}.conv_dw")
                layers["kernel"], layers["norm"] = layers["kernel"][:, :, 0], state.norm(f"{block}.norm")
                layers |= {name: state.linear(f"{block}.mlp.{name}") for name in ("fc1", "fc2")}
                if sizes["response_norm"]:
                    layers["response_norm"] = {name: x.ravel() for name, x in state.norm(f"{block}.mlp.grn").items()}
                else:
                    layers["scale"] = state.take(f"{block}.gamma").ravel()
                params[f"stage{stage + 1}.{number}"] = layers
        state.require_all_taken(but=("head.",))
        return {"params": params}
