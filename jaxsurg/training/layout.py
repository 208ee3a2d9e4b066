"""The ways to spread work over devices: one member's batch, a stack of members, or a group of devices for each."""

import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxsurg.training.devices import Devices

AXIS = "devices"
GROUP_AXIS = "groups"


def _move_kernel_axis(tree: Any, source: int, destination: int) -> Any:
    """Moves one axis of each array that has as many as a convolution's kernel."""

    def move(x: Any) -> Any:
        if np.ndim(x) < 4:
            return x
        axes = list(range(x.ndim))
        axes.insert(destination % x.ndim, axes.pop(source))
        return x.transpose(axes)

    return jax.tree.map(move, tree)


def _on_one_member(function: Callable) -> Callable:
    """For a stack of one. Without an axis for members, convolutions and matrix products stay plain ones."""

    def alone(state: Any, batch: Any, common: Any) -> Any:
        state, batch = jax.tree.map(lambda x: x[0], (state, batch))
        return jax.tree.map(lambda x: x[None], function(state, batch, common))

    return alone


class Layout:
    """A mesh, and where on it a member's state, its batch and the arrays common to all members go.

    Models and files have a kernel's output channels last, and cuDNN wants them first. So on a GPU a backbone's state is
    held in cuDNN's order, and no step has to transpose the kernels, their gradients and Adam's moments.
    """

    members: int
    state: NamedSharding
    outputs_first = False
    in_lockstep = False
    """Whether its members have to train for the same number of steps."""

    def __init__(self, devices: Devices) -> None:
        # Each host's devices are consecutive, so that its share of a batch is too.
        self.mesh = Mesh(np.array(sorted(devices, key=lambda device: device.process_index)), (AXIS,))
        self.common = NamedSharding(self.mesh, PartitionSpec())
        self.batch = NamedSharding(self.mesh, PartitionSpec(AXIS))

    def put(self, tree: Any, sharding: NamedSharding) -> Any:
        """This host's part of some arrays, on the devices."""
        if sharding.is_fully_addressable:
            return jax.device_put(tree, sharding)
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, np.asarray(x)), tree)

    def abstract(self, tree: Any, sharding: NamedSharding) -> Any:
        """The shapes that `put` would give, which are enough to compile with. It touches no device."""

        def describe(x: Any) -> jax.ShapeDtypeStruct:
            kind = jax.typeof(x)
            shape = kind.shape
            if sharding == self.batch:
                shape = (shape[0] * self.mesh.size // len(self.mesh.local_devices), *shape[1:])
            return jax.ShapeDtypeStruct(shape, kind.dtype, sharding=sharding, weak_type=kind.weak_type)

        return jax.tree.map(describe, tree)

    def _to_device_order(self, tree: Any) -> Any:
        return _move_kernel_axis(tree, -1, 0) if self.outputs_first else tree

    def _to_model_order(self, tree: Any) -> Any:
        return _move_kernel_axis(tree, 0, -1) if self.outputs_first else tree

    def in_device_order(self, function: Callable) -> Callable:
        """`function(state, ...)` of one member, for kernels in the order in which the devices hold them."""
        return lambda state, *others: self._to_device_order(function(self._to_model_order(state), *others))

    def lift(self, function: Callable) -> Callable:
        """`function(state, batch, common)` of one member, as a function of what `join` and `shard` give."""
        raise NotImplementedError

    def join(self, trees: Sequence[Any]) -> Any:
        """One tree of host arrays from those of up to `members` members."""
        raise NotImplementedError

    def shard(self, batches: Sequence[Any]) -> Any:
        """This host's part of the members' batches."""
        raise NotImplementedError

    def split(self, tree: Any) -> list[Any]:
        """Host arrays for each place, spare ones included."""
        raise NotImplementedError


class DataParallel(Layout):
    """One member, with its batch shared among the devices, by default this host's. Batch statistics are global.

    A batch that the devices do not divide is padded on its way to them and cut again in the step, where XLA then masks
    the spare places.
    """

    def __init__(self, batch_size: int, devices: Devices | None = None) -> None:
        devices = devices or jax.local_devices()
        per_device = math.ceil(batch_size / len(devices))
        alone = len({device.process_index for device in devices}) == 1
        super().__init__(devices[: math.ceil(batch_size / per_device)] if alone else devices)
        self.members, self.state, self._size = 1, self.common, batch_size
        places = np.minimum(np.arange(self.mesh.size * per_device), batch_size - 1).reshape(-1, per_device)
        self._mine = places[[device in self.mesh.local_devices for device in self.mesh.devices]].ravel()
        self.outputs_first = devices[0].platform == "gpu"

    def lift(self, function: Callable) -> Callable:
        def lifted(state: Any, batch: Any, common: Any) -> Any:
            with jax.sharding.use_abstract_mesh(self.mesh.abstract_mesh):
                batch = jax.tree.map(lambda x: jax.lax.with_sharding_constraint(x[: self._size], self.batch), batch)
                return function(state, batch, common)

        return lifted

    def join(self, trees: Sequence[Any]) -> Any:
        return self._to_device_order(trees[0])

    def shard(self, batches: Sequence[Any]) -> Any:
        return jax.tree.map(itemgetter(self._mine), batches[0])

    def split(self, tree: Any) -> list[Any]:
        return [self._to_model_order(jax.device_get(tree))]


class Stacked(Layout):
    """Members side by side on one host's devices, which never communicate. Spare places repeat the last member."""

    def __init__(self, members: int, devices: Devices | None = None, convolutional: bool = False) -> None:
        devices = devices or jax.local_devices()
        self.outputs_first = convolutional and devices[0].platform == "gpu"
        self.per_device = math.ceil(members / len(devices))
        super().__init__(devices[: math.ceil(members / self.per_device)])
        self.members, self.state = self.per_device * self.mesh.size, self.batch
        self.in_lockstep = self.per_device > 1

    def lift(self, function: Callable) -> Callable:
        local = jax.vmap(function, (0, 0, None)) if self.in_lockstep else _on_one_member(function)
        specs = self.state.spec, self.batch.spec, self.common.spec
        return jax.shard_map(local, mesh=self.mesh, in_specs=specs, out_specs=self.state.spec, check_vma=False)

    def _stacked(self, trees: Sequence[Any]) -> Any:
        return jax.tree.map(lambda *leaves: np.stack(leaves), *trees, *[trees[-1]] * (self.members - len(trees)))

    def join(self, trees: Sequence[Any]) -> Any:
        return self._stacked([self._to_device_order(tree) for tree in trees])

    def shard(self, batches: Sequence[Any]) -> Any:
        return self._stacked(batches)

    def split(self, tree: Any) -> list[Any]:
        tree = jax.device_get(tree)
        return [self._to_model_order(jax.tree.map(itemgetter(i), tree)) for i in range(self.members)]


class Groups(Stacked):
    """Each member has an equal group of one host's devices, which share its batch. Groups never communicate."""

    def __init__(self, members: int, group_size: int, devices: Devices) -> None:
        """`group_size` must divide the batch."""
        super().__init__(members, devices[:members], convolutional=True)
        grid = np.array(devices[: members * group_size]).reshape(members, group_size)
        self.mesh = Mesh(grid, (GROUP_AXIS, AXIS))
        specs = PartitionSpec(), PartitionSpec(GROUP_AXIS), PartitionSpec(GROUP_AXIS, AXIS)
        self.common, self.state, self.batch = (NamedSharding(self.mesh, spec) for spec in specs)

    def lift(self, function: Callable) -> Callable:
        by_group = self.state.spec
        return jax.shard_map(
            _on_one_member(function),
            mesh=self.mesh,
            axis_names={GROUP_AXIS},
            in_specs=(by_group, by_group, self.common.spec),
            out_specs=by_group,
            check_vma=False,
        )
