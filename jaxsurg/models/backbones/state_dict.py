"""Reading a PyTorch state dict, whichever code base named its tensors."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
Shapes = Mapping[str, tuple[int, ...]]

WRAPPERS = re.compile(r"^((module|_orig_mod|model|backbone|encoder|base_encoder|trunk)\.)+")
"""What training code puts before the names of the backbone that it wraps."""
TIMM_NAMES = (
    # DINOv2's own code, which may group its blocks in chunks.
    (r"^register_tokens$", "reg_token"),
    (r"^blocks\.\d+\.(\d+)\.", r"blocks.\1."),
    # ConvNeXt's own code.
    (r"^downsample_layers\.0\.", "stem."),
    (r"^downsample_layers\.(\d)\.", r"stages.\1.downsample."),
    (r"^stages\.(\d)\.(\d+)\.", r"stages.\1.blocks.\2."),
    (r"\.dwconv\.", ".conv_dw."),
    (r"\.pwconv(\d)\.", r".mlp.fc\1."),
    (r"(\d)\.grn\.gamma$", r"\1.mlp.grn.weight"),
    (r"(\d)\.grn\.beta$", r"\1.mlp.grn.bias"),
)
TORCHVISION_CONVNEXT_NAMES = (
    (r"^features\.0\.", "stem."),
    (r"^features\.([246])\.", lambda match: f"stages.{int(match[1]) // 2}.downsample."),
    (r"^features\.([1357])\.", lambda match: f"stages.{int(match[1]) // 2}.blocks."),
    (r"\.block\.0\.", ".conv_dw."),
    (r"\.block\.2\.", ".norm."),
    (r"\.block\.3\.", ".mlp.fc1."),
    (r"\.block\.5\.", ".mlp.fc2."),
    (r"\.layer_scale$", ".gamma"),
    (r"^classifier\.0\.", "head.norm."),
    (r"^classifier\.2\.", "head.fc."),
)
"""Each is a pattern in another code base's names, and what timm has in its place."""


def with_timm_names(tensors: Mapping[str, T]) -> dict[str, T]:
    """The same tensors, or their shapes, under the names that timm gives them."""
    renamed = {WRAPPERS.sub("", name): tensor for name, tensor in tensors.items()}
    rules: tuple[tuple[str, Any], ...] = TIMM_NAMES
    if "features.1.0.layer_scale" in renamed:
        rules = TORCHVISION_CONVNEXT_NAMES
    for pattern, replacement in rules:
        renamed = {re.sub(pattern, replacement, name): tensor for name, tensor in renamed.items()}
    return renamed


def block_count(shapes: Shapes, prefix: str) -> int:
    """How many numbered blocks there are under a name, such as "layer3" for "layer3.0" and "layer3.1"."""
    matches = (re.match(rf"{re.escape(prefix)}\.(\d+)\.", name) for name in shapes)
    return max((int(match[1]) + 1 for match in matches if match), default=0)


def some_of(names: set[str]) -> str:
    """The first few of some tensors' names, for a message."""
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(sorted(names)[:3]) + more


class StateDict:
    """Gives tensors in Flax's layouts, and remembers which were taken. One that it lacks is a KeyError."""

    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        self._left = dict(tensors)

    def __contains__(self, name: str) -> bool:
        return name in self._left

    def take(self, name: str) -> np.ndarray:
        return self._left.pop(name).astype(np.float32)

    def norm(self, layer: str) -> dict[str, np.ndarray]:
        return {"scale": self.take(f"{layer}.weight"), "bias": self.take(f"{layer}.bias")}

    def linear(self, layer: str) -> dict[str, Any]:
        """For `Linear`. The layer may be a 1x1 convolution."""
        weight = self.take(f"{layer}.weight")
        kernel = np.ascontiguousarray(weight.reshape(len(weight), -1).T)
        return {"dense": {"kernel": kernel, "bias": self.take(f"{layer}.bias")}}

    def convolution(self, layer: str) -> dict[str, np.ndarray]:
        kernel = np.ascontiguousarray(self.take(f"{layer}.weight").transpose(2, 3, 1, 0))
        return {"kernel": kernel, "bias": self.take(f"{layer}.bias")}

    def require_all_taken(self, but: tuple[str, ...]) -> None:
        """A tensor that is left belongs to a layer that the backbone lacks, so its features would be wrong."""
        if left := {name for name in self._left if not name.startswith(but)}:
            raise ValueError(f"nothing matches {some_of(left)}")
