"""Trees of Flax variables."""

from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

Variables = dict[str, Any]
"""Flax's collections, such as "params", each a nested dict of arrays. A stage has only those that it uses."""


def merged(*trees: Variables) -> Variables:
    """All variables of several trees. Where two have the same one, the later tree's is kept."""
    return unflatten_dict({path: x for tree in trees for path, x in flatten_dict(tree).items()})


def under(name: str, variables: Variables) -> Variables:
    """A submodule's variables as its parent has them, where the submodule is called `name`."""
    return {collection: {name: tree} for collection, tree in variables.items()}


def blank(shapes: Any) -> Any:
    """Zeros for a tree of shapes and types. They take no memory."""
    return jax.tree.map(lambda x: np.broadcast_to(np.zeros((), x.dtype), x.shape), shapes)
