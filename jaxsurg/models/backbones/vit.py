"""The Vision Transformer (Dosovitskiy et al. 2021), also as DINOv2 has it (Oquab et al. 2024): with layer scale and,
in some models, register tokens (Darcet et al. 2024).
"""

import math
from collections.abc import Mapping
from typing import Any

import chex
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float
from PIL import Image

from jaxsurg.models.backbones.base import Backbone, register_backbone
from jaxsurg.models.backbones.patches import LayerNorm, PatchEmbedding, gelu
from jaxsurg.models.backbones.state_dict import Shapes, StateDict, block_count
from jaxsurg.models.layers import Linear, attention
from jaxsurg.ops.chunks import chunked_on_cpu
from jaxsurg.ops.fusion import stored_both_ways

CHUNK_TOKENS = 300
"""In inference, a CPU takes about so many through the whole network at a time, which then stay in its cache."""
HEAD_WIDTH = 64
HEADS_BY_WIDTH = {1152: 16, 1280: 16, 1408: 16, 1664: 16}
"""A file does not say how many heads its attention has. These are the usual models whose heads are not 64 wide."""
NOT_OF_THE_ENCODER = ("head.", "dino_head.", "ibot_head.", "mask_token", "decoder")


class TransformerBlock(nn.Module):
    """Self-attention and then an MLP, each after a layer norm and around a shortcut. The tokens stay in float32."""

    heads: int
    hidden: int
    layer_scale: bool
    first_token_only: bool
    """Whether only the class token's output is wanted, as in the last block. That saves most of the block's work."""
    dtype: DTypeLike

    @nn.nowrap
    def _scaled(self, name: str, x: Array) -> Array:
        x = x.astype(jnp.float32)
        return x * self.param(name, nn.initializers.constant(0.1), x.shape[2:])[None, None] if self.layer_scale else x

    @nn.nowrap
    def self_attention(self, x: Float[Array, "batch token width"], name: str) -> Array:
        """The heads' outputs side by side. `name` is that of the layer that makes queries, keys and values."""
        count, tokens, width = x.shape
        joined = Linear(3 * width, self.dtype, name=name)(x)
        by_head = joined.reshape(count, tokens, 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        query, key, value = jnp.unstack(by_head.reshape(3, count * self.heads, tokens, -1))
        if self.first_token_only:
            query = query[:, :1]
        attended = attention(query, key, value).reshape(count, self.heads, query.shape[1], -1)
        return attended.swapaxes(1, 2).reshape(count, -1, width)

    @nn.nowrap
    def attention_change(self, x: Float[Array, "batch token width"]) -> Array:
        attended = self.self_attention(LayerNorm(dtype=self.dtype, name="norm1")(x), "qkv")
        return self._scaled("scale1", Linear(x.shape[2], self.dtype, name="projection")(attended))

    @nn.nowrap
    def mlp_change(self, x: Float[Array, "batch token width"]) -> Array:
        hidden = gelu(Linear(self.hidden, self.dtype, name="fc1")(LayerNorm(dtype=self.dtype, name="norm2")(x)))
        return self._scaled("scale2", Linear(x.shape[2], self.dtype, name="fc2")(hidden))

    @nn.compact
    def __call__(self, x: Float[Array, "batch token width"]) -> Array:
        x = stored_both_ways((x[:, :1] if self.first_token_only else x) + self.attention_change(x))
        return stored_both_ways(x + self.mlp_change(x))


def _block_name(number: int, depth: int) -> str:
    """Each quarter of the blocks counts as a stage."""
    return f"stage{4 * number // depth + 1}.{number}"


def _resized(grid: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Bicubic with antialiasing, as timm resizes position embeddings."""
    planes = [Image.fromarray(plane) for plane in np.ascontiguousarray(grid.transpose(2, 0, 1))]
    return np.stack([np.asarray(plane.resize((columns, rows), Image.Resampling.BICUBIC)) for plane in planes], 2)


@register_backbone("vit")
class ViT(Backbone):
    """The default sizes are those of DINOv2's ViT-S/14. An image is padded to a whole number of patches."""

    width: int = 384
    depth: int = 12
    heads: int = 6
    hidden: int = 1536
    patch: int = 14
    registers: int = 0
    layer_scale: bool = True
    mean_pool: bool = False
    """Whether its features are the mean of the patches, and not the class token."""

    early_layers = ("stem", "stage1", "stage2")
    layers_by_stage = ("stem", "stage1"), ("stage2",), ("stage3",), ("stage4", "norm")
    pretrained = "timm/vit_small_patch14_dinov2.lvd142m"
    learning_rate_scale = 0.05

    @property
    def features(self) -> int:
        return self.heads * self.channels(self.width // self.heads)

    @property
    def stride(self) -> int:
        return self.patch

    @property
    def parameter_count(self) -> float:
        return self.depth * self.width * (4 * self.width + 2 * self.hidden)

    @property
    def flops_per_pixel(self) -> float:
        return 2.2 * self.parameter_count / self.patch**2

    def __call__(self, images: Float[Array, "batch height width channel"], *, train: bool, pool: bool = True) -> Array:
        chex.assert_rank(images, 4)
        if train or self.is_initializing():
            return self.transform(images, pool)
        unbound, variables = self.unbind()

        def apply(images: Array, variables: Any) -> Any:
            return unbound.apply(variables, images, pool, method="transform")

        return chunked_on_cpu(apply, images.astype(self.dtype), variables, CHUNK_TOKENS * self.patch**2)

    @property
    def block_names(self) -> list[str]:
        depth = min(self.depth, 4 * (self.most_blocks or self.depth))
        return [_block_name(number, depth) for number in range(depth) if 4 * number < self.last_stage * depth]

    @nn.nowrap
    def tokens(self, images: Array) -> tuple[Float[Array, "batch token width"], tuple[int, ...]]:
        """The class token, any registers and then the patches, and the shape of the patches as an image's maps."""
        padding = [(0, 0), *((0, -side % self.patch) for side in images.shape[1:3]), (0, 0)]
        maps = PatchEmbedding(self.features, self.patch, name="stem")(jnp.pad(images.astype(self.dtype), padding))
        count, small = len(maps), nn.initializers.normal(0.02)
        maps = maps.astype(jnp.float32) + self.param("stem_positions", small, maps.shape[1:])[None]
        leading = self.param("stem_tokens", small, (1 + self.registers, self.features))
        patches = maps.reshape(count, -1, self.features)
        return jnp.concatenate([jnp.tile(leading[None], (count, 1, 1)), patches], 1), maps.shape[1:]

    @nn.nowrap
    def output(self, x: Float[Array, "batch token width"], map_shape: tuple[int, ...], pool: bool) -> Array:
        norm, patches = LayerNorm(name="norm"), x[:, 1 + self.registers :]
        if not pool:
            return norm(patches).reshape(len(x), *map_shape)
        return norm(patches.mean(1) if self.mean_pool else x[:, 0])

    @nn.compact
    def transform(self, images: Array, pool: bool) -> Array:
        """The whole network. It has no dropout or batch norm, so it is the same in training."""
        x, map_shape = self.tokens(images)
        block_type = nn.remat(TransformerBlock) if self.remat else TransformerBlock
        for name in self.block_names:
            first_token_only = pool and not self.mean_pool and name == self.block_names[-1]
            sizes = self.heads, self.channels(self.hidden), self.layer_scale, first_token_only
            x = block_type(*sizes, self.dtype, name=name)(x)
        return self.output(x, map_shape, pool)

    @classmethod
    def recognises(cls, shapes: Shapes) -> bool:
        return "patch_embed.proj.weight" in shapes and any(".attn.qkv." in name for name in shapes)

    @classmethod
    def sizes_in(cls, shapes: Shapes) -> dict[str, Any]:
        width, *_, patch = shapes["patch_embed.proj.weight"]
        return {
            "width": width,
            "depth": block_count(shapes, "blocks"),
            "heads": HEADS_BY_WIDTH.get(width, max(width // HEAD_WIDTH, 1)),
            "hidden": shapes["blocks.0.mlp.fc1.weight"][0],
            "patch": patch,
            "registers": shapes["reg_token"][1] if "reg_token" in shapes else 0,
            "layer_scale": any(name.endswith("ls1.gamma") for name in shapes),
            "mean_pool": "fc_norm.weight" in shapes,
        }

    @classmethod
    def from_torch(cls, tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
        state, sizes = StateDict(tensors), cls.sizes_in({name: x.shape for name, x in tensors.items()})
        leading = np.concatenate(
            [state.take(name)[0] for name in ("cls_token", "reg_token")[: 1 + ("reg_token" in state)]]
        )
        # The leading tokens may have position embeddings of their own, which are simply added to them here.
        positions = state.take("pos_embed")[0]
        side = math.isqrt(len(positions))
        of_leading, of_patches = np.split(positions, [len(positions) - side**2])
        if len(of_leading) > len(leading):
            raise ValueError(f"its {len(positions)} position embeddings are not those of a square image")
        leading[: len(of_leading)] += of_leading
        params: dict[str, Any] = {
            "stem": state.convolution("patch_embed.proj"),
            "stem_tokens": leading,
            "stem_positions": of_patches.reshape(side, side, -1),
            "norm": state.norm("fc_norm" if sizes["mean_pool"] else "norm"),
        }
        for number in range(sizes["depth"]):
            block = f"blocks.{number}"
            layers = params[_block_name(number, sizes["depth"])] = {
                "qkv": state.linear(f"{block}.attn.qkv"),
                "projection": state.linear(f"{block}.attn.proj"),
            }
            for n in (1, 2):
                layers[f"norm{n}"], layers[f"fc{n}"] = (
                    state.norm(f"{block}.norm{n}"),
                    state.linear(f"{block}.mlp.fc{n}"),
                )
                if sizes["layer_scale"]:
                    layers[f"scale{n}"] = state.take(f"{block}.ls{n}.gamma")
        state.require_all_taken(but=NOT_OF_THE_ENCODER)
        return {"params": params}

    @classmethod
    def fitted(cls, variables: dict[str, Any], shapes: dict[str, Any]) -> dict[str, Any]:
        positions, (rows, columns, _) = variables["params"]["stem_positions"], shapes["params"]["stem_positions"].shape
        return {"params": variables["params"] | {"stem_positions": _resized(positions, rows, columns)}}
