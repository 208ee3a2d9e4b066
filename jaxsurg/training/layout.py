"""The two ways to spread work over devices: a stack of members, or one member's batch."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "devices"


class Layout:
    """A mesh, and where on it a member's state, its batch and the arrays common to all members go."""

    members: int
    state: NamedSharding

    def __init__(self, devices: int) -> None:
        self.mesh = Mesh(np.array(jax.devices()[:devices]), (AXIS,))
        self.common = NamedSharding(self.mesh, PartitionSpec())
        self.batch = NamedSharding(self.mesh, PartitionSpec(AXIS))

    def lift(self, function: Callable) -> Callable:
        """`function(state, batch, common)` of one member, as a function of what `join` gives."""
        raise NotImplementedError

    def join(self, trees: Sequence[Any]) -> Any:
        """One tree of host arrays from those of up to `members` members."""
        raise NotImplementedError

    def split(self, tree: Any) -> list[Any]:
        """Host arrays for each place, spare ones included."""
        raise NotImplementedError


class DataParallel(Layout):
    """One member, with its batch shared among as many devices as divide it. Batch statistics are global."""

    def __init__(self, batch_size: int) -> None:
        super().__init__(max(n for n in range(1, jax.device_count() + 1) if batch_size % n == 0))
        self.members, self.state = 1, self.common

    def lift(self, function: Callable) -> Callable:
        def lifted(*arguments: Any) -> Any:
            with jax.sharding.use_abstract_mesh(self.mesh.abstract_mesh):
                return function(*arguments)

        return lifted

    def join(self, trees: Sequence[Any]) -> Any:
        return trees[0]

    def split(self, tree: Any) -> list[Any]:
        return [jax.device_get(tree)]


class Stacked(Layout):
    """Members side by side, which never communicate. Spare places repeat the last member."""

    def __init__(self, members: int) -> None:
        self.per_device = -(-members // jax.device_count())
        super().__init__(-(-members // self.per_device))
        self.members, self.state = self.per_device * self.mesh.size, self.batch

    def lift(self, function: Callable) -> Callable:
        def alone(state: Any, batch: Any, common: Any) -> Any:
            # Without a batch axis, matrix products stay plain ones, which a CPU runs faster.
            state, batch = jax.tree.map(lambda x: x[0], (state, batch))
            return jax.tree.map(lambda x: x[None], function(state, batch, common))

        local = alone if self.per_device == 1 else jax.vmap(function, (0, 0, None))
        specs = self.state.spec, self.batch.spec, self.common.spec
        return jax.shard_map(local, mesh=self.mesh, in_specs=specs, out_specs=self.state.spec, check_vma=False)

    def join(self, trees: Sequence[Any]) -> Any:
        return jax.tree.map(lambda *leaves: np.stack(leaves), *trees, *[trees[-1]] * (self.members - len(trees)))

    def split(self, tree: Any) -> list[Any]:
        tree = jax.device_get(tree)
        return [jax.tree.map(itemgetter(i), tree) for i in range(self.members)]
