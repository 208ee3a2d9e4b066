"""A backbone's initial variables, pretrained or random, and what identifies it in a cache key."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import PRNGKeyArray

from jaxsurg.methods.backbone_choice import BackboneChoice
from jaxsurg.methods.configs import own_code
from jaxsurg.methods.pretrained import PretrainedFile, fitting
from jaxsurg.models.backbones import Backbone
from jaxsurg.models.backbones.base import STAGE_COUNT
from jaxsurg.models.backbones.state_dict import some_of, with_timm_names
from jaxsurg.storage import digest
from jaxsurg.training.variables import Variables, merged, under
from jaxsurg.training.weights import load_tensors


def _with_channels(array: np.ndarray, wanted: jax.ShapeDtypeStruct) -> np.ndarray:
    """A first kernel for one more input channel, such as depth. That channel starts as the mean of the colours."""
    for axis, sizes in enumerate(zip(array.shape, wanted.shape)):
        if sizes == (3, 4):
            return np.concatenate([array, array.mean(axis, keepdims=True)], axis)
    return array


def _checked(variables: Variables, shapes: Variables, optional_layers: tuple[str, ...]) -> Variables:
    """Pretrained variables with the shapes that the backbone needs. Raises ValueError if they cannot have them.

    `optional_layers` are how the names begin of the layers that the backbone may do without.
    """
    given, wanted = flatten_dict(variables, sep="/"), flatten_dict(shapes, sep="/")
    if missing := set(wanted) - set(given):
        raise ValueError(f"it lacks {some_of(missing)}")
    if spare := {path for path in set(given) - set(wanted) if not path.split("/")[1].startswith(optional_layers)}:
        raise ValueError(f"nothing matches {some_of(spare)}")
    arrays = {path: _with_channels(given[path], shape) for path, shape in wanted.items()}
    if differing := {path for path, shape in wanted.items() if arrays[path].shape != shape.shape}:
        raise ValueError(f"its layers have other sizes, in {some_of(differing)}")
    return unflatten_dict(arrays, sep="/")


@dataclass(frozen=True)
class BackboneSetup:
    """A backbone of which a network has a copy under each of `names`, and the weights that they start from."""

    backbone: Backbone
    names: Sequence[str]
    choice: BackboneChoice
    image_size: tuple[int, int]
    """The height and width of what the backbone is given."""
    input_channels: int = 3

    def _init_one(self, key: PRNGKeyArray) -> Any:
        time_axis = (2,) if self.backbone.takes_clips else ()
        images = jnp.zeros((1, *time_axis, *self.image_size, self.input_channels))
        return self.backbone.init(key, images, train=False)

    @cached_property
    def pretrained(self) -> Variables:
        """Every copy's variables from the file of weights. They are empty if the weights are random."""
        choice, backbone = self.choice, self.backbone
        if choice.weights is None:
            return {}
        file = PretrainedFile.fetch(choice.weights, type(backbone), choice.weights_option, choice.options.revision).path
        tensors, shapes = load_tensors(file), jax.eval_shape(self._init_one, jax.random.key(0))
        with fitting(file, choice.name):
            is_shipped = type(backbone).__module__.startswith("jaxsurg.")
            variables = backbone.from_torch(with_timm_names(tensors) if is_shipped else tensors)
            later_layers = sum(backbone.layers_by_stage[backbone.last_stage :], ())
            variables = _checked(backbone.fitted(variables, shapes), shapes, later_layers)
        return merged(*(under(name, variables) for name in self.names))

    def random(self, key: PRNGKeyArray) -> Variables:
        """Every copy's own random variables. They are empty if the weights are pretrained."""
        if self.choice.weights is not None:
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
        return [type(backbone).__name__, backbone.version, own_code(backbone), *sizes, self.choice.options.architecture]

    @cached_property
    def weights_key(self) -> str:
        return digest({collection: tree[self.names[0]] for collection, tree in self.pretrained.items()})

    def flops(self, pixels: int) -> float:
        """A rough count for one forward pass of one copy. The four stages cost about the same."""
        share_of_stages = self.backbone.last_stage / STAGE_COUNT
        return share_of_stages * pixels * self.backbone.flops_per_pixel / self.backbone.narrowing**2

    @property
    def parameter_count(self) -> float:
        return len(self.names) * self.backbone.parameter_count / self.backbone.narrowing**2
