"""A backbone's initial variables, pretrained or random, and what identifies it in a cache key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxsurg.errors import InputError
from jaxsurg.methods.configs import own_code
from jaxsurg.models.backbones import BACKBONES, Backbone
from jaxsurg.storage import as_path, digest
from jaxsurg.training.variables import Variables, merged, under
from jaxsurg.training.weights import load_tensors, pretrained_file

USUAL_WEIGHTS = "imagenet"
"""As the value of a weights option, it stands for the backbone's own `pretrained` model."""


def backbone_faults(option: str, name: str, clips_allowed: bool = False) -> Iterator[str]:
    choices = [known for known, backbone in BACKBONES.items() if clips_allowed or not backbone.takes_clips]
    if name not in choices:
        yield f"{option} is {name!r}, not one of {', '.join(choices)}. If it is your own, give its --config."


def _with_channels(array: np.ndarray, wanted: jax.ShapeDtypeStruct) -> np.ndarray:
    """A first kernel for one more input channel, such as depth. That channel starts as the mean of the colours."""
    for axis, sizes in enumerate(zip(array.shape, wanted.shape)):
        if sizes == (3, 4):
            return np.concatenate([array, array.mean(axis, keepdims=True)], axis)
    return array


@dataclass(frozen=True)
class BackboneSetup:
    """A backbone of which a network has a copy under each of `names`, and the weights that they start from."""

    backbone: Backbone
    names: Sequence[str]
    weights: str | None
    """A Hugging Face model, a .safetensors file, USUAL_WEIGHTS, or None for random weights."""
    option: str
    """The dotted name of the option that gave `weights`, for messages."""
    input_channels: int = 3

    def _init_one(self, key: PRNGKeyArray) -> Any:
        time_axis = (2,) if self.backbone.takes_clips else ()
        side = self.backbone.stride
        return self.backbone.init(key, jnp.zeros((1, *time_axis, side, side, self.input_channels)), train=False)

    def _weights_file(self) -> Any:
        name, url = (
            self.backbone.pretrained if self.weights == USUAL_WEIGHTS else self.weights,
            self.backbone.download_url,
        )
        if name is None:
            raise InputError(f"This backbone has no usual weights. Give a file with --{self.option}, or None.")
        is_missing = name.endswith(".safetensors") and not as_path(name).expanduser().is_file()
        if url and (is_missing or name.endswith(".pyth")):
            converted = name if is_missing else "weights.safetensors"
            raise InputError(
                f"{name} is not a converted file of pretrained weights. Download {url}, and run `jaxsurg convert "
                f"{url.rpartition('/')[2]} --out {converted}` here, or give that file with --{self.option}. To start "
                f"from random weights, pass --{self.option} None."
            )
        return pretrained_file(name)

    @cached_property
    def pretrained(self) -> Variables:
        """Every copy's variables from the file of `weights`. They are empty if the weights are random."""
        if self.weights is None:
            return {}
        file, shapes = self._weights_file(), jax.eval_shape(self._init_one, jax.random.key(0))
        tensors = load_tensors(file)
        try:
            variables = jax.tree.map(_with_channels, self.backbone.from_torch(tensors), shapes)
            if jax.tree.map(np.shape, variables) != jax.tree.map(np.shape, shapes):
                raise ValueError("its layers have other sizes")
        except (KeyError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
            raise InputError(
                f"{file} does not hold the weights of this {type(self.backbone).__name__}: {cause}."
            ) from error
        return merged(*(under(name, variables) for name in self.names))

    def random(self, key: PRNGKeyArray) -> Variables:
        """Every copy's own random variables. They are empty if the weights are pretrained."""
        if self.weights is not None:
            return {}
        stacked = jax.vmap(self._init_one)(jax.random.split(key, len(self.names)))  # One compiles faster than three.
        return merged(*(under(name, jax.tree.map(itemgetter(i), stacked)) for i, name in enumerate(self.names)))

    def frozen(self) -> Variables:
        """The variables of a backbone that is never trained. Random ones are fixed, since all members share them."""
        return self.pretrained or jax.device_get(jax.jit(self.random)(jax.random.key(0)))

    @property
    def settings(self) -> list[Any]:
        """All about the backbone but its weights that decides its features."""
        backbone = self.backbone
        sizes = str(backbone.narrowing), backbone.most_blocks, jnp.dtype(backbone.dtype).name
        return [type(backbone).__name__, backbone.version, own_code(backbone), *sizes]

    @cached_property
    def weights_key(self) -> str:
        return digest({collection: tree[self.names[0]] for collection, tree in self.pretrained.items()})

    def flops(self, pixels: int) -> float:
        """A rough count for one forward pass of one copy."""
        return pixels * self.backbone.flops_per_pixel / self.backbone.narrowing**2

    @property
    def parameter_count(self) -> float:
        return len(self.names) * self.backbone.parameter_count / self.backbone.narrowing**2
