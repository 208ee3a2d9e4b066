"""Where each variable of a clip backbone is in a PyTorch state dict: timm's for ResNet-50, else PyTorchVideo's."""

from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxsurg.models.backbones.base import BACKBONES
from jaxsurg.models.backbones.state_dict import Shapes, block_count, some_of

Name = Literal["resnet50", "i3d", "x3d_m"]
NORM_LEAVES = {"scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}
CLASSIFIERS: dict[Name, str] = {"resnet50": "fc", "i3d": "blocks.6.proj", "x3d_m": "blocks.5.proj"}
LONE_KERNELS = {"stem_space": "blocks.0.conv.conv_t", "expand": "blocks.5.pool.post_conv"}


def recognises(name: Name, shapes: Shapes) -> bool:
    if name == "resnet50":
        return block_count(shapes, "layer3") == 6 and any(".conv3." in key for key in shapes)
    is_pytorchvideo = any(".res_blocks." in key for key in shapes)
    has_excitation = any(".norm_b.1." in key for key in shapes)
    return is_pytorchvideo and has_excitation == (name == "x3d_m")


def _conv_and_norm(name: Name, layer: str, part: str) -> tuple[str, str]:
    if layer == "top":
        return "blocks.5.pool.pre_conv", "blocks.5.pool.pre_norm"
    if layer == "stem":
        # X3D's two stem convolutions have each other's names there.
        conv = "blocks.0.conv.conv_xy" if name == "x3d_m" else "blocks.0.conv"
        return ("conv1", "bn1") if name == "resnet50" else (conv, "blocks.0.norm")
    stage, index = map(int, layer.removeprefix("stage").split("."))
    if name == "resnet50":
        block, number = f"layer{stage}.{index}", "abc".find(part) + 1
        return (
            (f"{block}.conv{number}", f"{block}.bn{number}")
            if number
            else (f"{block}.downsample.0", f"{block}.downsample.1")
        )
    block = f"blocks.{stage + (name == 'i3d' and stage > 1)}.res_blocks.{index}"
    if part == "shortcut":
        return f"{block}.branch1_conv", f"{block}.branch1_norm"
    if part == "excite":
        return f"{block}.branch2.norm_b.1.block", ""
    norm = "norm_b.0" if (name, part) == ("x3d_m", "b") else f"norm_{part}"
    return f"{block}.branch2.conv_{part}", f"{block}.branch2.{norm}"


def _torch_name(name: Name, path: tuple[str, ...]) -> str:
    layer, leaf = path[0], path[-1]
    if layer in LONE_KERNELS:
        return f"{LONE_KERNELS[layer]}.weight"
    conv, norm = _conv_and_norm(name, layer, path[1])
    if path[1] == "excite":
        return f"{conv}.{2 * (path[2] == 'up')}.{'bias' if leaf == 'bias' else 'weight'}"
    return f"{norm}.{NORM_LEAVES[leaf]}" if leaf in NORM_LEAVES else f"{conv}.weight"


@cache
def layout(name: Name) -> dict[str, tuple[tuple[str, ...], tuple[int, ...]]]:
    """For each of PyTorch's names, the variable's path and shape here."""
    backbone = BACKBONES[name](parent=None)
    shape = (1, 2, 4, 4, 3) if backbone.takes_clips else (1, 4, 4, 3)
    shapes = jax.eval_shape(lambda: backbone.init(jax.random.key(0), jax.numpy.zeros(shape), train=False))
    return {_torch_name(name, path[1:]): (path, x.shape) for path, x in flatten_dict(shapes).items()}


def from_torch(name: Name, tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """A backbone's variables. Raises ValueError unless every tensor but the classifier's is matched."""
    wanted, flat = layout(name), {}
    given = {
        key
        for key in tensors
        if not key.endswith("num_batches_tracked") and key.rpartition(".")[0] != CLASSIFIERS[name]
    }
    for cause, keys in (("it lacks", set(wanted) - given), ("nothing matches", given - set(wanted))):
        if keys:
            raise ValueError(f"{cause} {some_of(keys)}")
    for key, (path, shape) in wanted.items():
        tensor = tensors[key] if tensors[key].ndim < 2 else np.moveaxis(tensors[key], (0, 1), (-1, -2))
        if [n for n in tensor.shape if n > 1] != [n for n in shape if n > 1]:
            raise ValueError(f"{key} has the shape {tensors[key].shape}")
        flat[path] = np.ascontiguousarray(tensor.reshape(shape), np.float32)
    return unflatten_dict(flat)
