"""timm's ViT, ConvNeXt and ResNet-34."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.peers.tuning import Tuning

MODELS = {"vit": "vit_small_patch14_dinov2", "convnext": "convnext_tiny", "resnet34": "resnet34"}


class ClassTokenBlock(nn.Module):
    """A ViT's last block, which as in jaxsurg computes only the token that is used."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: Tensor) -> Tensor:
        block, attention = self.block, self.block.attn
        query, key, value = (
            attention.qkv(block.norm1(x)).unflatten(2, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4)
        )
        attended = F.scaled_dot_product_attention(query[:, :, :1], key, value).transpose(1, 2).flatten(2)
        x = x[:, :1] + block.ls1(attention.proj(attended))
        return x + block.ls2(block.mlp(block.norm2(x)))


def from_timm(backbone: str, side: int, tuning: Tuning) -> Any:
    import timm

    # jaxsurg adds the class token's position embedding into the token, so that has no parameters of its own.
    options = {"img_size": side, "no_embed_class": True} if backbone == "vit" else {}
    model = timm.create_model(MODELS[backbone], num_classes=0, **options)
    if backbone == "vit" and tuning.fused:
        model.blocks[-1] = ClassTokenBlock(model.blocks[-1])
    return model
